import pytest

from bayesform.utils.limits import read_cgroup_memory_limit


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "2000\n"}, 2000),
        ("0::/", {"memory.max": "max\n"}, None),
        ("0::/pod/app", {"pod/memory.max": "3000", "pod/app/memory.max": "max"}, 3000),
        ("0::/pod/app", {"pod/memory.max": "3000", "pod/app/memory.max": "1000"}, 1000),
        ("5:cpu:/a\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "4000"}, 4000),
        ("4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "5000"}, 5000),
        (None, {}, None),
    ],
)
def test_smallest_limit_in_the_cgroup_hierarchy_applies(tmp_path, membership, files, expected):
    if membership:
        (tmp_path / "cgroup").write_text(membership + "\n")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert read_cgroup_memory_limit(tmp_path / "cgroup", tmp_path) == expected

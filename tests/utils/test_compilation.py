import importlib.util
import random

import numba
import pytest

from bayesform.utils import compilation
from bayesform.utils.compilation import CACHE_FILES, compile_cached


@pytest.fixture
def compile_triple(tmp_path, monkeypatch, capsys):
    """Compiles a function as a new process would, and returns whether Numba had to compile it."""
    monkeypatch.setenv("BAYESFORM_CACHE", str(tmp_path / "cache"))
    (source := tmp_path / "triple.py").write_text("def triple(x):\n    return 3 * x\n")
    spec = importlib.util.spec_from_file_location("triple", source)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(importlib.sys.modules, "triple", module)

    def compile_and_call():
        triple = compile_cached(
            "it", [source], lambda cache: numba.njit("f8(f8)", cache=cache)(module.triple)
        )
        assert triple(2.0) == 6.0
        return "Compiling it" in capsys.readouterr().err

    return compile_and_call


def flip_bytes(content):
    rng, content = random.Random(1), bytearray(content)
    for _ in range(20):
        content[rng.randrange(len(content) // 4, len(content))] ^= 0xFF
    return content


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:50], flip_bytes])
def test_damaged_cache_is_rebuilt(compile_triple, tmp_path, suffix, damage):
    assert [compile_triple(), compile_triple()] == [True, False]
    (file,) = (tmp_path / "cache").rglob(f"*{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [compile_triple(), compile_triple()] == [True, False]


def test_unwritable_cache_is_bypassed(compile_triple, tmp_path):
    (tmp_path / "cache").write_text("a file, so no directory can be created under it")
    assert [compile_triple(), compile_triple()] == [True, True]


def test_write_error_during_compilation_is_bypassed(compile_triple, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "save", raise_disk_full)
    assert compile_triple()
    assert not list(tmp_path.glob(f"cache/compiled/*/{CACHE_FILES}"))


def test_shared_sources_invalidate_the_cache(compile_triple, tmp_path, monkeypatch):
    assert {path.name for path in compilation.SHARED_SOURCES} == {"jit.py", "elementary.py"}
    (shared := tmp_path / "shared.py").write_text("A = 1\n")
    monkeypatch.setattr(compilation, "SHARED_SOURCES", (shared,))
    assert [compile_triple(), compile_triple()] == [True, False]
    shared.write_text("A = 2\n")
    assert compile_triple()

"""Where the registry, dataset records and examples live."""

from pathlib import Path


def get_builtin_directory(name: str) -> Path:
    """A top-level directory: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    in_wheel = package / "builtin" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name


def list_examples() -> dict[str, Path]:
    """The hand-written PyMC models, by name."""
    return {file.stem: file for file in sorted(get_builtin_directory("examples").glob("*.py"))}

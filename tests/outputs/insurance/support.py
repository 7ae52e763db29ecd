import os
from pathlib import Path

import pytest


def get_shared_file(name):
    path = Path(os.environ.get("BAYESFORM_DATA", "")) / name
    if not path.is_file():
        pytest.skip(f"{name} is not in the directory that BAYESFORM_DATA names")
    return path

import os

import pytest
from hypothesis import settings

from bayesform import datasets

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def real_data_loader():
    """A function from a dataset's name to its real rows. It tries each download only once."""
    unavailable = {}

    def load(name):
        if name not in unavailable:
            try:
                return datasets.load(name)
            except datasets.UnavailableError as error:
                unavailable[name] = str(error)
        # In CI a skip would hide that the real-data tests never ran.
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(unavailable[name])

    return load


@pytest.fixture(scope="session")
def real_data():
    return real_data_loader()

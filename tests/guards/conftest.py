import pytest

from guards.behaviour import copy_of_sample


@pytest.fixture
def sample(tmp_path):
    """A copy of the folders that the first release wrote."""
    return copy_of_sample(tmp_path)

"""Published models and inputs, in the folder that ULNA_TEST_DATA names."""

import os
from pathlib import Path

import pytest


def path(name):
    """A file such as "models/inputs/burger.jpg". Skips the test if there is no test data."""
    folder = os.environ.get("ULNA_TEST_DATA")
    if not folder:
        pytest.skip("set ULNA_TEST_DATA to run the tests on published models")
    found = Path(folder, name)
    assert found.exists(), f"{found} is missing"
    return found


def model(name):
    return path(f"models/{name}")


def sample(name):
    """A picture, a sound or a list of labels."""
    return path(f"models/inputs/{name}")

"""Keeps the small models that these tests write, as seeds for the fuzz targets."""

import pytest
from fuzz import seeds

import ulna

# Their models are other people's, or damaged on purpose.
NOT_SEEDS = ("node_cases", "published", "test_models", "damaged", "cut_off")


@pytest.fixture(autouse=True)
def keep_seeds(request, monkeypatch):
    load = ulna.load

    def keep_and_load(source, **options):
        if isinstance(source, bytes):
            seeds.keep(source)
        return load(source, **options)

    if not any(word in request.node.nodeid for word in NOT_SEEDS):
        monkeypatch.setattr(ulna, "load", keep_and_load)

"""Here `plane`, and so `run`, `start` and `proxy`, are those of the living cluster."""

import pytest


@pytest.fixture
def stage(living_cluster):
    living_cluster.clear()
    return living_cluster


@pytest.fixture
def plane(stage):
    return stage.plane

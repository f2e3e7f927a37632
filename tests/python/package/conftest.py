import os

import pytest

import tutti

os.environ.update(TUTTI_DEVICE="cpu", TUTTI_TIMEOUT="60", JAX_PLATFORMS="cpu")


@pytest.fixture
def alone():
    with tutti.init() as comm:
        yield comm

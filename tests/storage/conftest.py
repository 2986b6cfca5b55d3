import pytest

from context_lab.lab import Lab


@pytest.fixture
def lab():
    instance = Lab()
    yield instance
    instance.stop()

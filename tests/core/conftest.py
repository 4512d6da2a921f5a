import pytest

from .stage import Stage


@pytest.fixture
def stage():
    return Stage()


@pytest.fixture
def run(stage):
    return stage.run()

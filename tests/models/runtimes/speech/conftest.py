import pytest

from tests.support.speech import SOURCES, loaded


@pytest.fixture(params=SOURCES)
def model(request, tmp_path_factory):
    return loaded(tmp_path_factory, request.param)


@pytest.fixture
def whisper(tmp_path_factory):
    return loaded(tmp_path_factory, "whisper")


@pytest.fixture
def moonshine(tmp_path_factory):
    return loaded(tmp_path_factory, "moonshine")

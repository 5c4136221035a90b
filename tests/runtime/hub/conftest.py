import pytest

from support.mock_hub import MockHub
from support.pulling import DATA, GGUF, NAME, Puller


@pytest.fixture
def hub():
    with MockHub() as started:
        started.add(NAME, {GGUF: DATA})
        yield started


@pytest.fixture
def pull(hub, tmp_path):
    return Puller(hub, tmp_path / "home")

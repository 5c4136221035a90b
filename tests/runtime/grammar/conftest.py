import pytest
from runtime.grammar.harness import Driver


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("grammar"))

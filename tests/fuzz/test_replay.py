"""Each fuzz target, without a fuzzer, on the inputs that once failed and on its seeds."""

import re
from pathlib import Path

import pytest
from fuzz import bodies, seeds

from support import program, run

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    fixtures = seeds.write_fixtures(tmp_path_factory.mktemp("fixtures"))

    def check(target, paths):
        result = run(program("fuzz-replay"), f"--target={target}", f"--fixtures={fixtures}", *paths)
        assert int(result.stdout) == len(paths) > 0

    return check


def test_the_inputs_that_once_failed_pass(replay):
    for folder in (HERE / "inputs").iterdir():
        replay(folder.name, sorted(folder.iterdir()))


@pytest.mark.parametrize("target", seeds.SEEDS)
def test_the_seeds_pass(replay, tmp_path, target):
    replay(target, seeds.write_seeds(tmp_path, target))


def test_the_seeds_and_the_program_list_the_same_targets_and_routes():
    assert re.findall(r'\{"(\w+)", fuzz_', (HERE / "targets.c").read_text()) == list(seeds.SEEDS)
    assert re.findall(r'"(/[^"]+)"', (HERE / "target_requests.c").read_text()) == list(bodies.BODIES)

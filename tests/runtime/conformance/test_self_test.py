"""The self-test, asked about the nodes of models with Q4_K weights and F16 caches."""

import pytest

from support import program, run
from support.mock_devices import MOCK, MockDevices

UNSUPPORTED, DEVICE_LOST = 2, 6
OPS = ["GATHER_ROWS", "SCATTER_ROWS", "MATMUL", "ADD", "RMS_NORM", "ACTIVATE", "ROPE", "ATTENTION"]
OPS += ["ROUTE", "ROUTED_MATMUL", "COMBINE", "CAUSAL_CONV", "SELECTIVE_SCAN", "SCALE"]
COPIES = {"READ_ROWS", "WRITE_ROWS"}


def verdicts(folder, device, mode="run", *plugins, env=None):
    env = {**(env or {}), "TENON_CACHE_DIR": folder / "notes"}
    lines = run(program("self_test_verdicts"), device, mode, *plugins, env=env).stdout.splitlines()
    found = [(op, int(status), reason) for op, status, reason in (line.split("\t") for line in lines)]
    assert {op for op, _, _ in found} == set(OPS) | COPIES
    return found


def of_mock(folder, settings, mode="run"):
    devices = MockDevices(folder, settings)
    return verdicts(folder, "Mock0", mode, MOCK, env=devices.env), devices.total("Mock0", "runs")


def blamed(found):
    return {op for op, status, _ in found if status != 0}


@pytest.mark.parametrize("device", ["CPU", "Reference"])
def test_a_right_device_is_trusted(tmp_path, device):
    assert blamed(verdicts(tmp_path, device)) == set()


@pytest.mark.parametrize("op", OPS)
def test_only_the_wrong_op_is_blamed(tmp_path, op):
    found, _ = of_mock(tmp_path, f"wrong={op}")
    assert blamed(found) == {op}
    for name, status, reason in found:
        if name == op:
            assert status == UNSUPPORTED
            assert op in reason and "got" in reason and "expected" in reason


def test_only_the_wrong_type_is_blamed(tmp_path):
    found, _ = of_mock(tmp_path, "wrong=GATHER_ROWS:Q4_K")
    assert [status for op, status, _ in found if op == "GATHER_ROWS"] == [UNSUPPORTED, 0]


@pytest.mark.parametrize("op", ["SCATTER_ROWS", "ATTENTION"])
def test_with_no_gather_to_tell_them_apart_scatter_and_attention_share_the_blame(tmp_path, op):
    found, _ = of_mock(tmp_path, f"wrong={op},decline=GATHER_ROWS")
    assert blamed(found) == {"SCATTER_ROWS", "ATTENTION"}


@pytest.mark.parametrize("op", sorted(COPIES))
def test_the_two_halves_of_a_copy_share_the_blame(tmp_path, op):
    found, _ = of_mock(tmp_path, f"wrong={op}")
    assert blamed(found) == COPIES


def test_a_dry_run_leaves_the_device_alone(tmp_path):
    found, runs = of_mock(tmp_path, "wrong=ROPE", "recall")
    assert (blamed(found), runs) == (set(), 0)


@pytest.mark.parametrize("mode", ["run", "recall"])
def test_verdicts_outlast_the_process(tmp_path, mode):
    first, runs = of_mock(tmp_path, "wrong=ROPE")
    assert runs > 0
    assert of_mock(tmp_path, "wrong=ROPE", mode) == (first, 0)


def test_a_lost_device_is_passed_on_and_not_remembered(tmp_path):
    found = verdicts(tmp_path, "Mock0", "run", MOCK, env={"TENON_MOCK": "die=1"})
    assert found[0][1] == DEVICE_LOST
    found, runs = of_mock(tmp_path, "")
    assert blamed(found) == set() and runs > 0

"""The kernels in Oclgrind's interpreter, which reports races, stray accesses and divergent barriers."""

import json
import re

import pytest

from support import PLUGINS, ROOT, TENON, run
from support.toolchain import setting, tool

# The interpreter takes seconds for a case that a device does in a millisecond.
FEW = [
    "GATHER_ROWS/Q5_K/one-block",
    "SCATTER_ROWS/Q5_1/one-block",
    "READ_ROWS/F16/one-block",
    "ROUTED_MATMUL/Q8_0/one-block",
    "MATMUL/Q4_0/tiles-up-to-1",  # and 16
    "ADD/F32/one-token",
    "LAYER_NORM/F32/one-element",
    "ROPE/F32/halves-odd",
    "ATTENTION/F16/capped-large-scores",
    "ROUTE/F32/ties",
    "CAUSAL_CONV/F32/one-channel",
    "SELECTIVE_SCAN/F32/odd-rate-each",
    "DELTA_SCAN/F32/one-element",
    "ROUTED_MATMUL/F32/all-in-order",
]
# Ragged edges of every type, and the kernels' longer loops.
MORE = [
    "NORM/F32/odd,NORM/F32/bias,ROPE/F32/adjacent-odd,COMBINE/F32/odd,MUL/F32/by-one-row",
    "GATHER_ROWS,!abi/,!round,!big-",
    "/one-block,!MATMUL",
    "MATMUL/Q4_K/tiles-up-to-,MATMUL/MXFP4/bias,MATMUL/BF16/odd,!ROUTED,!up-to-512",
    "ROUTED_MATMUL/Q5_0/few-experts-up-to-,!up-to-512",
    "ATTENTION/F16/odd-heads,ATTENTION/Q8_0/stale-one-token,ATTENTION/Q4_0/odd-pages",
    "ROUTE/F32/,!best-logit,!round",
    "CAUSAL_CONV/F32/,SELECTIVE_SCAN/F32/groups,!round,!bias",
    "DELTA_SCAN/F32/large-steps,SLICE/F32/every,JOIN/F32/every,ATTENTION/F16/sinks-large,ATTENTION/F16/latent-stale",
    "chain/F32/gated-odd,chain/F32/copied-odd,chain/F32/experts-exposed",
]
ROUTINE = re.compile(r"|tenon: .*building the kernels.*|Instructions executed for kernel '\w+':|\s+[\d,]+ - .*")


def launched(cases):
    """Checks the cases, and gives the names of the kernels that they ran."""
    if setting("TENON_SANITIZE") or not (PLUGINS / "libtenon-opencl.so").exists():
        pytest.skip("it runs with the plain build, where that has the OpenCL plugin")
    # With several units, attention is split.
    oclgrind = [tool("oclgrind"), "--data-races", "--check-api", "--inst-counts", "--compute-units", 16]
    check = [TENON, "check", "-dev", "OpenCL0", "--filter", cases, "--timeout", 900, "--json"]
    result = run(
        *oclgrind, "--max-errors", 5, *check, env={"TENON_IGNORE_PLUGINS": "cuda,rocm,vulkan"}, timeout=3600
    )
    assert [line for line in result.stderr.splitlines() if not ROUTINE.fullmatch(line)] == []
    assert json.loads(result.stdout)["passed"] > 0
    return set(re.findall(r"executed for kernel '(\w+)'", result.stderr))


def test_no_kernel_races_or_strays():
    modules = [path for path in ROOT.glob("plugins/gpu/kernels/*.cl") if path.stem != "limits"]
    kernels = {name for path in modules for name in re.findall(r"^KERNEL\((\w+)", path.read_text(), re.MULTILINE)}
    assert launched(",".join(FEW)) == kernels - {"merge_splits"}


@pytest.mark.oracle
def test_attention_that_is_split_neither_races_nor_strays():
    assert "merge_splits" in launched("ATTENTION/F16/large-scores")


@pytest.mark.oracle
@pytest.mark.parametrize("cases", MORE)
def test_no_kernel_races_or_strays_at_the_edges(cases):
    assert launched(cases)

"""`tenon check`, on the real plugins and on faulty ones."""

import json
import re
import subprocess

import pytest

from support import BUILD, PLUGINS, ROOT, TENON, refusal, tenon, with_short_limit
from support.mock_devices import MOCK, MockDevices
from support.toolchain import setting

SLOPPY = BUILD / "tests" / "plugins" / "libtenon-sloppy.so"
HEADER = (ROOT / "abi/include/tenon/ops.h").read_text()
OPS = re.findall(r"X\((\w+), \d+\)", HEADER[: HEADER.index("#define TN_ATTRIBUTES")])


def check(*arguments, **options):
    return json.loads(tenon("check", *arguments, "--json", **options).stdout)


def cases(report, outcome):
    (device,) = report["devices"]
    return {case["name"]: case.get("message") for case in device["cases"] if case["outcome"] == outcome}


def pairs(names):
    return {tuple(name.split("/")[:2]) for name in names if not name.startswith(("abi/", "chain/"))}


@pytest.mark.slow
@pytest.mark.parametrize(
    "variant", sorted(path.stem[len("libtenon-") :] for path in PLUGINS.glob("libtenon-cpu-*.so"))
)
def test_each_cpu_variant_conforms(variant):
    found = json.loads(tenon("devices", "--json").stdout)["plugins"]
    if any(plugin["name"] == variant and plugin["status"] == "unavailable" for plugin in found):
        pytest.skip(f"this processor cannot run {variant}")
    quick = setting("TENON_SANITIZE")  # which makes the cases take six times as long
    cases = ["--quick"] if quick else ["--filter", "!/big-"]
    result = subprocess.run([TENON, "check", variant, *cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    summary, last = result.stdout.splitlines()
    passed = re.fullmatch(rf"CPU \({variant}\): (\d+) passed, 0 failed, \d+ declined", summary)[1]
    assert int(passed) > (300 if quick else 500)
    assert last == f"{passed} passed, 0 failed"


def test_a_healthy_device_passes_the_quick_cases_which_cover_all_it_claims(tmp_path):
    devices = MockDevices(tmp_path, "")
    report = check(MOCK, "--quick", env=devices.env)
    assert report["failed"] == 0
    assert devices.total("Mock0", "runs") > 0, "and the suite itself broke no rule of the ABI"
    assert {op for op, _ in pairs(cases(report, "passed"))} == set(OPS)
    # The reference can read a cache of any type, but writes only these.
    writable = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL"]
    claimed = pairs(cases(check(MOCK, "--matrix", env=devices.env), "passed"))
    unwritable = {("ATTENTION", kind) for _, kind in claimed if kind not in writable}
    assert claimed - pairs(cases(report, "passed")) <= unwritable


@pytest.mark.parametrize("op", OPS)
def test_a_wrong_op_fails(op):
    report = check(MOCK, "--quick", "--filter", f"{op}/F32", status=1, env={"TENON_MOCK": f"wrong={op}"})
    assert any(name.startswith(f"{op}/F32/") for name in cases(report, "failed"))


def test_a_wrong_type_fails_alone():
    report = check(MOCK, "--filter", "/bias", status=1, env={"TENON_MOCK": "wrong=MATMUL:Q5_K"})
    assert list(cases(report, "failed")) == ["MATMUL/Q5_K/bias"]


def test_a_filter_lists_what_is_wanted_and_what_is_not():
    report = check("cpu", "--filter", "add/f32/o,MUL/F32/o,!one-,!matmul")
    assert list(cases(report, "passed")) == ["ADD/F32/odd", "MUL/F32/odd"]


def test_a_failure_tells_the_case_the_place_and_the_values():
    wanted = "matmul/q4_0/bias,!routed"
    lines = tenon("check", SLOPPY, "--filter", wanted, status=1, env={"SLOPPY": "one-element"}).stdout
    failure, *summary = lines.splitlines()
    place = r"FAILED Sloppy MATMUL/Q4_0/bias: result\[16, 16\] in run 6, of 17 tokens: "
    got, expected = re.match(place + r"got (\S+), expected (\S+) within \S+; 1 of 289 ", failure).groups()
    assert float(got) - float(expected) == pytest.approx(0.25, abs=1e-5)
    assert summary == ["Sloppy (sloppy): 0 passed, 1 failed, 0 declined", "0 passed, 1 failed"]


@pytest.mark.parametrize(
    ("mistake", "case", "message"),
    [
        ("one-quant", "MATMUL/Q4_0/odd", "expected"),
        ("one-quant", "MATMUL/Q4_1/short-last-slice", "expected"),
        ("dirty-state", "SCATTER_ROWS/F16/odd", "expected 0 "),
        ("dirty-state", "CAUSAL_CONV/F32/ragged", "expected"),
        ("writes-input", "ADD/F32/round", "at byte [0-3] of input.0"),
        ("writes-past", "MUL/F32/odd", "wrote outside its outputs"),
        ("ticket-without-wait", "ADD/F32/odd", "has no `wait`"),
        ("takes-all", "abi/unknown-op/ADD", "an unknown op"),
        ("takes-all", "abi/unknown-type/MATMUL", "an unknown type"),
        ("takes-all", "abi/unknown-attribute/ROPE", "an unknown attribute"),
        ("takes-all", "abi/unknown-choice/ACTIVATE", "ACTIVATION 1000"),
        ("takes-all", "abi/unknown-flag/ATTENTION", "an unknown flag"),
        ("takes-all", "abi/new-field/ADD", "must decline"),
        ("no-reason", "abi/unknown-op/ADD", "without a reason"),
        ("fixed-stride", "abi/new-field/ADD", "new fields are zero"),
        ("overruns-info", "abi/sized-info", "tn_copy_sized"),
        ("varies", "abi/repeatable-plan/ADD", "bytes of scratch"),
        ("hides-source", "abi/failing-source/MATMUL", "its source had failed"),
        ("any-extension", "abi/unknown-extension", "unknown name"),
    ],
)
def test_each_mistake_fails_its_case(mistake, case, message):
    assert case in cases(check(SLOPPY, "--filter", case), "passed")
    failed = cases(check(SLOPPY, "--filter", case, status=1, env={"SLOPPY": mistake}), "failed")
    assert re.search(message, failed[case])


@pytest.mark.parametrize(
    ("settings", "message"),
    [("crash=MUL", "crashed: "), ("hang=MUL", "hung: no answer in {} s")],
)
def test_the_cases_after_a_fault_still_run(settings, message):
    def attempt(limit):
        names = list(cases(check(MOCK, "--filter", "F32/one-element", env={"TENON_MOCK": ""}), "passed"))
        report = check(
            MOCK, "--filter", "F32/one-element", "--timeout", limit, status=1, env={"TENON_MOCK": settings}
        )
        assert [case["name"] for case in report["devices"][0]["cases"]] == names
        assert message.format(limit) in cases(report, "failed")["MUL/F32/one-element"]
        assert "RMS_NORM/F32/one-element" in cases(report, "passed")

    with_short_limit(attempt, 2)


def test_the_cases_after_a_lost_device_get_a_new_one():
    report = check(MOCK, "--filter", "NORM/F32/one-", status=1, env={"TENON_MOCK": "die=5"})
    assert [case["outcome"] for case in report["devices"][0]["cases"]] == ["passed", "failed"] * 2


def test_a_device_that_keeps_hanging_is_given_up():
    def attempt(limit):
        result = tenon(
            "check", MOCK, "--filter", "ADD/F32", "--timeout", limit, status=1, env={"TENON_MOCK": "hang=ADD"}
        )
        assert result.stdout.endswith("0 passed, 3 failed\n")
        assert "remaining cases are not run" in result.stderr

    with_short_limit(attempt)


def test_a_crash_on_stopping_is_a_failure():
    report = check(SLOPPY, "--filter", "ADD/F32/odd", status=1, env={"SLOPPY": "crashes-at-stop"})
    assert (list(cases(report, "passed")), list(cases(report, "failed"))) == (["ADD/F32/odd"], ["stop"])


def test_what_a_plugin_prints_stays_out_of_the_results():
    result = tenon("check", SLOPPY, "--filter", "ADD/F32/odd", "--json", env={"SLOPPY": "prints"})
    assert json.loads(result.stdout)["passed"] == 1
    assert "a line from the plugin" in result.stderr


def test_declining_is_no_failure():
    report = check(MOCK, "--filter", "ROPE", env={"TENON_MOCK": "decline=ROPE"})
    assert (report["passed"], report["failed"]) == (0, 0)
    assert all(cases(report, "declined").values()) and report["devices"][0]["declined"] > 10


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], ["Mock0", "CPU", "Mock1"]),
        (["mock"], ["Mock0", "Mock1"]),
        (["cpu"], ["CPU"]),
        (["reference"], ["Reference"]),
        (["-dev", "mock1"], ["Mock1"]),
        (["-dev", "mock0,cpu"], ["Mock0", "CPU"]),
        ([MOCK, "-dev", "Mock1"], ["Mock1"]),
    ],
)
def test_the_operand_and_dev_choose_the_devices(arguments, expected):
    report = check(*arguments, "--plugin", MOCK, "--filter", "ADD/F32/odd", env={"TENON_MOCK": ";class=software"})
    assert [device["name"] for device in report["devices"]] == expected
    assert report["passed"] == len(expected)


def test_the_matrix_shows_what_is_declined():
    lines = tenon("check", MOCK, "--matrix", env={"TENON_MOCK": "decline=ROPE+MATMUL"}).stdout.splitlines()
    table = {line.split()[0]: line.split()[1:] for line in lines}
    assert list(table) == ["Mock0", *OPS]
    assert {"F32", "F16", "Q4_K"} <= set(table["Mock0"])
    assert (table["ROPE"], table["ADD"]) == (["no"], ["yes"])
    assert table["MATMUL"] == ["no"] * len(table["Mock0"])


def test_the_cpu_takes_every_op_and_attends_to_just_the_types_that_it_can_store():
    taken = pairs(cases(check("cpu", "--matrix"), "passed"))
    assert {op for op, _ in taken} == set(OPS)
    for op in ["SCATTER_ROWS", "ATTENTION", "READ_ROWS", "WRITE_ROWS"]:
        kinds = {kind for name, kind in taken if name == op}
        assert kinds == {"F32", "F16", "BF16", "Q8_0", "Q5_0", "Q5_1", "Q4_0", "Q4_1", "IQ4_NL"}


def test_perf_counts_the_bytes_and_operations_of_a_product():
    (case,) = check("cpu", "--perf", "--filter", "MATMUL/Q4_0/4096x4096-1-token")["devices"][0]["cases"]
    assert case["operations_per_second"] * case["seconds"] == pytest.approx(2 * 4096 * 4096)
    assert case["bytes_per_second"] * case["seconds"] == pytest.approx(4096 * 4096 * 18 / 32 + 2 * 4096 * 4)
    assert re.search(r"us .* GB/s .* GOP/s", tenon("check", "cpu", "--perf", "--filter", "ADD").stdout)


def test_bad_arguments_are_refused(tmp_path):
    (tmp_path / "notes.so").write_text("no plugin")
    assert "cpu-baseline" in refusal("check", "no-such-plugin")
    assert "missing.so" in refusal("check", tmp_path / "missing.so")
    assert "notes.so" in refusal("check", tmp_path / "notes.so")
    assert "CPU" in refusal("check", "-dev", "no-such-device")
    assert "no case" in refusal("check", "--filter", "no-such-case")
    assert "reference" in refusal("check", "--disable-plugin", "reference")
    assert "only one" in tenon("check", "--perf", "--matrix", status=2).stderr

"""The probe keeps to itself, and is run no more often than it must be."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import BUILD, PLUGINS, program, tenon
from support.puppets import BROKEN, device, drive, loaders, puppet, script, take_log, verdicts

PROBE, HOST = "tenon-probe", "registry-driver"


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return True


def has_bred(path):
    log = Path(f"{path}.log")
    return log.exists() and "child" in log.read_text()


def test_cpu_and_reference_plugins_are_not_probed(folder):
    files = [puppet(folder, "cpu-odd"), puppet(folder, "reference-odd")]
    drive()
    assert [loaders(file) for file in files] == [[HOST], [HOST]]


def test_success_is_remembered_until_devices_refreshes_it(folder):
    gpu = puppet(folder, "gpu", device("Gpu0"))
    drive()
    drive()
    assert loaders(gpu) == [PROBE, HOST, HOST]
    tenon("devices")
    assert loaders(gpu) == [PROBE, "tenon"]


@pytest.mark.parametrize(("act", "word"), [("crash", "crashed"), ("exit", "exited"), ("hang", "hung")])
def test_a_crash_or_hang_is_remembered_and_says_how_to_retry(folder, act, word, with_short_probes):
    def check():
        gpu = puppet(folder, "gpu", f"start {act}")
        assert "remembered" not in drive().stderr
        script(gpu, device("Gpu0"))
        said = drive().stderr
        assert word in said and "remembered" in said and "`tenon devices` tries again" in said
        assert loaders(gpu) == [PROBE]
        assert verdicts()["gpu"][0] == "loaded"
        assert "Gpu0" in drive("select", "-").stdout

    with_short_probes(check)


@pytest.mark.parametrize(
    "lines", [[], ["start absent"], ["start fail"]], ids=["no device", "no library", "failure"]
)
def test_other_outcomes_are_not_remembered_and_replace_a_remembered_crash(folder, lines):
    gpu = puppet(folder, "gpu", "start crash")
    drive()
    script(gpu, *lines)
    tenon("devices")
    script(gpu, device("Gpu0"))
    assert "Gpu0" in drive("select", "-").stdout


@pytest.mark.parametrize("act", ["crash", "exit", "hang", "work"])
def test_a_new_plugin_or_driver_file_is_probed_again(folder, act, with_short_probes):
    def check():
        gpu = puppet(folder, "gpu", f"start {act}", device("Gpu0"), build="puppet-with-driver")
        (folder / "driver").mkdir()
        driver = Path(shutil.copy(BROKEN / "libforeign.so", folder / "driver"))
        for changed in (None, driver, gpu):
            if changed:
                changed.write_bytes(changed.read_bytes() + b"\0")
            drive()
            drive()
            assert loaders(gpu).count(PROBE) == 1, changed

    with_short_probes(check)


def test_variables_that_choose_devices_or_drivers_are_part_of_the_key(folder, tmp_path):
    gpu = puppet(folder, "gpu", "start crash")
    drive()
    drive(env={"UNRELATED": "1"})
    assert loaders(gpu) == [PROBE]
    for name in ["CUDA_VISIBLE_DEVICES", "VK_DRIVER_FILES", "OCL_ICD_VENDORS", "LD_LIBRARY_PATH", "GPU_MODE"]:
        drive(env={name: tmp_path / "drivers"})
        assert loaders(gpu) == [PROBE], name
    (tmp_path / "drivers").mkdir()
    drive(env={"OCL_ICD_VENDORS": tmp_path / "drivers"})
    assert loaders(gpu) == [PROBE]


def test_a_hung_probe_is_killed_with_its_children(folder, with_short_probes):
    def check():
        gpu = puppet(folder, "gpu", "start breed")
        assert "hung" in drive().stderr
        processes = dict(take_log(gpu))
        assert set(processes) == {PROBE, "child"}
        assert eventually(lambda: all(map(has_ended, processes.values())))

    with_short_probes(check)


def test_probes_run_at_once_and_end_with_their_host(folder):
    files = [puppet(folder, stem, "start breed") for stem in ("one", "two", "three")]
    with subprocess.Popen([program(HOST)], env={**os.environ, "TENON_PROBE_TIMEOUT": "120"}) as host:
        all_running = eventually(lambda: all(map(has_bred, files)))
        host.kill()
    assert all_running
    processes = [process for file in files for _, process in take_log(file)]
    assert eventually(lambda: all(map(has_ended, processes)))


def test_more_plugins_than_run_at_once_are_all_probed(folder):
    for number in range(35):
        puppet(folder, f"gpu{number}", "load exit")
    assert [status for status, _ in verdicts("--plugin-dir", folder).values()] == ["crashed"] * 35


def test_a_probe_inherits_no_descriptor_and_can_leave_no_core_file(folder):
    gpu = puppet(folder, "gpu", "start snoop")
    with open(os.devnull) as first, open(os.devnull) as second:
        subprocess.run([program(HOST)], pass_fds=[first.fileno(), second.fileno()], check=True)
    seen = dict(take_log(gpu))
    assert "descriptor" not in seen and seen["core-limit"] <= 1


def test_a_host_may_ignore_sigchld_and_have_no_standard_input(folder):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.close(0)

    puppet(folder, "bad", "start crash")
    puppet(folder, "good", device("Good0"))
    result = subprocess.run([program(HOST), "select", "-"], preexec_fn=prepare, capture_output=True, text=True)
    assert "Good0" in result.stdout and f"signal {signal.SIGSEGV:d}" in result.stderr


@pytest.mark.parametrize("stand_in", [None, "/bin/true"], ids=["missing", "another program"])
def test_without_its_probe_program_the_library_warns_and_loads_the_plugin(folder, tmp_path, stand_in):
    (tmp_path / "lib/tenon").mkdir(parents=True)
    for library in (BUILD / "lib").glob("libtenon-core.so*"):
        shutil.copy(library, tmp_path / "lib")
    if stand_in:
        shutil.copy(stand_in, tmp_path / "lib/tenon" / PROBE)
    gpu = puppet(folder, "gpu", device("Gpu0"))
    result = drive("select", "-", env={"LD_LIBRARY_PATH": tmp_path / "lib"})
    assert result.stdout == "Gpu0\n" and loaders(gpu) == [HOST]
    assert str(tmp_path / "lib/tenon" / PROBE) in result.stderr and "not contained" in result.stderr
    shutil.copy(PLUGINS / PROBE, tmp_path / "lib/tenon")
    assert drive(env={"LD_LIBRARY_PATH": tmp_path / "lib"}).stderr == ""
    assert loaders(gpu) == [PROBE, HOST]


@pytest.mark.parametrize("limit", ["soon", "0", "-1", "nan", "1e99"])
def test_a_bad_time_limit_is_a_warning(folder, limit):
    puppet(folder, "gpu", device("Gpu0"))
    result = drive("select", "-", env={"TENON_PROBE_TIMEOUT": limit})
    assert f"TENON_PROBE_TIMEOUT={limit} is not" in result.stderr and "Gpu0" in result.stdout

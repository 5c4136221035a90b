"""Every file gets a verdict, and none of them stops a model from running."""

import json
import os
import shutil
import signal

import pytest

from support import PLUGINS, refusal, tenon
from support.puppets import BROKEN, SOFTWARE, device, loaders, puppet, survey, verdicts

EXPECTED = {
    "text": ("rejected", "not a shared library"),
    "empty": ("rejected", "not a shared library"),
    "pipe": ("rejected", "not a regular file"),
    "dangling": ("rejected", "No such file"),
    "foreign": ("rejected", "foreign library"),
    "needy": ("unavailable", "missing library libforeign.so"),
    "future": ("rejected", "ABI is too new"),
    "past": ("rejected", "ABI is too old"),
    "short": ("rejected", "table is too short"),
    "larger": ("loaded", ""),
    "noisy": ("loaded", ""),
    "cardless": ("unavailable", "no device"),
    "outdated": ("failed", "the driver is too old"),
    "twins": ("failed", "calls two devices"),
    "crashload": ("crashed", f"crashed while loading (signal {signal.SIGSEGV:d}"),
    "crashstart": ("crashed", f"crashed while starting (signal {signal.SIGABRT:d}"),
    "crashdescribe": ("crashed", f"crashed while starting (signal {signal.SIGSEGV:d}"),
    "exits": ("crashed", "exited while starting (status 0)"),
    "hangs": ("hung", "no answer in"),
}


def fill_with_broken_plugins(folder):
    (folder / "libtenon-text.so").write_text("Not a library.\n" * 20)
    (folder / "libtenon-empty.so").touch()
    os.mkfifo(folder / "libtenon-pipe.so")
    (folder / "libtenon-dangling.so").symlink_to("gone")
    shutil.copy(BROKEN / "libforeign.so", folder / "libtenon-foreign.so")
    puppet(folder, "needy", build="puppet-with-driver")
    for stem, *lines in [
        ("future", "abi 2"),
        ("past", "abi 0"),
        ("short", "size -128"),
        ("larger", "size 256", device("Larger0", SOFTWARE)),
        ("noisy", "load print", "start print", device("Noisy0", SOFTWARE)),
        ("cardless",),
        ("outdated", "start fail"),
        ("twins", device("Twin0"), device("twin0")),
        ("crashload", "load crash"),
        ("crashstart", "start abort"),
        ("crashdescribe", "describe crash", device("Crash0")),
        ("exits", "start exit"),
        ("hangs", "start hang"),
    ]:
        puppet(folder, stem, *lines)


def test_a_folder_of_broken_plugins_still_runs_the_model_and_each_gets_its_reason(
    folder, tiny_run, with_short_probes
):
    def check():
        expected_text = tenon(*tiny_run).stdout
        fill_with_broken_plugins(folder)

        result = tenon(*tiny_run)
        assert result.stdout == expected_text
        warnings = "\n".join(line for line in result.stderr.splitlines() if "warning" in line)
        for stem, (status, _) in EXPECTED.items():
            assert (f"libtenon-{stem}.so" in warnings) == (status not in ("loaded", "unavailable")), stem

        speeds = tenon("bench", "--shape", "tiny", "-p", 4, "-n", 0, "-r", 1, "-t", 1, "-o", "json").stdout
        assert json.loads(speeds)[0]["device"] == "CPU"

        found = verdicts()
        for stem, (status, reason) in EXPECTED.items():
            assert found[stem][0] == status and reason in found[stem][1], (stem, found[stem])

    with_short_probes(check, 2)


def test_a_plugin_with_a_larger_table_runs_the_model(folder, tiny_run):
    puppet(folder, "larger", "size 256", device("Larger0"))
    result = tenon(*tiny_run)
    assert "Larger0" in result.stderr
    assert result.stdout == tenon(*tiny_run, "-dev", "Reference").stdout


def test_a_plugin_that_answers_to_any_extension_is_used_without_them(folder):
    puppet(folder, "eager", "extension any", device("Eager0"))
    result = tenon("bench", "--shape", "tiny", "-p", 1, "-n", 0, "-r", 1, "-t", 1, "-o", "json")
    assert json.loads(result.stdout)[0]["device"] == "Eager0"
    assert "Eager0: its plugin does not measure limits" in result.stderr


def test_processes_that_no_plugin_joins_do_not_each_do_the_work_unless_told_to(folder, tiny_run):
    launched = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1}
    arguments = [*tiny_run, "--plugin-dir", folder, "--plugin", PLUGINS / "libtenon-cpu-baseline.so"]
    puppet(folder, "cardless")
    assert refusal(*arguments, env=launched).endswith(
        "rank 1: a launcher started 2 processes, but no plugin that can join them is installed; "
        "with --disable-plugin mpi each process runs alone"
    )
    puppet(folder, "needy", build="puppet-with-driver")
    said = refusal(*arguments, "--disable-plugin", "mpi2", env=launched)
    assert "not loaded: needy (missing library libforeign.so);" in said
    assert tenon(*arguments, "--disable-plugin", "needy, MPI", env=launched).stdout == tenon(*arguments).stdout


def test_absent_hardware_is_one_line_and_no_warning(folder, tiny_run):
    puppet(folder, "one")
    puppet(folder, "two", "start absent")
    said = tenon(*tiny_run).stderr
    lines = [line for line in said.splitlines() if "one (it found no device)" in line]
    assert len(lines) == 1 and "two (missing library libpuppet.so.1)" in lines[0]
    assert "warning" not in said and "puppet noise" not in said


@pytest.mark.parametrize("length", [4, 40, 100, 1000, 5000, 20000])
def test_a_truncated_cpu_plugin_is_rejected(folder, length):
    (folder / "libtenon-cpu-cut.so").write_bytes((PLUGINS / "libtenon-cpu-baseline.so").read_bytes()[:length])
    assert verdicts()["cpu-cut"] == ("rejected", "it is truncated; install it again")


@pytest.mark.parametrize(("offset", "value"), [(4, 1), (5, 2), (18, 2)], ids=["32-bit", "big-endian", "SPARC"])
def test_a_cpu_plugin_for_another_architecture_is_rejected(folder, offset, value):
    data = bytearray((PLUGINS / "libtenon-cpu-baseline.so").read_bytes())
    data[offset] = value
    (folder / "libtenon-cpu-alien.so").write_bytes(data)
    assert verdicts()["cpu-alien"] == ("rejected", "it is built for another processor architecture")


def test_the_best_variant_that_starts_outranks_the_rest(folder):
    puppet(folder, "gpu-a", "rank 1", device("Gpu0"))
    puppet(folder, "gpu-b", "rank 2", device("Gpu0"))
    puppet(folder, "gpu-c", "rank 3", "start crash")
    found = verdicts()
    assert found["gpu-a"] == ("outranked", "outranked by gpu-b")
    assert (found["gpu-b"][0], found["gpu-c"][0]) == ("loaded", "crashed")


def test_a_named_plugin_outranks_its_family_and_must_work(folder, tmp_path):
    puppet(folder, "gpu-best", "rank 9", device("Gpu0"))
    mine = puppet(tmp_path / "mine", "gpu-mine", device("Gpu0"))
    assert verdicts("--plugin", mine)["gpu-best"] == ("outranked", "outranked by gpu-mine")
    for lines, reason in [(["load crash"], "crashed"), ([], "no device")]:
        assert reason in refusal("devices", "--plugin", puppet(tmp_path / "mine", "bad", *lines))
    assert "No such file" in refusal("devices", "--plugin", tmp_path / "gone.so")


def test_the_search_follows_the_path_then_the_library_and_never_the_current_directory(
    folder, tmp_path, monkeypatch
):
    first, second = puppet(tmp_path / "z", "gpu", device("Gpu0")), puppet(folder, "gpu", device("Gpu0"))
    here = puppet(tmp_path / "here", "here", device("Here0"))
    monkeypatch.chdir(here.parent)
    found = survey(env={"TENON_PLUGIN_PATH": f":{first.parent}::{tmp_path}/absent:{folder}:"})["plugins"]
    assert [plugin["path"] for plugin in found] == list(map(str, [first, second, *sorted(PLUGINS.glob("*.so"))]))
    assert [plugin["status"] for plugin in found[:2]] == ["loaded", "outranked"]
    assert loaders(here) == []
    assert list(verdicts("--plugin-dir", first.parent)) == ["gpu"]


def test_a_disabled_plugin_is_never_opened(folder):
    files = [puppet(folder, stem, "load crash") for stem in ("one-a", "one-b", "two-a", "three")]
    puppet(folder, "two-b", device("Two0"))
    puppet(folder, "ones", device("Ones0"))
    found = verdicts("--disable-plugin", "ONE,two-A", "--disable-plugin", "three", "--plugin-dir", folder)
    assert {stem for stem in found if found[stem][0] == "disabled"} == {"one-a", "one-b", "two-a", "three"}
    assert [loaders(file) for file in files] == [[]] * 4


@pytest.mark.parametrize("variant", ["baseline", "CPU-Baseline"])
def test_a_cpu_variant_can_be_chosen(variant):
    assert {"CPU": "cpu-baseline"}.items() <= {
        found["name"]: found["plugin"] for found in survey("--cpu-variant", variant)["devices"]
    }.items()


def test_an_unknown_or_unusable_cpu_variant_is_an_error_that_lists_the_variants(folder):
    puppet(folder, "cpu-picky", "start fail")
    for variant, cause in [("avx9000", "no such plugin"), ("picky", "the driver is too old")]:
        message, _, known = refusal("devices", "--cpu-variant", variant).partition("the variants are: ")
        assert cause in message and {"baseline", "picky"} <= set(known.split(", "))


@pytest.mark.parametrize("names", ["cpu", "NONE", "Reference,CPU"])
def test_asking_for_the_cpu_alone_touches_no_other_plugin(folder, tiny_run, names):
    gpu = puppet(folder, "gpu", device("Gpu0"))
    tenon(*tiny_run, "-dev", names)
    assert loaders(gpu) == []


def add_card(root, address, vendor, kind):
    card = root / "sys/bus/pci/devices" / address
    card.mkdir(parents=True)
    (card / "vendor").write_text(f"{vendor:#06x}\n")
    (card / "class").write_text(f"{kind:#08x}\n")


def test_a_gpu_without_a_plugin_is_told_which_to_install(folder, tmp_path, tiny_run):
    add_card(tmp_path, "0000:01:00.0", 0x10DE, 0x030200)
    add_card(tmp_path, "0000:01:00.1", 0x10DE, 0x040300)  # its sound
    add_card(tmp_path, "0000:02:00.0", 0x1002, 0x120000)
    add_card(tmp_path, "0000:03:00.0", 0x8086, 0x030000)
    add_card(tmp_path, "0000:04:00.0", 0x1A03, 0x030000)  # a server's console
    only = ["--plugin-dir", folder, "--plugin", PLUGINS / "libtenon-cpu-baseline.so"]
    assert [(gpu["pci_address"], gpu["plugin"]) for gpu in survey(*only)["missing"]] == [
        ("0000:01:00.0", "cuda"),
        ("0000:02:00.0", "rocm"),
        ("0000:03:00.0", "vulkan"),
    ]
    assert "AMD GPU at 0000:02:00.0 has no plugin; install the rocm plugin" in tenon("devices", *only).stdout
    assert tenon(*tiny_run, *only).stderr.count("install the") == 1
    assert "install the" not in tenon(*tiny_run, *only, "-dev", "none").stderr

    puppet(folder, "cuda", "start absent")
    puppet(folder, "other", device("Other0", pci="0000:02:00.0"))
    assert [gpu["plugin"] for gpu in survey(*only)["missing"]] == ["vulkan"]

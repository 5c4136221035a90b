"""From names to devices."""

import shutil

import pytest

from support import BUILD, PLUGINS, refusal, tenon
from support.puppets import INTEGRATED, SOFTWARE, device, drive, puppet, select, survey

UUID = "abababab-abab-abab-abab-abababababab"


@pytest.fixture(autouse=True)
def _cards(folder, tmp_path, monkeypatch):
    """Any0 is Own0 by its UUID, and Any1 is Own1 by its address. The build's own GPU plugins are out of sight."""
    (tmp_path / "lib/tenon").mkdir(parents=True)
    for library in (BUILD / "lib").glob("libtenon-core.so*"):
        shutil.copy(library, tmp_path / "lib")
    for name in ["tenon-probe", "libtenon-cpu-baseline.so", "libtenon-reference.so"]:
        (tmp_path / "lib/tenon" / name).symlink_to(PLUGINS / name)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
    puppet(
        folder,
        "any",
        "rank 100",
        device("Any3", INTEGRATED),
        device("Any0", uuid=0xAB),
        device("Any1", pci="0000:0A:00.0", uuid=3),
        device("Any2"),
        device("Any4", SOFTWARE),
    )
    puppet(folder, "own", "rank 200", device("Own0", uuid=0xAB), device("Own1", pci="0000:0a:00.0", uuid=2))
    puppet(folder, "soft", device("Soft0", SOFTWARE))


def test_the_default_is_each_card_once_with_discrete_first_and_no_software():
    assert select("-", "") == ["Own0 Own1 Any2 Any3 CPU"] * 2


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("any3,OWN1", "Any3 Own1 CPU"),
        ("cpu, own0,own0", "CPU Own0"),
        ("None", "CPU"),
        ("own1,OWN", "Own1 Own0 CPU"),
        ("any", "Any0 Any1 Any2 Any3 CPU"),
        ("any4,soft,reference", "Any4 Soft0 Reference CPU"),
        ("any0,own1", "Any0 Own1 CPU"),
        (UUID, "Own0 CPU"),
        (f"gpu-{UUID.upper()}", "Own0 CPU"),
        ("03" * 16, "Any1 CPU"),
    ],
)
def test_names_families_and_uuids_select_in_the_order_given(names, expected):
    assert select(names) == [expected]


def test_one_card_cannot_be_named_through_two_plugins():
    for message in select("own0,any0", "any1,own1", "own,any"):
        assert "are one card" in message


def test_an_unknown_name_lists_the_known_ones():
    for message in select("own2", "ow", "00" * 16, UUID[:-1], UUID + "ab"):
        assert message.endswith("the devices are: Own0, Own1, Any0, Any1, Any2, Any3, CPU, Any4, Soft0, Reference")


def test_naming_a_plugin_that_failed_says_why(folder, tiny_run):
    puppet(folder, "gpu-new", "start fail")
    for name in ("gpu", "GPU0", "gpu-new"):
        assert "plugin gpu-new is not used: the driver is too old" in refusal(*tiny_run, "-dev", name)


def test_a_name_that_two_plugins_give_is_made_unique_with_a_warning(folder):
    puppet(folder, "copy", device("own0"), device("CPU"))
    result = drive("select", "own0", "select", "own0@copy", "select", "cpu", "select", "cpu@copy")
    assert result.stdout.splitlines() == ["Own0 CPU", "own0@copy CPU", "CPU", "CPU@copy CPU"]
    assert "is now own0@copy" in result.stderr
    assert "own0@copy" in [found["name"] for found in survey()["devices"]]


def test_devices_shows_duplicates_and_what_identifies_a_card():
    found = {found["name"]: found for found in survey()["devices"]}
    duplicates = {name: found[name]["duplicate_of"] for name in found if found[name]["duplicate_of"]}
    assert duplicates == {"Any0": "Own0", "Any1": "Own1"}
    facts = {"class": "discrete", "driver": "1.2.3", "pci_address": "0000:0a:00.0", "uuid": "02" * 16}
    assert facts.items() <= found["Own1"].items()
    text = tenon("devices").stdout
    assert f"discrete, driver 1.2.3, PCI 0000:0a:00.0, UUID {'02' * 16}\n" in text
    assert "duplicate of Own1" in text

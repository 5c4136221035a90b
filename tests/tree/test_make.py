"""The Makefile and its scripts, in a copy of the tree where the programs that they call are stand-ins."""

import shutil

import pytest

from support import ROOT, run
from support.toolchain import tool

RECORD = 'printf "%s\\0" "$@"'


def stand_in(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def tree(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    return tmp_path


@pytest.fixture
def make_run(tree):
    """Gives the arguments that `make run` passes to tenon."""
    stand_in(tree / "scripts/packages.sh", "")
    stand_in(tree / "scripts/build.sh", "")
    stand_in(tree / "build/bin/tenon", RECORD)
    outer_make = {"MAKEFLAGS": None, "MAKELEVEL": None}
    return lambda *settings: run(tool("make"), "-sC", tree, "run", *settings, env=outer_make).stdout.split("\0")


@pytest.mark.parametrize("prompt", ['it\'s "$5" or $(PRICE), `date` & 100% \\n # *', "two\nlines", "$(error no)"])
def test_a_prompt_reaches_the_model_as_it_was_typed(make_run, prompt):
    arguments = make_run(f"PROMPT={prompt}")
    assert arguments[arguments.index("-p") + 1] == prompt


def test_the_model_is_a_repository_unless_it_is_a_path(make_run, tree):
    (tree / "my model.gguf").touch()
    assert make_run()[:3] == ["run", "-hf", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    assert make_run("MODEL=owner/repo:Q8_0")[1:3] == ["-hf", "owner/repo:Q8_0"]
    assert make_run("MODEL=my model.gguf")[1:3] == ["-m", "my model.gguf"]


@pytest.fixture
def install(tree):
    """Runs packages.sh as a user, on a machine that has the named programs and no library called `absent`."""

    def call(user, programs, absent="", status=0):
        for name in ["cat", "dirname", "env", "paste", "sort"]:
            stand_in(tree / "bin" / name, f'exec {tool(name)} "$@"')
        for name in ["cc", "make", "cmake", "ninja"]:
            stand_in(tree / "bin" / name, "")
        stand_in(tree / "bin/id", f"echo {user}")
        stand_in(tree / "bin/pkg-config", f'[ "$1" != "{absent}" ]')
        stand_in(tree / "bin/dpkg-query", 'case "$*" in *ca-certificates) echo installed ;; esac')
        for name in programs:
            stand_in(tree / "bin" / name, f'echo "[{name} $*]"')
        return run(
            tree / "scripts/packages.sh", "build", env={"PATH": tree / "bin", "CC": None}, status=status
        ).stderr

    return call


def test_with_every_package_there_nothing_is_fetched(install):
    assert install(0, ["apt-get"]) == ""


def test_only_the_missing_package_is_announced_and_installed(install):
    said = install(0, ["apt-get", "sudo"], absent="hwloc")
    assert said.startswith("Installing system packages: libhwloc-dev\n")
    assert said.endswith(" install libhwloc-dev]\n")
    assert "sudo" not in said


def test_a_user_installs_through_sudo(install):
    said = install(1000, ["apt-get", "sudo"], absent="jansson")
    assert said.count("[sudo ") == 2
    assert "[apt-get" not in said


@pytest.mark.parametrize(("programs", "cause"), [(["apt-get"], "no sudo"), (["sudo"], "no apt-get")])
def test_where_nothing_can_be_installed_the_packages_are_named(install, programs, cause):
    [message] = install(1000, programs, absent="jansson", status=1).splitlines()
    assert cause in message
    assert message.endswith(" libjansson-dev")

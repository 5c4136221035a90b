"""The man pages and completions that the build writes, against what the command itself says and real shells do."""

import os
import pty
import re
import select
import subprocess

import pytest

from support import BUILD, ROOT, run, tenon
from support.toolchain import tool

MANUAL = BUILD / "manual"
# What is typed, and the arguments that it gives. The folder holds "my model.gguf", states/ and stale.txt.
TYPING = [
    ("perp\t", ["perplexity"]),
    ("perplexity --chun\t3", ["perplexity", "--chunks", "3"]),
    ("tokenize --chun\t", ["tokenize", "--chun"]),
    ("run -no-c\t", ["run", "-no-cnv"]),
    ("run -m my\t", ["run", "-m", "my model.gguf"]),
    ("run --model=my\t", ["run", "--model", "my model.gguf"]),
    ("run -p my\t", ["run", "-p", "my"]),
    ("run my\t", ["run", "my"]),
    ("convert my\t", ["convert", "my model.gguf"]),
    ("serve --slot-save-path sta\t", ["serve", "--slot-save-path", "states"]),
    ("serve --reasoning of\t", ["serve", "--reasoning", "off"]),
    ("serve -fa --max-q\t1", ["serve", "-fa", "--max-queue", "1"]),
]
SET_UP = {
    "bash": (["--norc", "--noprofile", "-i"], "source {}/tenon.bash"),
    "zsh": (["-f", "-i"], "fpath=($PWD/functions $fpath); autoload compinit; compinit -u -D"),
    "fish": (["--no-config", "--private", "-i"], "source {}/tenon.fish"),
}


@pytest.fixture(scope="module")
def flags():
    """Each command's, from --help."""
    commands = re.findall(r"^  (\w+) ", tenon("--help").stdout, re.MULTILINE)
    assert {"run", "serve", "bench"} < set(commands)
    lists = {name: re.findall(r"^  (-\S+(?: -\S+)*)", tenon(name, "--help").stdout, re.M) for name in commands}
    return {name: " ".join(found).replace(",", "").split() for name, found in lists.items()}


def test_each_command_has_a_page_with_the_flags_of_its_help(flags):
    assert {path.stem for path in MANUAL.glob("man1/*")} == {"tenon", *(f"tenon-{name}" for name in flags)}
    for name, wanted in flags.items():
        assert f".BR tenon\\-{name} (1)" in (MANUAL / "man1/tenon.1").read_text()
        page = (MANUAL / f"man1/tenon-{name}.1").read_text().replace("\\-", "-")
        assert ", ".join(re.findall(r"^\.TP\n\\fB(-.*?)\\fR", page, re.MULTILINE)).split(", ") == wanted


def test_bash_offers_the_flags_of_the_help(flags):
    script = 'source "$0"; COMP_WORDS=(tenon "$1" -) COMP_CWORD=2; _tenon tenon - "$1"; echo "${COMPREPLY[@]}"'
    for name, wanted in flags.items():
        assert run(tool("bash"), "-c", script, MANUAL / "tenon.bash", name).stdout.split() == wanted


@pytest.mark.slow
def test_fish_offers_the_flags_of_the_help(flags):
    for name, wanted in flags.items():
        script = f"source $argv[1]; complete -C 'tenon {name} -'"
        offered = run(tool("fish"), "--no-config", "-c", script, MANUAL / "tenon.fish").stdout
        assert {line.partition("\t")[0] for line in offered.splitlines()} == set(wanted)


@pytest.mark.slow
def test_the_pages_are_sound_and_keep_the_characters_of_the_help():
    assert run(tool("mandoc"), "-Tlint", "-Wwarning", *MANUAL.glob("man1/*")).stdout == ""
    shown = run(tool("mandoc"), "-Tutf8", MANUAL / "man1/tenon-run.1").stdout
    text = " ".join(re.sub(".\b", "", shown).split())
    assert r"-e, --escape read \n, \r, \t and \\ in -p and -r as escapes" in text
    assert "-ctv, --cache-type-v TYPE how values are stored [f16] (TENON_CACHE_TYPE_V)" in text


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.slow
@pytest.mark.parametrize("shell", SET_UP)
def test_tab_completes_commands_flags_and_values(shell, tmp_path):
    for name in ["states", "functions", "bin"]:
        (tmp_path / name).mkdir()
    for name in ["my model.gguf", "stale.txt"]:
        (tmp_path / name).touch()
    (tmp_path / "functions/_tenon").symlink_to(MANUAL / "tenon.zsh")
    (tmp_path / "bin/tenon").write_text("#!/bin/sh\nprintf '<<%s>>\\n' \"$(printf '%s|' \"$@\")\"\n")
    (tmp_path / "bin/tenon").chmod(0o755)
    options, set_up = SET_UP[shell]
    variables = {"HOME": str(tmp_path), "TERM": "dumb", "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    command = [tool("setsid"), "--ctty", tool(shell), *options]
    terminal, other = pty.openpty()
    with subprocess.Popen(command, stdin=other, stdout=other, stderr=other, cwd=tmp_path, env=variables) as process:
        try:
            os.write(terminal, f"{set_up.format(MANUAL)}\n".encode())
            for typed, wanted in TYPING:
                os.write(terminal, f"tenon {typed}\n".encode())
                passed = read_until(terminal, r"<<(.*)\|>>")[1]
                # Shells differ in the = after a flag, and the / after a folder.
                assert re.split("[|=]", passed.rstrip("/")) == wanted, typed
        finally:
            process.kill()
            os.close(terminal)
            os.close(other)


@pytest.mark.slow
def test_a_cross_build_writes_the_same_completions(tmp_path):
    """It needs none of the target's libraries, so pkg-config may answer with this machine's."""
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    cross += [f"-DCMAKE_C_COMPILER={tool('aarch64-linux-gnu-gcc')}"]
    left_out = [f"-DTENON_{name}=OFF" for name in ["CUDA", "ROCM", "OPENCL", "VULKAN", "MPI"]]
    run("cmake", "-S", ROOT, "-B", tmp_path, *cross, *left_out)
    run("cmake", "--build", tmp_path, "--target", "tenon-manual")
    for name in ["tenon.bash", "tenon.zsh", "tenon.fish"]:
        assert (tmp_path / "manual" / name).read_text() == (MANUAL / name).read_text()

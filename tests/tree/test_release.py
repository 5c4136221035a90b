"""The last commit, as a user gets it: from the release tarball or a git URL."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from support import ROOT, run
from support.installing import OUTER_MAKE, VERSION, example_by_cmake, example_by_pkg_config, files_under
from support.tiny_models import llama
from support.toolchain import tool

pytestmark = pytest.mark.slow
# The least that runs a model: the rest of the tests try the other plugins, and optimised code.
QUICK = [
    "-DCMAKE_BUILD_TYPE=None",
    "-DTENON_CPU_VARIANTS=baseline",
    "-DTENON_CPU_KERNEL_FLAGS=-O0",
    *(f"-DTENON_{name}=OFF" for name in ["CUDA", "ROCM", "OPENCL", "VULKAN", "MPI"]),
]


def make(folder, *arguments, **options):
    return run(tool("make"), "-sC", folder, *arguments, env=OUTER_MAKE, timeout=3600, **options)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    folder = tmp_path_factory.mktemp("clone")
    run(tool("git"), "clone", "--depth", 1, ROOT.as_uri(), folder)
    return folder


@pytest.fixture(scope="module")
def tarball(clone):
    return Path(make(clone, "dist").stdout.strip())


def unpack(tarball, folder):
    run(tool("tar"), "-xzf", tarball, "-C", folder)
    return folder / f"tenon-{VERSION}"


def test_the_tarball_holds_just_what_a_clone_does(clone, tarball, tmp_path):
    tracked = run("git", "-C", clone, "ls-files", "-z").stdout.rstrip("\0").split("\0")
    source = unpack(tarball, tmp_path)
    assert files_under(source) == set(tracked)
    assert [name for name in tracked if (source / name).read_bytes() != (clone / name).read_bytes()] == []
    with tarfile.open(tarball) as archive:
        assert {member.mode for member in archive if not member.issym()} == {0o644, 0o755}


def test_the_same_commit_gives_the_same_tarball(clone, tarball, tmp_path):
    again = Path(run(clone / "scripts/dist.sh", tmp_path).stdout.strip())
    digest = hashlib.sha256(again.read_bytes()).hexdigest()
    assert Path(f"{tarball}.sha256").read_text() == f"{digest}  tenon-{VERSION}.tar.gz\n"


def test_no_tarball_is_made_without_a_checkout(tarball, tmp_path):
    assert "made from a git checkout" in make(unpack(tarball, tmp_path), "dist", status=2).stderr


def test_an_install_from_the_tarball_needs_neither_its_source_nor_its_place(tarball, tmp_path):
    """A clone has the same files, so it is not built too."""
    source = unpack(tarball, tmp_path)
    make(source, "install", f"PREFIX={tmp_path}/first", f"CMAKE_FLAGS={' '.join(QUICK)}")
    shutil.rmtree(source)
    model = llama().write_gguf(tmp_path / "llama.gguf")
    asking = ["run", "-m", model, "--raw", "-p", "a few words", "-n", 32, "--temp", 0]
    reply = run(tmp_path / "first/bin/tenon", *asking).stdout
    assert reply.strip()

    prefix = (tmp_path / "first").rename(tmp_path / "second")
    assert run(prefix / "bin/tenon", *asking).stdout == reply
    plugins = json.loads(run(prefix / "bin/tenon", "devices", "--json").stdout)["plugins"]
    assert {Path(plugin["path"]).is_relative_to(prefix.resolve()) for plugin in plugins} == {True}
    replies = {
        run(build(prefix, tmp_path), model, "a few words").stdout
        for build in [example_by_cmake, example_by_pkg_config]
    }
    assert len(replies) == 1 and replies.pop().strip()

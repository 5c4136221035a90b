"""Runs tenon against the double of a vendor's library, which double.h describes."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import BUILD, PLUGINS, TENON, run


@dataclass(frozen=True)
class Vendor:
    plugin: str
    prefix: str  # of its devices' names
    version: int
    out_of_memory: int
    lost: int
    unsuitable: str  # a device that has no kernels
    allocate: str
    upload: str
    load: str
    step: str  # the call that starts a step's work
    wait: str


CUDA = Vendor(
    "cuda",
    "CUDA",
    99000,
    2,
    700,
    "61",
    "cuMemAlloc_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuModuleLoadData",
    "cuGraphLaunch",
    "cuEventSynchronize",
)
ROCM = Vendor(
    "rocm",
    "ROCm",
    60200000,
    2,
    700,
    "gfx803",
    "hipMalloc",
    "hipMemcpyHtoDAsync",
    "hipModuleLoadData",
    "hipGraphLaunch",
    "hipEventSynchronize",
)
OPENCL = Vendor(
    "opencl",
    "OpenCL",
    1,
    -4,
    -14,
    "1.1",
    "clCreateBuffer",
    "clEnqueueWriteBuffer",
    "clBuildProgram",
    "clEnqueueNDRangeKernel",
    "clWaitForEvents",
)


def each(*vendors):
    return pytest.mark.parametrize("vendor", vendors, ids=lambda vendor: vendor.plugin)


def architectures(plugin):
    """Those that the plugin was built for."""
    commands = (BUILD / "compile_commands.json").read_text()
    pattern = r"-DARCHITECTURES=[\\\"]*(" + (r"\d[\d, ]*\d" if plugin == "cuda" else r"gfx[\w ]*\w") + ")"
    return re.findall(r"\w+", re.search(pattern, commands)[1])


@dataclass
class Outcome:
    process: subprocess.CompletedProcess
    calls: list  # of (name, device, detail)

    @property
    def counts(self):
        return Counter(name for name, _, _ in self.calls)

    def details(self, name):
        return [detail for called, _, detail in self.calls if called == name]


class Machine:
    """Has the CPU plugin and the vendor's. A self-test would find that no kernel runs, so it has no reference."""

    def __init__(self, vendor, folder):
        if not (PLUGINS / f"libtenon-{vendor.plugin}.so").exists():
            pytest.skip(f"the {vendor.plugin} plugin is not built")
        self.vendor, self.folder = vendor, Path(folder)
        self.suitable = "3.0" if vendor is OPENCL else architectures(vendor.plugin)[-1]
        for plugin in [vendor.plugin, "cpu-baseline"]:
            (self.folder / f"libtenon-{plugin}.so").symlink_to(PLUGINS / f"libtenon-{plugin}.so")

    def tenon(self, *arguments, devices=1, fault=(), version=None, status=0, env=None):
        """`devices` is a count or a list of words. Fails if a rule of the library was broken."""
        log = self.folder / "calls"
        log.write_text("")
        settings = {
            "LD_LIBRARY_PATH": BUILD / "tests/doubles",
            "TENON_CACHE_DIR": self.folder / "cache",
            "DOUBLE_LOG": log,
            "DOUBLE_DEVICES": " ".join([self.suitable] * devices if isinstance(devices, int) else devices),
            "DOUBLE_FAULT": " ".join(map(str, fault)),
            "DOUBLE_VERSION": version or self.vendor.version,
        }
        process = run(TENON, *arguments, "--plugin-dir", self.folder, status=status, env=settings | (env or {}))
        lines = log.read_text().splitlines()
        assert [line for line in lines if line.startswith("BROKEN")] == [], (fault, process.stderr)
        return Outcome(
            process, [(name, int(at), detail) for name, at, detail in (line.split(" ", 2) for line in lines)]
        )

    def survey(self, **options):
        """The vendor's devices, and the verdict on its plugin."""
        found = json.loads(self.tenon("devices", "--json", **options).process.stdout)
        [verdict] = [plugin for plugin in found["plugins"] if plugin["name"] == self.vendor.plugin]
        return [device for device in found["devices"] if device["name"] != "CPU"], verdict

"""Runs tenon with the Metal driver over the double that objects.h describes."""

from pathlib import Path

import pytest
from plugins.gpu.doubles import Machine, Vendor

from support import BUILD, PLUGINS

PLUGIN = BUILD / "tests/doubles/libtenon-metal.so"
DISPATCH = "dispatchThreadgroups:threadsPerThreadgroup:"
COPY = "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:"
PIPELINE = "newComputePipelineStateWithDescriptor:options:reflection:error:"
METAL = Vendor(
    plugin="metal",
    prefix="Metal",
    version=14,
    out_of_memory=8,
    lost=3,
    unsuitable="5",
    allocate="newBufferWithLength:options:",
    upload=COPY,
    load="newLibraryWithSource:options:error:",
    step="commit",
    wait="waitUntilCompleted",
)

needs_plugin = pytest.mark.skipif(not PLUGIN.exists(), reason="glslc or spirv-cross is not installed")


class Mac(Machine):
    def __init__(self, folder):
        self.vendor, self.folder, self.suitable = METAL, Path(folder), "7"
        for plugin in [PLUGIN, PLUGINS / "libtenon-cpu-baseline.so"]:
            (self.folder / plugin.name).symlink_to(plugin)

"""The driver's declarations against PyObjC's, which are generated from Apple's headers."""

import ast
import re
import sys
import zipfile

import pytest

from support import ROOT, run

pytestmark = pytest.mark.oracle
HEADER = (ROOT / "plugins/metal/apple.h").read_text().replace("\\\n", "")
ENCODINGS = {
    "void": "v",
    "id": "@",
    "BOOL": "Z",
    "double": "d",
    "uint8_t": "z",
    "NSInteger": "q",
    "NSUInteger": "Q",
    "uint64_t": "Q",
    "void *": "^v",
    "id *": "^@",
    "MTLSize": "{MTLSize=QQQ}",
    "NSRange": "{_NSRange=QQ}",
}
# Of a class, PyObjC lists only what the runtime cannot tell it. Of a protocol it lists everything.
CLASSES = {"MTLCompileOptions", "MTLComputePipelineDescriptor", "MTLFunctionConstantValues"}


@pytest.fixture(scope="module")
def metadata(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pyobjc")
    target = ["--platform", "macosx_11_0_universal2", "--python-version", "3.11", "--only-binary", ":all:"]
    run(sys.executable, "-m", "pip", "download", "--no-deps", *target, "-d", folder, "pyobjc-framework-Metal==13.1")
    return zipfile.ZipFile(next(folder.glob("*.whl"))).read("Metal/_metadata.py").decode()


def signatures(metadata, selector):
    """That of the selector in a protocol, if it has one, as the encodings of its result and its arguments."""
    for found in re.finditer(rf'r\(\s*b"NSObject",\s*b"{selector}",\s*(.*?),?\s*\)\n', metadata, re.DOTALL):
        facts = ast.literal_eval(found[1])
        kinds = [each["type"] for each in [facts["retval"], *facts.get("arguments", {}).values()]]
        yield [kind.decode() if isinstance(kind, bytes) else kind for kind in kinds]


def test_the_numbers_are_apples(metadata):
    declared = re.findall(r"(MTL\w+) = (\w+),", HEADER)
    assert len(declared) > 10
    assert [name for name, value in declared if f"${name}@{int(value, 0)}$" not in metadata] == []


def test_the_messages_to_metals_protocols_have_apples_types(metadata):
    declared = [
        (selector, [ENCODINGS[kind.strip().removeprefix("const ")] for kind in kinds.split(",")])
        for owner, messages in re.findall(r"/\* (MTL\w+) \*/((?:\s*X\(.*?\))+)", HEADER)
        if owner not in CLASSES
        for selector, kinds in re.findall(r'"(.*?)", (.*?)\)', messages)
    ]
    assert len(declared) > 25
    # It keeps one signature for each selector, and the status of MTLIOCommandBuffer is signed.
    declared = [(selector, ["q"] if selector == "status" else kinds) for selector, kinds in declared]
    assert [each for each in declared if each[1] not in signatures(metadata, each[0])] == []

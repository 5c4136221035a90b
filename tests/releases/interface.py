"""What a set of headers promises, as clang reads them: types, offsets, sizes and numbers."""

import json
import re

from support import run
from support.toolchain import tool

GROWING = re.compile(r"tn_(value|node)")  # these have a stride in place of a size
UNPROMISED = re.compile(r"tn__\w+|TN_MAX_DEVICES")


def _fields(record, prefix=""):
    """A field whose type has no name stands for its own fields."""
    unnamed = None
    for node in record.get("inner", []):
        if node["kind"] == "RecordDecl":
            unnamed = node
        elif node["kind"] == "FieldDecl" and "(unnamed" in node["type"]["qualType"]:
            yield from _fields(unnamed, f"{prefix}{node['name']}.")
        elif node["kind"] == "FieldDecl":
            yield prefix + node["name"], node["type"]["qualType"]


def describe(folders, headers, scratch):
    """By name: the type of each function, typedef and field, and the value of each constant, size and offset."""
    clang = [tool("clang"), "-w", *(f"-I{folder}" for folder in folders), "-x", "c", "-"]
    source = "#include <stddef.h>\n" + "".join(f"#include <{header}>\n" for header in headers)
    tree = json.loads(run(*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json", stdin=source.encode()).stdout)
    macros = run(*clang, "-E", "-dM", stdin=source.encode()).stdout
    facts = dict(re.findall(r'^#define (TN_\w+) (".*")$', macros, re.MULTILINE))
    numbers = {name: name for name in re.findall(r"^#define (TN_\w+) (?:[-(\d]|U?INT\d)", macros, re.MULTILINE)}
    for node in tree["inner"]:
        name = node.get("name", "")
        if node["kind"] == "EnumDecl":
            numbers |= {each["name"]: each["name"] for each in node["inner"] if each.get("name", "")[:3] == "TN_"}
        elif name.startswith("tn_") and node["kind"] == "RecordDecl" and node.get("completeDefinition"):
            numbers[f"sizeof {name}"] = f"sizeof(struct {name})"
            for field, kind in _fields(node):
                facts[f"{name}.{field}"] = kind
                numbers[f"offset {name}.{field}"] = f"offsetof(struct {name}, {field})"
        elif name.startswith("tn_") and "type" in node:
            facts[name] = node["type"]["qualType"]
    prints = "".join(f'printf("%lld\\n", (long long)({each}));' for each in numbers.values())
    run(*clang, "-o", scratch / "numbers", stdin=f"{source}int main(void) {{ {prints} }}".encode())
    facts |= zip(numbers, map(int, run(scratch / "numbers").stdout.split()), strict=True)
    return {name: fact for name, fact in facts.items() if not UNPROMISED.fullmatch(name)}


def _grows(facts, struct):
    return facts.get(f"offset {struct}.size") == 0 or bool(GROWING.fullmatch(struct))


def breaks(old, new):
    """The names for which `new` does not keep the promise of `old`. What is reserved may be put to use."""
    found = []
    for name, fact in old.items():
        if name.startswith("sizeof ") and _grows(old, name.removeprefix("sizeof ")):
            kept = new.get(name, 0) >= fact
        else:
            kept = new.get(name) == fact or name.endswith(".reserved")
        if not kept:
            found.append(name)
    # A program need not have zeroed its padding, so no new field may lie there.
    for name in new.keys() - old.keys():
        struct = name.removeprefix("offset ").partition(".")[0]
        in_old_room = name.startswith("offset ") and new[name] < old.get(f"sizeof {struct}", 0)
        if in_old_room and new[name] != old.get(f"offset {struct}.reserved"):
            found.append(name)
    return found

"""Records the tree and its build as a release: PYTHONPATH=tests python3 tests/releases/freeze.py FOLDER"""

import re
import shutil
import sys
from pathlib import Path

from runtime.engine.remote import Context, text

from support import ROOT, tenon, tiny_models
from support.toolchain import PUBLIC_HEADERS

# Between them they have paged, windowed and both kinds of recurrent memory.
NARROW = {"hidden_size": 32}
SAVED = {"gemma2": NARROW | {"intermediate_size": 32}, "lfm2": NARROW | {"intermediate_size": 32}, "mamba": NARROW}
SHARED, OWN = text(0, 40), text(1, 5)


def flags():
    """Each subcommand with each of its flags, from the help."""
    for command in re.findall(r"^  ([a-z]+)  ", tenon("--help").stdout, re.MULTILINE):
        for names in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", tenon(command, "--help").stdout, re.MULTILINE):
            yield from ((command, name) for name in names.split(", "))


def open_context(model):
    return Context().create(model, key_type="f16", value_type="f16")


def save_states(folder):
    """Sequence 0 holds SHARED, and sequence 1 is a fork of it that goes on with OWN."""
    for family, changes in SAVED.items():
        model = getattr(tiny_models, family)(**changes).write_gguf(folder / f"{family}.gguf", "F16")
        context = open_context(model)
        context.decode(SHARED)
        context.copy(0, 1)
        context.decode(OWN, 1)
        model.with_suffix(".state").write_bytes(context.save())
        context.close()


def freeze(folder):
    for name, path in PUBLIC_HEADERS.items():
        if not name.startswith("tenon/gpu/"):
            (folder / "include" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / "include" / name)
    for example in "complete.c", "plugin/tutorial.c":
        shutil.copy(ROOT / "examples" / example, folder)
    by_command = {}
    for command, name in flags():
        by_command.setdefault(command, [command]).append(name)
    (folder / "flags.txt").write_text("".join(" ".join(words) + "\n" for words in by_command.values()))
    save_states(folder)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))

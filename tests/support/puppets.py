"""Plugin folders made of tests/plugins/broken/puppet.c, which describes the scripts."""

import json
import shutil
from pathlib import Path

from support import BUILD, program, run, tenon

BROKEN = BUILD / "tests" / "broken"
DISCRETE, INTEGRATED, SOFTWARE = 1, 2, 4


def device(name, kind=DISCRETE, pci="-", uuid=0):
    return f"device {name} {kind} {pci} {uuid:x}"


def script(path, *lines):
    """Changes what a puppet does, and leaves its own file as it is."""
    family, _, variant = path.stem.removeprefix("libtenon-").partition("-")
    names = [f"family {family}"] + ([f"variant {variant}"] if variant else [])
    Path(f"{path}.script").write_text("\n".join([*names, *lines]) + "\n")


def puppet(folder, stem, *lines, build="puppet"):
    folder.mkdir(exist_ok=True)
    path = folder / f"libtenon-{stem}.so"
    shutil.copy(BROKEN / f"lib{build}.so", path)
    script(path, *lines)
    return path


def take_log(path):
    """The (word, number) pairs that a puppet has recorded since the last call."""
    log = Path(f"{path}.log")
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return [(word, int(number)) for word, number in map(str.split, lines)]


def loaders(path):
    """The programs that have loaded a puppet since the last call."""
    return [word for word, _ in take_log(path)]


def survey(*arguments, **options):
    return json.loads(tenon("devices", "--json", *arguments, **options).stdout)


def verdicts(*arguments, **options):
    """(status, reason) by the file name's stem."""
    return {
        Path(plugin["path"]).stem.removeprefix("libtenon-"): (plugin["status"], plugin["reason"])
        for plugin in survey(*arguments, **options)["plugins"]
    }


def drive(*arguments, **options):
    return run(program("registry-driver"), *arguments, **options)


def select(*names):
    """What tn_registry_select() gives for each; "-" stands for NULL."""
    return drive(*[word for name in names for word in ("select", name)]).stdout.splitlines()

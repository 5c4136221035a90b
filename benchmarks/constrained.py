#!/usr/bin/env python3
"""What a JSON Schema costs in decode speed, and whether `jsonschema` accepts the replies, for seeded schemas.
Exits 1 if the cost is 10% or more, or if a reply that ended is not accepted."""

import argparse
import json
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema  # type: ignore[import-untyped, unused-ignore]

from common import positive, print_table

SCHEMAS = Path(__file__).parents[1] / "tests/runtime/grammar/schemas.py"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("program", help="the path of bench-constrained")
    parser.add_argument("model", help="one that uses ChatML")
    parser.add_argument("--schemas", type=positive, default=200, help="how many")
    parser.add_argument("-t", "--threads", type=positive, default=2, help="of each engine")
    parser.add_argument("-n", "--generated", type=positive, default=400, help="the most tokens of a reply")
    options = parser.parse_args()

    schemas = list(map(runpy.run_path(str(SCHEMAS))["usual"], range(options.schemas)))
    command = [options.program, options.model, str(options.threads), str(options.generated)]
    lines = "".join(json.dumps(schema) + "\n" for schema in schemas)
    finished = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True)
    if finished.returncode:
        return 1
    rows = [line.split() for line in finished.stdout.splitlines()]
    wrong, draft = 0, jsonschema.Draft202012Validator
    for schema, (reply, _, has_ended, *_) in zip(schemas, rows, strict=True):
        validator = draft(schema, format_checker=draft.FORMAT_CHECKER)
        if int(has_ended) and not validator.is_valid(json.loads(bytes.fromhex(reply[1:]).decode())):
            wrong += 1
            print(f"not accepted: {bytes.fromhex(reply[1:])!r} for {json.dumps(schema)}", file=sys.stderr)

    steps, ended, *seconds = (sum(float(row[i]) for row in rows) for i in range(1, 9))
    table = []
    for clock, (held, free, setup) in ("wall", seconds[::2]), ("processor", seconds[1::2]):
        figures = [1e3 * free / steps, 1e3 * held / steps, 100 * (held / free - 1), 1e3 * setup / len(rows)]
        table.append([clock, *(f"{figure:.2f}" for figure in figures)])
    print_table(["clock", "ms a free step", "ms a held step", "cost, %", "ms to make a grammar"], table, 1)
    print(f"{steps:.0f} steps; {ended:.0f} of {len(rows)} replies ended, and {ended - wrong:.0f} are accepted")
    return int(wrong > 0 or seconds[0] >= 1.1 * seconds[2])


if __name__ == "__main__":
    sys.exit(main())

#!/bin/sh
# lint.sh FOLDER: runs every linter, also after one has failed. FOLDER is configured with the tests.
set -eu
. "$(dirname "$0")/common.sh"

# Files that match, whether committed or not, but none from the build folders.
sources() {
    find . \( -path './.*' -o -path ./build -o -path './build-*' \) -prune -o -type f \( "$@" \) -print | sort
}

format_c() {
    sources -name '*.[ch]' | xargs "$(llvm_tool clang-format)" --dry-run --Werror
}

tidy_c() {
    # Without carets, clang does not report how many warnings of system headers it hid.
    sources -name '*.c' | xargs -n 1 -P "${JOBS:-$(nproc)}" \
        "$(llvm_tool clang-tidy)" -p "$1" --quiet --extra-arg=-fno-caret-diagnostics
}

type_python() {
    sources -name '*.py' \( ! -path './tests/*' -o -name '*golden*' ! -name 'test_*' \) | xargs "$tools/mypy"
}

failed=
step() {
    name=$1
    shift
    say "Running $name"
    "$@" || failed="$failed $name"
}

tools=$(venv lint)/bin
step clang-format format_c
step ruff-format "$tools/ruff" format --check --quiet
step ruff "$tools/ruff" check --quiet
step mypy type_python
step clang-tidy tidy_c "$1"
[ -z "$failed" ] || fail "there are findings from:$failed"

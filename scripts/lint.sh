#!/bin/sh
# lint.sh FOLDER [sample]: runs every linter, also after one has failed. FOLDER is configured with the tests.
set -eu
. "$(dirname "$0")/common.sh"

# Files that match, whether committed or not, but none from the build folders.
sources() {
    find . \( -path './.*' -o -path ./build -o -path './build-*' \) -prune -o -type f \( "$@" \) -print | sort
}

format_c() {
    sources -name '*.[ch]' -o -name '*.cl' -o -name '*.cu' -o -name '*.cuh' |
        xargs "$(llvm_tool clang-format)" --dry-run --Werror
}

# A GPU plugin that was left out of the build has no headers to be checked with.
compiled_sources() {
    sources -name '*.c' | while read -r path; do
        case $path in
        */plugins/gpu/* | */plugins/cuda/* | */plugins/rocm/* | */plugins/opencl/* | */plugins/vulkan/* | \
            */plugins/metal/* | */plugins/mpi/*)
            grep -qF "${path#.}" "$1/compile_commands.json" || { say "Skipping $path: it is not built" && continue; }
            ;;
        esac
        echo "$path"
    done
}

tidy_c() {
    # Without carets, clang does not count the warnings that it hid in system headers. At its usual limit for one
    # function, the analyzer takes three times as long, and longer than all the tests. A sample halves that again.
    compiled_sources "$1" | xargs -n 1 -P "${JOBS:-$(nproc)}" \
        "$(llvm_tool clang-tidy)" -p "$1" --quiet --extra-arg=-fno-caret-diagnostics \
        --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes="$nodes"
}

type_python() {
    sources -name '*.py' \( ! -path './tests/*' -o -name '*golden*' ! -name 'test_*' \) | xargs "$tools/mypy"
}

nodes=40000
[ -z "${2:-}" ] || nodes=8000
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

#!/bin/sh
# build.sh [--configure-only] FOLDER [CMAKE_ARGUMENT...]. It installs nothing, and prints only to stderr.
set -eu
. "$(dirname "$0")/common.sh"
exec >&2

builds=true
if [ "$1" = --configure-only ]; then
    builds=false
    shift
fi
folder=$1
shift

# Unlike -G, the variable gives way to the generator of a folder that is already configured.
if command -v ninja >/dev/null; then
    export CMAKE_GENERATOR="${CMAKE_GENERATOR:-Ninja}"
fi
if ! cmake -S . -B "$folder" --log-level=NOTICE "$@"; then
    missing=$(scripts/packages.sh --list build)
    fail "cannot configure the build${missing:+; \`make setup\` installs what is missing: $missing}"
fi
if $builds; then
    cmake --build "$folder" --parallel "${JOBS:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}"
fi

#!/bin/sh
# fuzz.sh FOLDER SECONDS [TARGET...]: builds the fuzzer in a folder that is configured for it, and runs each target.
set -eu
. "$(dirname "$0")/common.sh"

cmake --build "$1" --target fuzzer --parallel "${JOBS:-$(nproc)}" >&2
TENON_BUILD=$(cd "$1" && pwd)
export TENON_BUILD
shift
cd tests
exec "$(test_python)" -m fuzz.run "$@"

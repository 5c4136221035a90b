#!/bin/sh
# test.sh FOLDER [KIND]: runs the default tests, or those of another kind, on a finished build.
set -eu
. "$(dirname "$0")/common.sh"

TENON_BUILD=$(cd "$1" && pwd)
export TENON_BUILD
export UBSAN_OPTIONS="${UBSAN_OPTIONS:-exitcode=99:print_stacktrace=1}"

run_ctest() {
    $launcher ctest --test-dir "$TENON_BUILD" --output-on-failure --no-tests=error --timeout 900 "$@"
}

runnable_variants() {
    "$TENON_BUILD/bin/tenon" devices --json | "$(test_python)" -c '
import json, sys
for plugin in json.load(sys.stdin)["plugins"]:
    if plugin["name"].startswith("cpu-") and plugin["status"] == "unavailable":
        print("Skipping", plugin["name"] + ":", plugin["reason"], file=sys.stderr)
    elif plugin["name"].startswith("cpu-"):
        print(plugin["name"].removeprefix("cpu-"))'
}

launcher='' status=0
case ${2:-} in
'' | sample)
    run_ctest || status=1
    "$(test_python)" -m pytest -q -m 'not (clients or oracle or slow)' ${2:+--sample 8} || status=1
    ;;
slow)
    "$(test_python)" -m pytest -q -m 'slow and not (clients or oracle)' || status=1
    ;;
clients)
    python=${ORACLE_PYTHON:-$(venv clients)/bin/python}
    "$python" -m pytest -q -m 'clients and not oracle' || status=1
    ;;
threads)
    # ThreadSanitizer before GCC 14 cannot start where the kernel randomises addresses over 32 bits.
    if setarch -R true 2>/dev/null; then
        launcher='setarch -R'
    fi
    export TSAN_OPTIONS="${TSAN_OPTIONS:-halt_on_error=1}"
    run_ctest -L threads || status=1
    $launcher "$(test_python)" -m pytest -q -m 'threads and not (clients or oracle)' || status=1
    ;;
oracle)
    python=${ORACLE_PYTHON:-$(venv oracle)/bin/python}
    "$python" -m pytest -q -m oracle || status=1
    ;;
packages)
    DEB_FOLDER=$TENON_BUILD "$(test_python)" -m pytest -q tests/tree/test_debian.py || status=1
    ;;
conformance)
    variants=$(runnable_variants)
    [ -n "$variants" ] || fail "no CPU plugin runs here; see $1/bin/tenon devices"
    for variant in $variants; do
        say "Checking cpu-$variant"
        "$TENON_BUILD/bin/tenon" check -dev CPU --cpu-variant "$variant" || status=1
    done
    ;;
*)
    fail "no tests are called $2; there are sample, slow, clients, threads, oracle, packages and conformance"
    ;;
esac
exit $status

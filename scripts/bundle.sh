#!/bin/sh
# bundle.sh BUILD FOLDER: copies a finished build with the tests into a new folder that runs on a machine with a GPU
# and Python, but no network and none of Tenon's dependencies. FOLDER/run tests the GPU, and FOLDER/tenon is the command.
set -eu
[ $# = 2 ] || set -- '' ''
build=$(realpath -q "$1" || true) bundle=$(realpath -qm "$2" || true)
. "$(dirname "$0")/common.sh"

[ -n "$bundle" ] || fail "give a build folder and a new folder, as in: $0 build build-bundle"
[ -x "$build/tests/bin/dump-logits" ] || fail "$1 is not a finished build with -DTENON_TESTS=ON"
[ ! -e "$bundle" ] || [ -f "$bundle/tests/plugins/gpu/test_parity.py" -a -d "$bundle/system" ] ||
    fail "$2 exists, and is not a bundle"
draft=$(mktemp -d "$bundle.XXXXXX")
trap 'rm -rf "$draft"' EXIT
chmod 755 "$draft"

mkdir "$draft/build" "$draft/system"
(cd "$build" && cp -a --parents bin/tenon lib/*.so* lib/tenon tests/bin/dump-logits "$draft/build")
# An MPI library is large, and must be that of the machine's own launcher.
rm -f "$draft/build/lib/tenon/libtenon-mpi.so"
find tests/conftest.py tests/support tests/runtime/models tests/plugins/gpu -name '*.py' \
    -exec cp --parents -t "$draft" pyproject.toml {} +
cp scripts/gpu_trial.py "$draft/run"
cat >"$draft/tenon" <<'COMMAND'
#!/bin/sh
here=$(dirname "$(realpath "$0")")
LD_LIBRARY_PATH=$here/system${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$here/build/bin/tenon" "$@"
COMMAND
chmod +x "$draft/tenon"

# The C library must be the other machine's own, and at least as new as this one's.
find "$draft/build" -type f -exec ldd {} + |
    awk '$2 == "=>" && $3 ~ /^\// && $1 !~ /^(libtenon|lib(c|m|dl|rt|pthread|resolv)\.so)/ { print $3 }' |
    sort -u | xargs cp -L -t "$draft/system"

size=$(du -sm "$draft" | cut -f 1)
[ "$size" -lt 64 ] || fail "the bundle would take $size MiB, and the limit is 64; build for fewer architectures"
rm -rf "$bundle"
mv "$draft" "$bundle"
say "$2 takes $size MiB; copy it to the other machine, and there call its \`run\`"

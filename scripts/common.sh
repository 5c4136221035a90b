# shellcheck shell=sh
# What the scripts share. They all work from the top of the tree.
cd "$(dirname "$0")/.." || exit

say() {
    printf '%s\n' "$*" >&2
}

fail() {
    say "error: $*"
    exit 1
}

# The distribution's packages serve its own interpreter, which need not be the first on PATH.
test_python() {
    if [ -n "${PYTHON:-}" ]; then
        echo "$PYTHON"
    elif command -v apt-get >/dev/null; then
        echo /usr/bin/python3
    else
        echo python3
    fi
}

# Releases differ in layout and findings. The tree is kept clean under 14.
llvm_tool() {
    command -v "$1-14" || echo "$1"
}

# venv NAME: prints the folder of an environment that holds tests/requirements-NAME.txt, making it if need be.
venv() {
    folder=.venv/$1 requirements=tests/requirements-$1.txt
    if ! cmp -s "$requirements" "$folder/requirements.txt"; then
        say "Installing $requirements into $folder"
        "$(test_python)" -m venv --clear "$folder" >&2 &&
            "$folder/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements" >&2 &&
            cp "$requirements" "$folder/requirements.txt" || return
    fi
    echo "$folder"
}

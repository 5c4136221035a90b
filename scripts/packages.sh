#!/bin/sh
# packages.sh [--list] GROUP...: installs the system packages of these groups that are missing, or only names them.
set -eu
. "$(dirname "$0")/common.sh"

# Group, Debian package, and a command that succeeds if the machine has what the package brings.
table() {
    cat <<'TABLE'
build make command -v make
build gcc command -v "${CC:-cc}"
build libc6-dev echo '#include <stdio.h>' | "${CC:-cc}" -E -
build cmake command -v cmake
build ninja-build command -v ninja
build pkg-config command -v pkg-config
build libhwloc-dev pkg-config hwloc
build libjansson-dev pkg-config jansson
build libpcre2-dev pkg-config libpcre2-8
build libutf8proc-dev pkg-config libutf8proc
build libcurl4-openssl-dev pkg-config libcurl
build libmicrohttpd-dev pkg-config libmicrohttpd
build libedit-dev pkg-config libedit
build libssl-dev pkg-config libcrypto
build ca-certificates test -s /etc/ssl/certs/ca-certificates.crt || ! command -v apt-get
test libcmocka-dev pkg-config cmocka
test python3-pytest "$(test_python)" -c 'import pytest'
test python3-numpy "$(test_python)" -c 'import numpy'
test python3-jinja2 "$(test_python)" -c 'import jinja2'
test python3-jsonschema "$(test_python)" -c 'import jsonschema'
test spirv-cross command -v spirv-cross
test g++ command -v c++
test binutils command -v readelf
test openssl command -v openssl
test libmpich-dev command -v mpicc
test mpich command -v mpiexec
test ocl-icd-opencl-dev pkg-config OpenCL
test pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
test libvulkan-dev pkg-config vulkan
test glslc command -v glslc
test mesa-vulkan-drivers test -e "/usr/share/vulkan/icd.d/lvp_icd.$(uname -m).json"
test vulkan-validationlayers test -e /usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json
gpu oclgrind command -v oclgrind
gpu hipcc command -v hipcc
gpu libamdhip64-dev test -e /opt/rocm/include/hip
gpu rocm-device-libs test -e /opt/rocm/amdgcn
lint clang-format command -v "$(llvm_tool clang-format)"
lint clang-tidy command -v "$(llvm_tool clang-tidy)"
lint python3-venv "$(test_python)" -c 'import ensurepip'
venv python3-venv "$(test_python)" -c 'import ensurepip'
clients python3-venv "$(test_python)" -c 'import ensurepip'
clients chromium command -v chromium
fuzz clang command -v clang
fuzz libclang-rt-dev ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*
fuzz llvm command -v llvm-symbolizer
portability clang command -v clang
portability lld-14 command -v ld64.lld
portability llvm-14 command -v llvm-install-name-tool
portability libsimde-dev test -e /usr/include/simde/x86/avx512.h
portability qemu-user command -v qemu-x86_64
portability gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
portability libc6-dev-arm64-cross echo '#include <stdio.h>' | aarch64-linux-gnu-gcc -E -
packaging git command -v git
packaging mandoc command -v mandoc
packaging zsh command -v zsh
packaging fish command -v fish
packaging rpm command -v rpmspec
deb git command -v git
deb build-essential false
deb debhelper command -v dh
deb glslc command -v glslc
deb libvulkan-dev pkg-config vulkan
deb ocl-icd-opencl-dev pkg-config OpenCL
deb libmpich-dev is_installed mpi-default-dev
roots lintian command -v lintian
roots debootstrap command -v debootstrap || test -x /usr/sbin/debootstrap
TABLE
}

# A probe also fails when the tool that it runs is missing, so dpkg has the last word.
is_installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

find_missing() {
    table | while read -r group package probe; do
        case " $* " in *" $group "*) ;; *) continue ;; esac
        (eval "$probe") </dev/null >/dev/null 2>&1 || is_installed "$package" || echo "$package"
    done | sort -u | paste -s -d ' ' -
}

missing=$(find_missing "$@")
[ -n "$missing" ] || exit 0
if [ "$1" = --list ]; then
    echo "$missing"
    exit 0
fi

command -v apt-get >/dev/null ||
    fail "this system has no apt-get; install its equivalents of these Debian packages, and try again: $missing"
as_root=
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || fail "there is no sudo; run this as root, and try again: apt-get install $missing"
    as_root=sudo
fi
say "Installing system packages${as_root:+ with sudo}: $missing"
# One unreachable source fails the update, though the others may have all that is needed.
$as_root apt-get -qq update >&2 || say "apt-get update failed; going on with the lists that there are"
# shellcheck disable=SC2086 # one word a package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install $missing >&2

#!/bin/sh
# deb.sh [DPKG_BUILDPACKAGE_ARGUMENT...]: builds the last commit's Debian packages into a new build-deb/.
set -eu
. "$(dirname "$0")/common.sh"

rm -rf build-deb
tarball=$(scripts/dist.sh build-deb)
tar -xzf "$tarball" -C build-deb
cd "${tarball%.tar.gz}"
# What the calling make exports is not meant for debian/rules.
unset MAKEFLAGS MAKELEVEL
dpkg-buildpackage --no-sign ${JOBS:+--jobs="$JOBS"} "$@"

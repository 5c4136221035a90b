#!/bin/sh
# dist.sh FOLDER: writes the last commit there as tenon-VERSION.tar.gz, beside its checksum, and prints its path.
set -eu
folder=$(mkdir -p "$1" && cd "$1" && pwd)
. "$(dirname "$0")/common.sh"

[ -e .git ] || fail "a tarball is made from a git checkout, and this is none"
git diff --quiet HEAD || say "warning: the tarball leaves out the changes that are not committed"
name=tenon-$(git show HEAD:CMakeLists.txt | sed -n 's/^project(Tenon VERSION \([0-9.]*\).*/\1/p')
git -c tar.umask=022 archive --prefix="$name/" --output="$folder/$name.tar" HEAD
cd "$folder"
# Without a name and a time in it, the same commit gives the same bytes.
gzip -9 --no-name --force "$name.tar"
cmake -E sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$folder/$name.tar.gz"

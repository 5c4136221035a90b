#!/bin/sh
# answer.sh MODEL PROMPT: one turn of a chat. MODEL is a path if it exists, and otherwise OWNER/REPO.
set -eu
. "$(dirname "$0")/common.sh"

source=-hf
[ ! -e "$1" ] || source=-m
exec build/bin/tenon run "$source" "$1" --temp 0 --repeat-penalty 1.1 -n 256 -p "$2"

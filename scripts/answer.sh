#!/bin/sh
# answer.sh MODEL PROMPT: one turn of a chat in ChatML. MODEL is a path if it exists, and otherwise OWNER/REPO.
set -eu
. "$(dirname "$0")/common.sh"

source=-hf
[ ! -e "$1" ] || source=-m
exec build/bin/tenon run "$source" "$1" --raw --temp 0 --repeat-penalty 1.1 -n 256 -p "<|im_start|>system
You are a helpful assistant.<|im_end|>
<|im_start|>user
$2<|im_end|>
<|im_start|>assistant
"

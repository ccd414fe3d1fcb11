#!/usr/bin/env bash
# A static examples/predict.c for another processor predicts as x86 did, from a run trained on x86.
#
# Usage: static_predict.sh SOURCE BUILD COMPILER LIBRARIES EMULATOR...
set -euo pipefail
stored=$1/tests/fixtures/runs/1.0/mlp
program=$2/static_predict
grep -q '"isa": "avx' "$stored/run/run.json"

"$3" -static -I"$1/include" "$1/examples/predict.c" "$2/libkeel.a" -L"$4" -ljansson -lpcre2-8 -lutf8proc -lz -lm -o "$program"
if readelf -d "$program" | grep NEEDED; then exit 1; fi

# The first three predictions are those of best/.
paste -d, <("${@:5}" "$program" "$stored/run") \
    <(sed -nE 's/.*"prediction": "(.*)", "probability": ([^}]*).*/\1,\2/p' "$stored/expected.json" | tail -n 3) |
    awk -F, '{print} NF == 4 && $1 == $3 && ($2 - $4) ^ 2 < 1e-10 {same++} END {exit same != 3}'

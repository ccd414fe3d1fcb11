#!/usr/bin/env bash
# The Go example builds against an installed keel, and learns in each precision.
set -euo pipefail
if ! command -v go >/dev/null; then
    echo "skipped for want of Go"
    exit 0
fi
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cmake --install "$2" --prefix "$outside/installed" >/dev/null
PKG_CONFIG_PATH=$(dirname "$(find "$outside/installed" -name keel.pc)")
LD_LIBRARY_PATH=$(dirname "$PKG_CONFIG_PATH")
# Go's cache does not see C headers change, so the example is built from a new folder.
cp -r "$1/examples/go" "$outside/source"
cd "$outside/source"
export PKG_CONFIG_PATH LD_LIBRARY_PATH GOPROXY=off CGO_ENABLED=1

diff /dev/null <(gofmt -d .)
go build -o checkers .

echo "It learns, with one plan for all its steps."
for precision in f32 bf16 f16; do
    ./checkers -precision $precision | tee result
    awk '{value[$1] = $2} END {exit !(value["accuracy"] > 0.95 && value["plans"] == 1)}' result
done

echo "keel's errors reach Go."
if ./checkers -precision half 2>errors; then exit 1; fi
grep '"half" is none of' errors

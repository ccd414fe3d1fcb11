#!/usr/bin/env bash
# The tutorial's commands run with an installed keel, and print what it shows, but for the figures.
set -euo pipefail
page=$1/docs/tutorial.md
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
cmake --install "$2" --prefix "$outside/installed" >/dev/null
PKG_CONFIG_PATH=$(dirname "$(find "$outside/installed" -name keel.pc)")
export PKG_CONFIG_PATH
LD_LIBRARY_PATH=$(pkg-config --variable=libdir keel)
export LD_LIBRARY_PATH
ln -s "$1/examples" examples

blocks() { awk -v opening="\`\`\`$1" '/^```$/ {inside = 0} inside {print} $0 == opening {inside = 1}' "$page"; }
diff examples/tutorial.c <(blocks c)

keel() {
    [ "$1" != train ] || set -- "$@" --epochs 6
    installed/bin/keel "$@" --threads 1
}
export -f keel
blocks sh >commands
bash -e commands &>printed || { cat printed && exit 1; }

without_figures() { sed -E 's/-?[0-9]+([.][0-9]+)?(e-[0-9]+)?/N/g; s/ +/ /g; s/^ //'; }
blocks text | grep -v '^ *…$' | without_figures >shown
[ -s shown ]
if grep -vxFf <(without_figures <printed) shown; then cat printed && exit 1; fi

echo "The model has learned, and the program answers as the command does."
keel evaluate runs/orders --data later-orders.csv --json | grep -q '"beats_baseline": true'
grep -q '<svg' orders.html
paste -d' ' <(./tutorial | sed 's/.* //') <(keel predict runs/orders --data new-orders.csv --json | grep -oP '"yes": \K[^,}]+') |
    awk '($1 - $2) ^ 2 < 1e-6 && (NR == 1 ? $1 < 0.2 : $1 > 0.5) {same++} END {exit same != 2}'

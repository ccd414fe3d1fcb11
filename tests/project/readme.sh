#!/usr/bin/env bash
# The README's program and that of docs/datasets.md are examples, and the links between the docs lead somewhere.
set -euo pipefail
cd "$1"
diff examples/fashion.c <(awk '/^```$/ {inside = 0} inside {print} /^```c$/ {inside = 1}' README.md)
diff examples/classify_table.c <(awk '/^```$/ {exit} inside {print} /^```c$/ {inside = 1}' docs/datasets.md)

anchors() { sed -nE 's/^#+ //p' "$1" | tr '[:upper:]' '[:lower:]' | sed -E 's/[^a-z0-9_ -]//g; s/ /-/g'; }

status=0
for page in ./*.md docs/*.md docs/*/*.md; do
    while IFS='#' read -r file anchor; do
        target=$(dirname "$page")/${file:-$(basename "$page")}
        if [ ! -e "$target" ] || { [ -n "$anchor" ] && ! grep -qxF -- "$anchor" <(anchors "$target"); }; then
            echo "$page links to $file#$anchor, which is not there"
            status=1
        fi
    done < <(grep -oE '\]\([^): ]+\)' "$page" | sed -E 's/^..(.*).$/\1/')
done
exit $status

#!/usr/bin/env bash
# What the public headers and the libraries promise.
set -euo pipefail
cd "$1"
strict=(-Wall -Wextra -Wpedantic -Werror -Iinclude -fsyntax-only)

echo "Each header compiles alone as C11 and as C++, and no struct has padding."
for header in include/keel/*.h; do
    echo "#include <${header#include/}>" | cc -std=c11 "${strict[@]}" -Wpadded -xc -
    echo "#include <${header#include/}>" | c++ -std=c++11 "${strict[@]}" -xc++ -
done

echo "Each library exports exactly what its headers declare."
declared() {
    scripts/headers "$1" | xargs -d '\n' cat | tr '\n' ' ' | grep -oE 'KEEL_API [a-z][^(;#]*\(' |
        grep -oE 'keel_[a-z0-9_]+\($' | tr -d '(' | sort
}
exported() { nm -D --defined-only "$1" | awk '$3 !~ /KEEL_PRIVATE/ {print $3}' | sort; }
for name in libkeel libkeel-app libkeel-data; do
    diff <(declared $name) <(exported "$2/$name.so")
done
diff <(declared libkeel-mpi) <(exported "$2/libkeel-mpi.so" | grep ^keel_)

echo "libkeel-data loads only beside the libkeel of its own release."
objdump -p "$2/libkeel-data.so" | grep "KEEL_PRIVATE_$("$2/keel" --version | grep -oE '[0-9]+(\.[0-9]+){2}' | head -n 1)"

echo "Every global symbol of the static libraries has the prefix."
nm -g --defined-only "$2"/libkeel{,-app,-data}.a | awk 'NF == 3 && $3 !~ /^keel_/ {print; bad = 1} END {exit bad}'

echo "libkeel and libkeel-data have no variable outside a context."
objdump -t "$2"/libkeel{,-data}.a | awk '/ O (\.data|\.data\.rel|\.data\.rel\.local|\.bss)[ \t]|\.tbss|\.tdata/ {print; bad = 1} END {exit bad}'

echo "They never exit, print, or handle a signal."
banned='_?exit|abort|__assert_fail|(__)?v?[fd]?printf(_chk)?|f?puts|putchar|perror|stdout|stderr|signal|sigaction'
nm -D --undefined-only "$2"/libkeel{,-data}.so | awk -v banned="^($banned)(@|\$)" '$2 ~ banned {print; bad = 1} END {exit bad}'

echo "They leave letters to base/ascii.h, which no locale changes."
nm -D --undefined-only "$2"/libkeel{,-data}.so | awk '$2 ~ /^(__ctype_|to(lower|upper)|strn?case)/ {print; bad = 1} END {exit bad}'

megabytes=$(grep -oP 'is under \K[0-9]+(?= MB stripped)' README.md)
echo "Stripped, libkeel is under the $megabytes MB that the README states."
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "$2/libkeel.so"
[ "$(stat -c %s "$stripped")" -lt $((megabytes * 1000000)) ]

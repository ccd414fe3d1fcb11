#!/usr/bin/env bash
# What the public headers and the shared library promise.
set -euo pipefail
cd "$1"
library=$2/libkeel.so
strict=(-Wall -Wextra -Wpedantic -Werror -Iinclude -fsyntax-only)

echo "Each header compiles alone as C11 and as C++, and no struct has padding."
for header in include/keel/*.h; do
    echo "#include <${header#include/}>" | cc -std=c11 "${strict[@]}" -Wpadded -xc -
    echo "#include <${header#include/}>" | c++ -std=c++11 "${strict[@]}" -xc++ -
done

echo "Each library exports exactly what its headers declare."
declared() { tr '\n' ' ' | grep -oE 'KEEL_API [a-z][^(;#]*\(' | grep -oE 'keel_[a-z0-9_]+\($' | tr -d '(' | sort; }
exported() { nm -D --defined-only "$1" | awk '$3 !~ /KEEL_PRIVATE/ {print $3}' | sort; }
diff <(find include/keel -name '*.h' ! -name app.h ! -name command.h ! -name hub.h ! -name mpi.h ! -name text_file.h ! -name tagger.h -exec cat {} + | declared) <(exported "$library")
diff <(cat include/keel/{app,command}.h | declared) <(exported "$2/libkeel-app.so")
diff <(declared <include/keel/mpi.h) <(exported "$2/libkeel-mpi.so" | grep ^keel_)

echo "Every global symbol of the static library has the prefix."
if nm -g --defined-only "$2/libkeel.a" "$2/libkeel-app.a" | awk 'NF == 3 {print $3}' | grep -v '^keel_'; then exit 1; fi

echo "It has no variable of its own outside a context."
if objdump -t "$2/libkeel.a" | grep -E ' O (\.data|\.bss)\s|\.tbss|\.tdata'; then exit 1; fi

echo "It never exits, prints, or handles a signal."
banned='_?exit|abort|__assert_fail|v?f?printf|f?puts|putchar|perror|stdout|stderr|signal|sigaction'
if nm -D --undefined-only "$library" | grep -E " ($banned)(@|\$)"; then exit 1; fi

echo "Stripped, it is under 3 MB."
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "$library"
[ "$(stat -c %s "$stripped")" -lt 3000000 ]

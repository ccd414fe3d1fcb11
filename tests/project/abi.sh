#!/usr/bin/env bash
# The libraries keep the recorded interface; and the check allows additions, and nothing else.
set -euo pipefail
"$1/scripts/abi" "$2"

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r "$1"/{abi,include,scripts} "$copy"
cd "$copy"
mkdir build
ln -s "$2"/libkeel{,-app,-data,-mpi}.so build

edit() { # HEADER, and a sed command that must change it
    sed -i.before -E "$2" "include/keel/$1"
    if cmp -s "include/keel/$1"{,.before}; then echo "$2 changes nothing in $1" && exit 1; fi
}

replace_mpi() { # SONAME BUILD. The stand-in has one more function.
    rm build/libkeel-mpi.so
    { nm -D --defined-only "$2/libkeel-mpi.so" | awk '/ keel_/ {print "void " $3 "(void) {}"}' && echo 'void keel_added(void) {}'; } |
        cc -shared -Wl,-soname,"$1" -xc - -o build/libkeel-mpi.so
}

echo "Additions pass."
edit context.h 's/^\} keel_context_options;/    int64_t added;\n&/'
edit train.h 's/^\} keel_progress;/    double added;\n&/'
edit types.h 's/^\} keel_dtype;/    , KEEL_ADDED = 99\n&/'
edit mpi.h 's/^KEEL_END_DECLARATIONS/KEEL_API void keel_added(void);\n&/'
replace_mpi libkeel-mpi.so.1 "$2"
scripts/abi

echo "Each other change is named, also beside an appended field."
edit train.h 's/^    double seconds; /    int64_t seconds;/'
edit context.h 's/^    int64_t threads;/    int64_t workers;/'
edit optimizer.h 's/^    double momentum;/    double inserted;\n&/'
edit command.h 's/^\} keel_flag;/    int64_t appended;\n&/'
edit command.h 's/KEEL_MAX_LIST 64/KEEL_MAX_LIST 32/'
edit command.h 's/KEEL_FLAG_PATH = 7/KEEL_FLAG_PATH = 70/'
edit elementwise.h '/keel_erf\(/d'
edit elementwise.h 's/(keel_clamp.*)double high/\1float high/'
replace_mpi libkeel-mpi.so.2 "$2"
if scripts/abi >report 2>&1; then echo "The check lets them all pass." && exit 1; fi
for name in seconds workers inserted appended KEEL_MAX_LIST KEEL_FLAG_PATH keel_erf keel_clamp libkeel-mpi.so.2; do
    grep -q "$name" report || { cat report && echo "The check misses $name." && exit 1; }
done

#!/usr/bin/env bash
# What each folder may use, by the headers that it includes and by its objects' undefined symbols.
set -euo pipefail
export LC_ALL=C
build=$(realpath "$2")
cd "$1"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A folder of libkeel may use those before it.
order=(base os tensor devices graph ops autograd nn formats features loaders text models encoders observe runs train generate)

# Any other may use the public API, and only these folders and files of the insides.
copied='src/base/ src/os/ src/features/(categories|cell|date|ngrams|picture[.]|resize|spelling|scale) src/formats/(npy_header|run_files)'
declare -A insides=(
    [src/data]="$copied src/tensor/object"
    [src/app]=$copied
    [src/mpi]='src/base/ src/os/'
    [cli]=''
    [cli/devices]='src/base/ src/os/ src/app/ src/devices/opencl/platforms cli/'
    [cli/watch]='src/base/ src/os/ src/app/ src/data/hub/curl cli/'
    [cli/page]="$copied src/tensor/object src/app/"
    [cli/report]="$copied src/tensor/object src/app/ src/data/ src/text/regex cli/"
    [bench]='src/base/ src/os/ src/app/'
    [examples]=''
    [include]=''
)

# Only these may call the system, or include its headers.
callers='^(src/(os|app|mpi|data/hub)|cli|bench|examples)/'
system_headers='unistd|fcntl|dirent|dlfcn|pthread|sched|signal|poll|spawn|sys/[a-z]+'
system_calls='f?open(at)?|close|p?read|p?write|[fl]?stat|opendir|scandir|(un)?link(at)?|rename|remove|mkdir|m(un)?map'
system_calls+='|dlopen|getpid|sysconf|pthread_create'

rules() {
    local i folder
    for i in "${!order[@]}"; do
        echo "src/${order[i]} library $(printf 'src/%s/ ' "${order[@]:0:i+1}")"
    done
    for folder in "${!insides[@]}"; do
        echo "$folder client $folder/ ${insides[$folder]}"
    done
}

# Lines of: FILE includes HEADER, FILE defines SYMBOL, FILE needs SYMBOL, and - exports SYMBOL.
facts() {
    local file header root
    grep -rE '^#include "' --include='*.[ch]' include src cli bench examples | tr ':"' '  ' |
        while read -r file _ header _; do
            for root in "${file%/*}" src cli; do
                [ ! -e "$root/$header" ] || { echo "$file includes $root/$header" && break; }
            done
        done
    grep -rE "^#include <($system_headers)\.h>" --include='*.[ch]' include src | sed -E 's/:#include / includes /'
    (cd "$build" && grep -oP ' -o \KCMakeFiles/\S+\.dir/(src|cli|bench|examples)/\S+\.o' compile_commands.json |
        xargs nm -A -g) | sed -E 's|^CMakeFiles/[^/]+/||; s/\.o:[0-9a-f ]+ U / needs /; s/\.o:[0-9a-f]+ . / defines /'
    nm -D --defined-only "$build"/libkeel{,-app,-data,-mpi}.so | awk 'NF == 3 && $3 !~ /KEEL_PRIVATE/ {print "- exports", $3}'
}

judge() { # The facts. It prints each that breaks a rule.
    awk -v callers="$callers" -v system_calls="^($system_calls)(64)?$" '
        function folder_of(file) {
            while (!(file in kind) && sub(/\/[^\/]*$/, "", file)) {}
            return file
        }
        FNR == 1 { pass++ }
        pass == 1 {
            kind[$1] = $2
            for (i = 3; i <= NF; i++) allowed[$1] = allowed[$1] (i > 3 ? "|" : "") "^" $i
            next
        }
        pass == 2 {
            if ($2 == "defines") home[$3] = $1
            if ($2 == "exports") public[$3] = 1
            next
        }
        $1 == "-" { next }
        { folder = folder_of($1) }
        !(folder in kind) { print $1, "lies in a folder that has no place in the layers"; next }
        $3 ~ /^</ || ($2 == "needs" && $3 ~ system_calls) { if ($1 !~ callers) print $0 ", which is for src/os"; next }
        $2 == "needs" && $3 ~ /^keel_(submit|record)/ && folder ~ /^src.(ops|nn)$/ { print $0 ", and not keel_apply" }
        $2 == "includes" && $3 !~ allowed[folder] { print }
        $2 == "needs" && $3 in home && home[$3] !~ allowed[folder] && !(kind[folder] == "client" && $3 in public) &&
            !(folder ~ /^(src\/data|cli\/(page|report))$/ && $3 ~ /^keel_(context_memory|dictionary_add_npy_contents)$/) { print $0, "of", home[$3] }
    ' <(rules) "$1" "$1"
}

facts >"$work/facts"
if judge "$work/facts" | grep .; then exit 1; fi

echo "The check sees the objects, and finds each kind of fault."
grep -q '^src/nn/.* needs keel_matmul$' "$work/facts"
grep -q '^cli/recipes/.* includes cli/recipes/' "$work/facts"
cat >>"$work/facts" <<'END'
src/tensor/x.c includes src/graph/tape.h
src/tensor/x.c needs keel_matmul
src/ops/x.c needs keel_submit
src/base/x.c needs open
src/text/x.c includes <unistd.h>
src/data/x.c needs keel_app_main_of_x
src/app/x.c defines keel_app_main_of_x
cli/recipes/x.c includes src/base/json.h
cli/recipes/x.c needs keel_allocate
src/elsewhere/x.c defines keel_x
END
[ "$(judge "$work/facts" | wc -l)" = 9 ]

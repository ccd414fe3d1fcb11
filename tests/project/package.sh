#!/usr/bin/env bash
# The Debian package's keel trains from any folder, also under mpirun, and has its manual.
set -euo pipefail
source=$1
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
cpack --config "$2/CPackConfig.cmake" >log || { cat log && exit 1; }
dpkg-deb --extract keel_*.deb root
usr=$outside/root/usr
keel=$usr/bin/keel

expect() { # A pattern that standard input must hold
    grep -E -- "$1" >/dev/null || { echo "There is no $1" && exit 1; }
}

echo "It depends on what is linked, but only suggests MPI."
dpkg-deb --field keel_*.deb Depends | expect 'libc6.*libcurl.*libjansson.*libpng.*libwebp'
dpkg-deb --field keel_*.deb Recommends | expect ca-certificates
dpkg-deb --field keel_*.deb Suggests | expect 'opencl.*mpi'
if dpkg-deb --field keel_*.deb Depends | grep mpi; then exit 1; fi

echo "It trains, alone and on two ranks, and a program links its libkeel-mpi."
train=(train mlp --data "$source/tests/fixtures/runs/1.0/mlp/data.csv" --steps 5 --json)
"$keel" "${train[@]}" | expect '"steps": 5'
KEEL_BUILD_FOLDER=$usr/bin LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded "$source/tests/mpi/run" 2 keel "${train[@]}" |
    expect '"ranks": 2'
cat loaded.* | expect "calling init: $usr/.*libkeel-mpi"
PKG_CONFIG_PATH=$(dirname "$(find "$usr" -name keel.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs keel-mpi)"
cc "$source/examples/ranks.c" "${flags[@]}" -o ranks

echo "A program links its libkeel-data."
read -ra flags <<<"$(pkg-config --cflags --libs keel-data)"
cc "$source/examples/classify_table.c" "${flags[@]}" -o classify_table
dpkg-deb --info keel_*.deb shlibs | expect '^libkeel-data 1 keel'

# Prints what bash offers for the last of these words.
offers() (
    # shellcheck source=/dev/null
    source "$usr/share/bash-completion/completions/keel"
    COMP_WORDS=(keel "$@") COMP_CWORD=$#
    _keel keel "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}" | sort
)

echo "The man page and completion have each flag of each --help."
gunzip <"$usr/share/man/man1/keel.1.gz" | sed 's/\\-/-/g' >page
listed() { "$keel" "$@" --help | sed -nE '/^Example:/,$d; s/^  ([-a-z]+) .*/\1/p' | sort; }
diff <(listed) <(offers '')
diff <(listed train) <(offers train '')
while read -ra words; do
    listed "${words[@]}" >flags
    diff <(sort flags - <<<--help) <(offers "${words[@]}" --)
    expect "^.SS keel ${words[*]}" <page
    while read -r flag; do
        expect "fB$flag\\\\" <page
        expect "'\\*?${flag}[=[]" <"$usr/share/zsh/vendor-completions/_keel"
        expect " -l ${flag#--} " <"$usr/share/fish/vendor_completions.d/keel.fish"
    done <flags
done < <(listed | grep -vx train && listed train | sed 's/^/train /')
[ "$(offers train mlp --dtype b)" = bf16 ]
[ "$(offers train --da)" = "$(offers train table --da)" ]
[ "$(offers train --data x --max-l)" = --max-length ]
[ -z "$(offers train mlp --max-l)" ]

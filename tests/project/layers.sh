#!/usr/bin/env bash
# A folder includes only those before it in this list. The app layer and the programs
# use the public headers, and of the library's insides only src/base.
set -euo pipefail
cd "$1"
order=(base os tensor devices graph ops autograd nn formats features loaders text models observe runs train generate)
failed=0

check() { # FOLDER, then the private folders and headers that it may include
    local folder=$1 allowed
    allowed=$(IFS='|' && echo "${*:2}")
    [ -d "$folder" ] || { echo "$folder is gone" && failed=1; }
    if grep -rnE '#include "[a-z]+/' "$folder" | grep -vE "#include \"($allowed)[/\"]"; then
        echo "$folder may include only: ${*:2}"
        failed=1
    fi
}

for i in "${!order[@]}"; do
    check "src/${order[i]}" "${order[@]:0:i+1}"
done
if grep -rnE 'keel_(submit|record)[a-z_]*\(' src/ops src/nn; then
    echo "an op launches its kernels and writes the tape through keel_apply"
    failed=1
fi
check include none
check examples none
check src/app base os formats features app
check src/mpi base os mpi
check src/data base os tensor formats features data
check cli base os tensor/object.h formats features text app data recipes inspect devices watch report manual
check bench base os app data
for folder in src/*; do
    [[ " ${order[*]} app data mpi " == *" ${folder#src/} "* ]] || { echo "$folder has no place" && failed=1; }
done
exit $failed

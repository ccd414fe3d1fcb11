#!/usr/bin/env bash
# Each recipe is a program that a user could have written. With none of keel's sources at hand, it
# builds against the installed headers and shared libraries, and trains to the command's bits.
set -euo pipefail
source=$1
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
cmake --install "$2" --prefix "$outside/installed" >/dev/null
PKG_CONFIG_PATH=$(dirname "$(find "$outside/installed" -name keel.pc)")
export PKG_CONFIG_PATH
read -ra compile <<<"-std=c11 -D_GNU_SOURCE -ffp-contract=off -Wall -Werror -I. $(pkg-config --cflags keel-data keel-app jansson)"
read -ra link <<<"$(pkg-config --libs keel-data keel-app jansson) -lm -Wl,-rpath,$(pkg-config --variable=libdir keel)"

cp -r "$source"/cli/{recipes,*.h} .
cc "${compile[@]}" -c recipes/*.c
cat >main.c <<'END'
#include "recipes/recipes.h"

int main(int argc, char **argv) {
    keel_recipe recipe;
    keel_recipe_init(&recipe, sizeof recipe);
    RECIPE(&recipe);
    return keel_app_main(&recipe, argc, argv);
}
END

cp -r "$source/tests/fixtures/runs/1.0/gpt/run" talker
echo "{% for m in messages %}{{ m.content }} {% endfor %}" >talker/chat_template.jinja
printf '{"prompt": "%s", "completion": "%s"}\n' one two two six six one >chats.jsonl
"$source/tests/fixtures/make_encoder" bert bert
"$source/tests/fixtures/make_encoder" vit vit
printf '%s\n' text,label 'a b,x' 'a c,x' 'b d,y' 'd e,y' >texts.csv
mkdir -p pictures/{0,1}
for seed in 0 1 2 3; do
    installed/bin/keel generate "$source/tests/fixtures/runs/1.0/dcgan/run" --seed $seed --out pictures/$((seed % 2))/$seed.png &>/dev/null
done

trained=0
while read -r name; do
    echo "$name"
    cc "${compile[@]}" -DRECIPE="keel_${name}_recipe" main.c ./*.o "${link[@]}" -o "$name"
    flags=(--data "$source/tests/fixtures/runs/1.0/$name"/data* --steps 2 --batch 2 --threads 1)
    [ "$name" != table ] || flags=(--data "$source/tests/fixtures/runs/1.0/mlp/data.csv" --steps 2 --threads 1)
    [ "$name" != chat ] || flags=(--data chats.jsonl --from talker --steps 2 --threads 1)
    [ "$name" != text ] || flags=(--data texts.csv --from bert --steps 2 --threads 1)
    [ "$name" != image ] || flags=(--data pictures --from vit --steps 2 --threads 1)
    "./$name" "${flags[@]}" --out "own-$name" &>log || { cat log && exit 1; }
    installed/bin/keel train "$name" "${flags[@]}" --out "keel-$name" &>/dev/null
    cmp {own,keel}-"$name"/*model.safetensors
    trained=$((trained + 1))
done < <(installed/bin/keel train --help | sed -nE '/^Recipes:/,/^$/s/^  ([a-z]+) .*/\1/p')
[ "$trained" = "$(grep -c '^void keel_[a-z]*_recipe(' recipes/recipes.h)" ]

#!/usr/bin/env bash
# Programs outside the checkout build against keel in each supported way, and train.
set -euo pipefail
source=$1
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
cp "$source/examples/own_model.c" main.c
cmake --install "$2" --prefix "$outside/installed" >/dev/null
installed/bin/keel --version

echo "With pkg-config: shared, static, and from C++."
PKG_CONFIG_PATH=$(dirname "$(find "$outside/installed" -name keel.pc)")
export PKG_CONFIG_PATH
read -ra shared <<<"$(pkg-config --cflags --libs keel) -Wl,-rpath,$(pkg-config --variable=libdir keel)"
read -ra static <<<"$(pkg-config --static --cflags --libs keel)"
cc main.c "${shared[@]}" -lm -o shared
./shared
cc -static main.c "${static[@]}" -o static
./static
cat >main.cpp <<'END'
#include <keel/keel.h>
int main() {
    keel_context *context = keel_context_new(nullptr);
    int64_t rows = 2;
    keel_tensor *ones = keel_ones(context, KEEL_F32, KEEL_SHAPE(rows++, 3));
    double total = keel_item(keel_sum(ones, KEEL_AXES(0, -1), false));
    keel_context_free(context);
    return total != 6 || rows != 3;
}
END
c++ -std=c++11 -Wall -Wpedantic -Werror main.cpp "${shared[@]}" -o cpp
./cpp

echo "A recipe of one's own, shared and static, that is killed and resumed."
cp "$source"/examples/{own_recipe,predict}.c .
read -ra app <<<"$(pkg-config --cflags --libs keel-app) -Wl,-rpath,$(pkg-config --variable=libdir keel)"
read -ra static_app <<<"$(pkg-config --static --cflags --libs keel-app)"
cc own_recipe.c "${app[@]}" -lm -o own_recipe
cc -static own_recipe.c "${static_app[@]}" -o static_recipe
./static_recipe --out whole --epochs 30 &>/dev/null
for moment in 0.01 0.09 0.03 0.07 0.05 0.02 0.08 0.04; do
    (timeout --foreground -s KILL $moment ./own_recipe --out killed --epochs 30 --resume --save-every 5 || true) &>/dev/null
done
./own_recipe --out killed --epochs 30 --resume &>/dev/null
cmp {whole,killed}/checkpoint.safetensors

echo "A program that predicts as the installed command does."
cc predict.c "${shared[@]}" -o predict
printf '%s\n' Sex,Age,Pclass,Fare,SibSp,Parch,Embarked,Survived female,31,1,80.5,1,0,C,1 \
    male,,3,7.75,0,0,Q,0 male,6,2,29,1,1,B,1 >rows.csv
table=${KEEL_DATA:+$KEEL_DATA/tabular/titanic.csv}
installed/bin/keel train mlp --data "${table:-rows.csv}" --target survived --out run --steps 50 &>/dev/null
paste -d, <(./predict run) <(installed/bin/keel predict run --data rows.csv | tail -n +2) |
    awk -F, '$1 == $3 && ($2 - $4) ^ 2 < 1e-15 {same++} END {exit same != 3}'

echo "Programs that read a table and a JPEG through libkeel-data."
cp "$source"/examples/classify_{table,image}.c .
stored=$source/tests/fixtures/runs/1.0
read -ra data <<<"$(pkg-config --cflags --libs keel-data) -Wl,-rpath,$(pkg-config --variable=libdir keel)"
for name in classify_table classify_image; do
    [ "$(wc -l <$name.c)" -lt 60 ]
    cc $name.c "${data[@]}" -o $name
done
./classify_table "$stored/mlp/data.csv" | grep 'class 1'
./classify_image "$stored/cnn/run" "$stored/mlp-pictures/data/b/large.jpg" | grep 'with probability'

build_with_cmake() { # NAME, and the lines that bring in keel
    mkdir "$1"
    cat >"$1/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.21)
project(consumer C)
$2
foreach(kind keel static)
  add_executable(with_\${kind} ../main.c)
  target_link_libraries(with_\${kind} keel::\${kind} m)
endforeach()
foreach(kind app app_static)
  add_executable(with_\${kind} ../own_recipe.c)
  target_link_libraries(with_\${kind} keel::\${kind} m)
endforeach()
foreach(kind data data_static)
  add_executable(with_\${kind} ../classify_table.c)
  target_link_libraries(with_\${kind} keel::\${kind})
endforeach()
END
    cmake -S "$1" -B "$1/build" -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O0 -DCMAKE_PREFIX_PATH="$outside/installed" >/dev/null
    cmake --build "$1/build" >"$1/log" || { cat "$1/log" && exit 1; }
    "$1/build/with_keel"
    "$1/build/with_static"
    "$1/build/with_app" --steps 1 &>/dev/null
    "$1/build/with_app_static" --steps 1 &>/dev/null
    "$1/build/with_data" "$stored/mlp/data.csv"
    "$1/build/with_data_static" "$stored/mlp/data.csv"
}

echo "With find_package."
build_with_cmake found "find_package(keel 1.0 REQUIRED)"

echo "With FetchContent, from a git repository of the working tree."
git init -q -b main repository
cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,include,src} repository
git -C repository add .
git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm keel
build_with_cmake fetched "include(FetchContent)
set(KEEL_BUILD_DATA ON)
FetchContent_Declare(keel GIT_REPOSITORY file://$outside/repository GIT_TAG main)
FetchContent_MakeAvailable(keel)"

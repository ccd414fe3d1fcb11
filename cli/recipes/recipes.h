/* The recipes of `keel train`. */
#ifndef KEEL_CLI_RECIPES_RECIPES_H
#define KEEL_CLI_RECIPES_RECIPES_H

#include "app/run.h"

extern const keel_recipe keel_mlp_recipe;

#endif

/* keel train with no recipe: choosing one from the data, the flags or the run that is resumed. */
#ifndef KEEL_CLI_CHOOSING_H
#define KEEL_CLI_CHOOSING_H

#include <keel/app.h>

/* Takes the arguments that follow "keel train", as main would. Returns the recipe's place for
 * keel_recipe_at, after saying which it is and why; or else -1 and the exit code, after saying what
 * is wrong. */
int keel_choose_recipe(int argc, char **argv, int *status);

/* The own flags of the recipes that it chooses among, each name once, for a shell's completion. */
const keel_flag *keel_flags_of_choices(void);

#endif

/* keel train with no recipe: choosing one from the data, the flags or the run that is resumed. */
#ifndef KEEL_CLI_CHOOSING_H
#define KEEL_CLI_CHOOSING_H

#include <keel/app.h>

/* Takes the arguments that follow "keel train", as main would, but no --help. It fills in the
 * recipe and says why; or else says what is wrong, and returns another exit code than
 * KEEL_EXIT_DONE. */
int keel_choose_recipe(int argc, char **argv, keel_recipe *recipe);

/* The own flags of the recipes that it chooses among, each name once, for a shell's completion. */
const keel_flag *keel_flags_of_choices(void);

#endif

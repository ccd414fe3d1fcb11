/* keel train: picks a recipe. */
#include "base/error.h"
#include "commands.h"
#include "recipes/recipes.h"

#include <stdio.h>
#include <string.h>

#define COMMAND "keel train"

static const keel_recipe *const recipes[] = {&keel_mlp_recipe};

static int print_help(void) {
    puts("Usage: " COMMAND " RECIPE --data PATH [flags]\n\nRecipes:");
    for (int i = 0; i < KEEL_COUNT(recipes); i++)
        printf("  %-10s %.*s\n", recipes[i]->name, (int)strcspn(recipes[i]->summary, "\n"),
               recipes[i]->summary);
    printf("\n'" COMMAND " RECIPE --help' lists a recipe's flags.\n\nExample:\n  %s\n",
           recipes[0]->example);
    return KEEL_EXIT_DONE;
}

int keel_train_command(int count, char **arguments) {
    if (count > 0 && keel_asks_for_help(arguments[0]))
        return print_help();
    if (count == 0 || arguments[0][0] == '-')
        return keel_usage_error(COMMAND, "a recipe must come first, such as %s", recipes[0]->name);
    keel_nearest nearest = {.word = arguments[0]};
    for (int i = 0; i < KEEL_COUNT(recipes); i++) {
        if (strcmp(arguments[0], recipes[i]->name) == 0)
            return keel_run_recipe(recipes[i], count - 1, arguments + 1);
        keel_consider(&nearest, recipes[i]->name);
    }
    return keel_usage_error(COMMAND, "there is no recipe \"%s\". Did you mean %s?", arguments[0],
                            nearest.best);
}

/* keel train: picks a recipe. */
#include "app/flags.h"
#include "commands.h"
#include "recipes/recipes.h"

#include <stdio.h>
#include <string.h>

#define COMMAND "keel train"

static void (*const recipes[])(keel_recipe *recipe) = {
    keel_mlp_recipe,   keel_cnn_recipe,   keel_lstm_recipe, keel_tagger_recipe,
    keel_memnn_recipe, keel_dcgan_recipe, keel_gpt_recipe};

bool keel_recipe_at(int index, keel_recipe *recipe) {
    if (index >= KEEL_COUNT(recipes))
        return false;
    keel_recipe_init(recipe, sizeof *recipe);
    recipe->recheck = false;
    recipes[index](recipe);
    return true;
}

keel_command keel_train_syntax(void *fields) {
    keel_recipe first;
    keel_recipe_at(0, &first);
    return (keel_command){
        COMMAND,
        "RECIPE --data PATH [flags]",
        "Trains a model, and keeps it in a run's folder. Every recipe takes these flags.",
        first.example,
        {keel_recipe_syntax(&first, fields).tables[0]}};
}

static int print_help(void) {
    keel_command command = keel_train_syntax(NULL);
    printf("Usage: %s %s\n\nRecipes:\n", command.name, command.usage);
    keel_recipe recipe;
    for (int i = 0; keel_recipe_at(i, &recipe); i++)
        printf("  %-10s %.*s\n", recipe.name, (int)strcspn(recipe.summary, "\n"), recipe.summary);
    printf("\n'" COMMAND " RECIPE --help' lists a recipe's flags.\n\nExample:\n  %s\n",
           command.example);
    return KEEL_EXIT_DONE;
}

int keel_train_command(int count, char **arguments) {
    if (count > 0 && keel_asks_for_help(arguments[0]))
        return print_help();
    if (count == 0 || arguments[0][0] == '-')
        return keel_usage_error(COMMAND, "a recipe must come first, such as mlp");
    keel_nearest nearest = {.word = arguments[0]};
    keel_recipe recipe;
    for (int i = 0; keel_recipe_at(i, &recipe); i++) {
        char command[64];
        snprintf(command, sizeof command, COMMAND " %s", recipe.name);
        recipe.command = command;
        if (strcmp(arguments[0], recipe.name) == 0)
            return keel_app_main(&recipe, count, arguments);
        keel_consider(&nearest, recipe.name);
    }
    return keel_usage_error(COMMAND, "there is no recipe \"%s\". Did you mean %s?", arguments[0],
                            nearest.best);
}

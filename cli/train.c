/* keel train: picks a recipe. */
#include "choosing.h"
#include "commands.h"
#include "recipes/recipes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND "keel train"

static void (*const recipes[])(keel_recipe *recipe) = {
    keel_table_recipe, keel_text_recipe,  keel_image_recipe, keel_chat_recipe,
    keel_mlp_recipe,   keel_cnn_recipe,   keel_lstm_recipe,  keel_tagger_recipe,
    keel_memnn_recipe, keel_dcgan_recipe, keel_gpt_recipe};

bool keel_recipe_at(int index, keel_recipe *recipe) {
    if (index >= COUNT(recipes))
        return false;
    keel_recipe_init(recipe, sizeof *recipe);
    recipe->recheck = false;
    recipes[index](recipe);
    return true;
}

void keel_train_command(keel_command *command) {
    command->name = COMMAND;
    command->usage = "[RECIPE] --data PATH [flags]";
    command->summary =
        "Trains a model, and keeps it in a run's folder. With no recipe, keel chooses table, "
        "text,\n"
        "image or chat from the data and the flags, and says why. Every recipe takes these flags.";
    command->example = COMMAND " --data penguins.csv --target species --out runs/penguins";
    command->flags = keel_shared_flags();
}

static int print_help(const keel_command *command) {
    printf("Usage: %s %s\n\nRecipes:\n", command->name, command->usage);
    keel_recipe recipe;
    for (int i = 0; keel_recipe_at(i, &recipe); i++)
        printf("  %-10s %.*s\n", recipe.name, (int)strcspn(recipe.summary, "\n"), recipe.summary);
    printf("\nWith no recipe, keel chooses table, text, image or chat from the data and the flags, "
           "and\n"
           "says why. With --resume, it takes the run's recipe.\n"
           "'" COMMAND " RECIPE --help' lists a recipe's flags.\n\nExample:\n  %s\n",
           command->example);
    return KEEL_EXIT_DONE;
}

static int run_recipe(keel_recipe recipe, int argc, char **argv) {
    char name[64];
    snprintf(name, sizeof name, COMMAND " %s", recipe.name);
    recipe.command = name;
    return keel_app_main(&recipe, argc, argv);
}

static int run_typed_recipe(int argc, char **argv) {
    const char *closest = NULL;
    keel_recipe recipe;
    for (int i = 0; keel_recipe_at(i, &recipe); i++) {
        if (strcmp(argv[0], recipe.name) == 0)
            return run_recipe(recipe, argc, argv);
        closest = keel_closer_word(argv[0], closest, recipe.name);
    }
    if (strpbrk(argv[0], "./"))
        return keel_usage_error(
            COMMAND, "\"%s\" is no recipe. If it is the data, put --data before it.", argv[0]);
    return keel_usage_error(COMMAND, "there is no recipe \"%s\". Did you mean %s?", argv[0],
                            closest);
}

static int run_chosen_recipe(const keel_command *command, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (keel_asks_for_help(argv[i]))
            return print_help(command);
    keel_recipe recipe;
    int status = keel_choose_recipe(argc, argv, &recipe);
    return status == KEEL_EXIT_DONE ? run_recipe(recipe, argc, argv) : status;
}

/* "--resume RUN" is short for "--resume --out RUN". Returns the count of `words`. */
static int spell_out(int argc, char **argv, char **words) {
    bool has_out = false;
    for (int i = 0; i < argc; i++)
        has_out |= strcmp(argv[i], "--out") == 0 || strncmp(argv[i], "--out=", 6) == 0;
    int count = 0;
    for (int i = 0; i < argc; i++) {
        if (!has_out && i > 0 && strcmp(argv[i - 1], "--resume") == 0 && *argv[i] != '-') {
            words[count++] = "--out";
            has_out = true;
        }
        words[count++] = argv[i];
    }
    return count;
}

int keel_train_main(const keel_command *command, int argc, char **argv) {
    char **words = calloc((size_t)argc + 2, sizeof *words);
    if (!words)
        return keel_end_command(COMMAND, NULL);
    int count = spell_out(argc, argv, words),
        status = count > 1 && *words[1] != '-' ? run_typed_recipe(count - 1, words + 1)
                                               : run_chosen_recipe(command, count, words);
    free(words);
    return status;
}

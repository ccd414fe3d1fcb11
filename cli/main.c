/* The keel command: picks a subcommand. */
#include "commands.h"

#include <stdio.h>
#include <string.h>

const keel_subcommand keel_subcommands[] = {
    {"train", "train a model on a table, texts, pictures, conversations or other data",
     keel_train_command, keel_train_main},
    {"predict", "print a model's predictions for new data", keel_predict_command,
     keel_command_main},
    {"evaluate", "show how good a model is on data with targets", keel_evaluate_command,
     keel_command_main},
    {"embed", "turn texts or pictures into vectors", keel_embed_command, keel_command_main},
    {"generate", "write text or draw images with a model", keel_generate_command,
     keel_command_main},
    {"tokenize", "print a text's ids", keel_tokenize_command, keel_command_main},
    {"export", "write a model for llama.cpp, transformers or PEFT", keel_export_command,
     keel_command_main},
    {"inspect", "show the tensors in a file or a run", keel_inspect_command, keel_command_main},
    {"devices", "list the processors and accelerators, and who is using them", keel_devices_command,
     keel_command_main},
    {"watch", "run a command, sample what it uses, and say when it ends", keel_watch_command,
     keel_watch_main},
    {"report", "sum up and compare profiles, logs and timings", keel_report_command,
     keel_command_main},
    {"manual", "print the man page", keel_manual_command, keel_command_main},
    {"completion", "print the script with which a shell completes these commands",
     keel_completion_command, keel_command_main},
    {0},
};

static int print_help(FILE *stream, int status) {
    fputs("Usage: keel COMMAND [flags]\n\nCommands:\n", stream);
    for (const keel_subcommand *command = keel_subcommands; command->name; command++)
        fprintf(stream, "  %-11s %s\n", command->name, command->summary);
    fputs(
        "\n'keel COMMAND --help' lists a command's flags, and 'keel --version' names the version.\n"
        "\nExample:\n  keel train --data penguins.csv --target species --out runs/penguins\n",
        stream);
    return status;
}

static int print_version(void) {
    keel_context *context = keel_context_new(NULL);
    if (keel_ok(context))
        printf("keel %s (%s)\n", keel_version(), keel_context_isa(context));
    return keel_end_command("keel", context);
}

static int run(int count, char **arguments) {
    if (count < 1)
        return print_help(stderr, KEEL_EXIT_USAGE);
    if (keel_asks_for_help(arguments[0]) || strcmp(arguments[0], "help") == 0)
        return print_help(stdout, KEEL_EXIT_DONE);
    if (strcmp(arguments[0], "--version") == 0)
        return print_version();
    const char *typed = arguments[0], *closest = NULL;
    for (const keel_subcommand *subcommand = keel_subcommands; subcommand->name; subcommand++) {
        if (strcmp(typed, subcommand->name) == 0) {
            keel_command command = keel_command_of(subcommand);
            return subcommand->main(&command, count, arguments);
        }
        closest = keel_closer_word(typed, closest, subcommand->name);
    }
    closest = keel_closer_word(typed, keel_closer_word(typed, closest, "--version"), "--help");
    return keel_usage_error("keel", "there is no command \"%s\". Did you mean %s?", typed, closest);
}

int main(int argc, char **argv) {
    return keel_finish_output("keel", run(argc - 1, argv + 1));
}

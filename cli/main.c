/* The keel command: picks a subcommand. */
#include "app/flags.h"
#include "app/secrets.h"
#include "commands.h"

#include <keel/keel.h>

#include <stdio.h>
#include <string.h>

const keel_subcommand keel_subcommands[] = {
    {"train", "train a model from a recipe", keel_train_command, keel_train_syntax},
    {"predict", "print a run's predictions for new data", keel_predict_command,
     keel_predict_syntax},
    {"generate", "write text or draw pictures with a model", keel_generate_command,
     keel_generate_syntax},
    {"tokenize", "print a text's ids", keel_tokenize_command, keel_tokenize_syntax},
    {"inspect", "show the tensors in a file or a run", keel_inspect_command, keel_inspect_syntax},
    {"devices", "list the processors and accelerators, and who is using them", keel_devices_command,
     keel_devices_syntax},
    {"watch", "run a command, sample what it uses, and say when it ends", keel_watch_command,
     keel_watch_syntax},
    {"report", "sum up and compare profiles, logs and timings", keel_report_command,
     keel_report_syntax},
    {"manual", "print the man page", keel_manual_command, keel_manual_syntax},
    {"completion", "print the script with which a shell completes these commands",
     keel_completion_command, keel_completion_syntax},
    {0},
};

static int print_help(FILE *stream, int status) {
    fputs("Usage: keel COMMAND [flags]\n\nCommands:\n", stream);
    for (const keel_subcommand *command = keel_subcommands; command->name; command++)
        fprintf(stream, "  %-11s %s\n", command->name, command->summary);
    fputs(
        "\n'keel COMMAND --help' lists a command's flags, and 'keel --version' names the version.\n"
        "\nExample:\n  keel train mlp --data /usr/share/datasets/fashion-mnist --epochs 1\n",
        stream);
    return status;
}

int keel_end_command(keel_context *context) {
    bool ok = keel_ok(context);
    if (!ok)
        fprintf(stderr, "keel: %s\n", keel_without_secrets(keel_error_message(context)).text);
    keel_context_free(context);
    return ok ? KEEL_EXIT_DONE : KEEL_EXIT_FAILED;
}

static int print_version(void) {
    keel_context *context = keel_context_new(NULL);
    if (keel_ok(context))
        printf("keel %s (%s)\n", keel_version(), keel_context_isa(context));
    return keel_end_command(context);
}

static int run(int count, char **arguments) {
    if (count < 1)
        return print_help(stderr, KEEL_EXIT_USAGE);
    if (keel_asks_for_help(arguments[0]) || strcmp(arguments[0], "help") == 0)
        return print_help(stdout, KEEL_EXIT_DONE);
    if (strcmp(arguments[0], "--version") == 0)
        return print_version();
    keel_nearest nearest = {.word = arguments[0]};
    for (const keel_subcommand *command = keel_subcommands; command->name; command++) {
        if (strcmp(arguments[0], command->name) == 0)
            return command->run(count - 1, arguments + 1);
        keel_consider(&nearest, command->name);
    }
    keel_consider(&nearest, "--version");
    keel_consider(&nearest, "--help");
    return keel_usage_error("keel", "there is no command \"%s\". Did you mean %s?", arguments[0],
                            nearest.best);
}

int main(int argc, char **argv) {
    return keel_finish_output("keel", run(argc - 1, argv + 1));
}

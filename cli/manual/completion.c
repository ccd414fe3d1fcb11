/* keel completion: a shell's script. */
#include "commands.h"
#include "manual/shells.h"

#include <string.h>

#define COMMAND "keel completion"
#define SHELLS "bash|zsh|fish"

static const struct {
    const char *name;
    void (*print)(void);
} shells[] = {{"bash", keel_print_bash_completion},
              {"zsh", keel_print_zsh_completion},
              {"fish", keel_print_fish_completion}};

static int run(const keel_arguments *arguments) {
    const char *shell = arguments->operands[0], *closest = NULL;
    if (!shell)
        return keel_usage_error(COMMAND, "a shell is needed: " SHELLS);
    for (int i = 0; i < COUNT(shells); i++) {
        if (strcmp(shell, shells[i].name) == 0) {
            shells[i].print();
            return KEEL_EXIT_DONE;
        }
        closest = keel_closer_word(shell, closest, shells[i].name);
    }
    return keel_usage_error(COMMAND, "there is no script for \"%s\". Did you mean %s?", shell,
                            closest);
}

void keel_completion_command(keel_command *command) {
    command->name = COMMAND;
    command->usage = SHELLS;
    command->summary =
        "Prints the script with which that shell completes keel's commands, flags and values.\n"
        "An installed keel has these in place already.";
    command->example = "source <(" COMMAND " bash)";
    command->max_operands = 1;
    command->run = run;
}

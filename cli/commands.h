/* The subcommands of keel. */
#ifndef KEEL_CLI_COMMANDS_H
#define KEEL_CLI_COMMANDS_H

#include <keel/app.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Each fills in a command that has been through its init function, and gives its `user` the
 * defaults afresh. */
void keel_train_command(keel_command *command);
void keel_predict_command(keel_command *command);
void keel_evaluate_command(keel_command *command);
void keel_embed_command(keel_command *command);
void keel_generate_command(keel_command *command);
void keel_tokenize_command(keel_command *command);
void keel_export_command(keel_command *command);
void keel_inspect_command(keel_command *command);
void keel_devices_command(keel_command *command);
void keel_watch_command(keel_command *command);
void keel_report_command(keel_command *command);
void keel_manual_command(keel_command *command);
void keel_completion_command(keel_command *command);

/* As keel_command_main, for the two whose arguments are partly another's: a recipe's, or those of
 * the program to watch. */
int keel_train_main(const keel_command *command, int argc, char **argv);
int keel_watch_main(const keel_command *command, int argc, char **argv);

typedef struct keel_subcommand {
    const char *name, *summary;
    void (*define)(keel_command *command);
    int (*main)(const keel_command *command, int argc, char **argv);
} keel_subcommand;

/* It ends with one that has no name. */
extern const keel_subcommand keel_subcommands[];

static inline keel_command keel_command_of(const keel_subcommand *subcommand) {
    keel_command command;
    keel_command_init(&command, sizeof command);
    subcommand->define(&command);
    return command;
}

/* The recipes of keel train, counted from 0. False past the last. */
bool keel_recipe_at(int index, keel_recipe *recipe);

#endif

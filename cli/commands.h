/* The commands. Each takes the arguments that follow its name, and returns the exit code. */
#ifndef KEEL_CLI_COMMANDS_H
#define KEEL_CLI_COMMANDS_H

int keel_train_command(int count, char **arguments);

#endif

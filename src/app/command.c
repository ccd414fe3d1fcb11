/* keel_command_main, from the flags to the exit code. */
#include "app/flags.h"
#include "app/secrets.h"
#include "base/nearest.h"
#include "base/number.h"
#include "base/options.h"
#include "os/path.h"

#include <keel/context.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NAMELESS "keel"

static const keel_command default_command = {.usage = "[flags]"};

void keel_command_init(keel_command *command, size_t size) {
    keel_options_init(command, size, &default_command, sizeof default_command);
}

int keel_usage_error(const char *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    keel_message message;
    keel_format_list(message.text, sizeof message.text, format ? format : "wrong usage", arguments);
    va_end(arguments);
    command = command ? command : NAMELESS;
    fprintf(stderr, "%s: %s\nSee '%s --help'.\n", command, keel_without_secrets(message.text).text,
            command);
    return KEEL_EXIT_USAGE;
}

int keel_print_failure(const char *command, const char *message) {
    command = command ? command : NAMELESS;
    fprintf(stderr, "%.*s: %s\n", (int)strcspn(command, " "), command,
            keel_without_secrets(message).text);
    return KEEL_EXIT_FAILED;
}

int keel_end_command(const char *command, keel_context *context) {
    int status = keel_ok(context) ? KEEL_EXIT_DONE
                                  : keel_print_failure(command, keel_error_message(context));
    keel_context_free(context);
    return status;
}

int keel_finish_output(const char *command, int status) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    keel_message message;
    keel_format(message.text, sizeof message.text, "cannot write to standard output: %s",
                strerror(errno));
    clearerr(stdout);
    return keel_print_failure(command, message.text);
}

bool keel_has_flag(const keel_arguments *arguments, const char *flag) {
    return arguments && flag && json_object_get(((const keel_parser *)arguments)->given, flag);
}

const char *keel_closer_word(const char *typed, const char *best, const char *candidate) {
    keel_nearest nearest = {.word = typed ? typed : ""};
    if (best)
        keel_consider(&nearest, best);
    if (candidate)
        keel_consider(&nearest, candidate);
    return nearest.best;
}

/* One block holds the operands, and then the values of each flag that takes a list of texts. */
static const char **allocate_lists(const keel_command *command, size_t length) {
    const keel_flag *flags = command->user ? command->flags : NULL;
    size_t lists = 1;
    for (const keel_flag *flag = flags; flag && flag->name; flag++)
        lists += flag->kind == KEEL_FLAG_TEXTS;
    const char **block = calloc(lists * length, sizeof *block);
    for (const keel_flag *flag = flags; block && flag && flag->name; flag++)
        if (flag->kind == KEEL_FLAG_TEXTS)
            *(keel_text_list *)((char *)command->user + flag->offset) =
                (keel_text_list){.values = block + --lists * length};
    return block;
}

static int parse_and_run(keel_parser *parser, int count, char **arguments) {
    parser->operands = allocate_lists(&parser->command, (size_t)count + 1);
    parser->arguments =
        (keel_arguments){.user = parser->command.user, .operands = parser->operands};
    parser->given = json_object();
    int status;
    if (!parser->operands || !parser->given)
        status = keel_print_failure(parser->command.name, "out of memory");
    else if (keel_parse_flags(parser, count, arguments, &status))
        status = parser->command.run(&parser->arguments);
    json_decref(parser->given);
    free(parser->operands);
    return status;
}

int keel_command_main(const keel_command *command, int argc, char **argv) {
    keel_parser parser = {.command = default_command};
    keel_command *own = &parser.command;
    keel_error error = {0};
    bool has_program = argc > 0 && argv;
    keel_options_read(&error, "keel_command", own, sizeof *own, command);
    if (!own->name)
        own->name = has_program ? keel_name_of(argv[0]) : NAMELESS;
    if (!own->run || !own->usage || (own->flags && !own->user))
        keel_error_set(&error, KEEL_ERROR_ARGUMENT,
                       "a command needs a run function, a usage, and a `user` for any flags");
    if (error.code != KEEL_OK || !keel_check_flags(&error, own->flags, KEEL_FLAG_TEXTS))
        return keel_print_failure(own->name, error.message);
    return keel_finish_output(own->name, has_program ? parse_and_run(&parser, argc - 1, argv + 1)
                                                     : parse_and_run(&parser, 0, NULL));
}

/* keel manual: the man page, in roff. */
#include "commands.h"
#include "manual/topics.h"

#include <stdio.h>

#define COMMAND "keel manual"

static const char opening[] = ".nh\n"
                              ".ad l\n"
                              ".SH NAME\n"
                              "keel \\- train and use neural networks, and see into their runs\n"
                              ".SH SYNOPSIS\n"
                              ".B keel\n"
                              ".I COMMAND\n"
                              "[flags]\n"
                              ".br\n"
                              ".B keel \\-\\-help\n"
                              ".br\n"
                              ".B keel \\-\\-version\n"
                              ".SH DESCRIPTION\n";

static const char description[] =
    "Results go to standard output, and all else to standard error. With --json, standard output\n"
    "is one JSON value. Every command has --help. --flag value and --flag=value both work.\n"
    "Any text input may be gzipped.";

typedef struct term {
    const char *name, *meaning;
} term;

static const term exit_codes[] = {
    {"0", "done"},
    {"1", "failed"},
    {"2", "wrong usage"},
    {"3", "training diverged"},
    {"129, 130, 143", "stopped by SIGHUP, SIGINT or SIGTERM, after saving"},
    {0}};

static const term variables[] = {
    {"NO_COLOR", "print no colours"},
    {"KEEL_ISA", "the instruction set: scalar, avx2, avx512, avx512bf16 or neon"},
    {"KEEL_KERNEL_CACHE", "the folder of compiled GPU kernels; default ~/.cache/keel/kernels"},
    {"KEEL_MPI_LIBRARY", "the path of libkeel-mpi, if it is not where keel was installed"},
    {"HF_HOME, HF_HUB_CACHE", "where models from the hub are kept"},
    {"HF_TOKEN", "for private and gated models"},
    {"HF_HUB_OFFLINE", "if 1, use only the models that are kept"},
    {0}};

/* roff would turn hyphens, quotes and tildes into marks that a shell does not take, and would read
 * a line that starts with a dot as a request. */
static void print_escaped(const char *text) {
    static const char *const escapes[256] = {
        ['-'] = "\\-",   ['\\'] = "\\e",  ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha"};
    for (const char *next = text; *next; next++) {
        if (*next == '.' && (next == text || next[-1] == '\n'))
            fputs("\\&", stdout);
        if (escapes[(unsigned char)*next])
            fputs(escapes[(unsigned char)*next], stdout);
        else
            putchar(*next);
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

static void print_term(const char *name, const char *value, const char *meaning) {
    print_between(".TP\n\\fB", name, "\\fR");
    if (value)
        print_between(" \\fI", value, "\\fR");
    print_between("\n", meaning, "\n");
}

static void print_terms(const char *heading, const term *terms) {
    printf(".SH %s\n", heading);
    for (; terms->name; terms++)
        print_term(terms->name, NULL, terms->meaning);
}

static void print_topic(const keel_topic *topic) {
    printf(".SS keel %s%s%s", topic->parent ? topic->parent : "", topic->parent ? " " : "",
           topic->word);
    print_between(*topic->command.usage ? " " : "", topic->command.usage, "\n");
    print_between("", topic->command.summary, "\n");
    for (const keel_flag *flag = topic->command.flags; flag && flag->name; flag++)
        print_term(flag->name, flag->value, flag->help);
    print_between(".PP\nExample:\n.RS\n", topic->command.example, "\n.RE\n");
}

static int print_page(const keel_arguments *arguments) {
    printf(".TH KEEL 1 \"\" \"keel %s\" \"User Commands\"\n%s", keel_version(), opening);
    print_between("", description, "\n");
    for (const keel_subcommand *command = keel_subcommands; command->name; command++)
        print_term(command->name, NULL, command->summary);
    puts(".SH COMMANDS");
    keel_topic topic;
    for (int i = 0; keel_topic_at(i, &topic); i++)
        print_topic(&topic);
    print_terms("EXIT STATUS", exit_codes);
    print_terms("ENVIRONMENT", variables);
    puts(".SH SEE ALSO\n"
         "The whole manual is installed in\n"
         ".IR share/doc/keel ,\n"
         "under keel's prefix.");
    return KEEL_EXIT_DONE;
}

void keel_manual_command(keel_command *command) {
    command->name = COMMAND;
    command->usage = "";
    command->summary = "Prints the man page, in roff. An installed keel has it as keel(1).";
    command->example = COMMAND " | man -l -";
    command->run = print_page;
}

#include "app/flags.h"

#include "app/secrets.h"
#include "app/stored_text.h"
#include "base/integer.h"
#include "base/nearest.h"
#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_WORD = 64
};

bool keel_asks_for_help(const char *argument) {
    return argument && (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0);
}

const keel_flag *keel_flag_named(const keel_flag *flags, const char *name) {
    for (; flags && flags->name; flags++)
        if (strcmp(flags->name, name) == 0)
            return flags;
    return NULL;
}

static const char *find_flaw(const keel_flag *flag, keel_flag_kind last_kind) {
    if (keel_asks_for_help(flag->name))
        return "always asks for help; give it another name";
    if (flag->kind < KEEL_FLAG_SWITCH || flag->kind > KEEL_FLAG_TEXTS)
        return "has a kind that this keel does not know";
    if (flag->kind > last_kind)
        return "has a kind that a run cannot store";
    return flag->kind == KEEL_FLAG_CHOICE && !flag->value ? "is a choice with no words in `value`"
                                                          : NULL;
}

bool keel_check_flags(keel_error *error, const keel_flag *flags, keel_flag_kind last_kind) {
    for (const keel_flag *flag = flags; flag && flag->name; flag++) {
        const char *flaw = find_flaw(flag, last_kind);
        if (flaw)
            return keel_error_set(error, KEEL_ERROR_ARGUMENT, "the flag %s %s", flag->name, flaw);
    }
    return true;
}

static const char *placeholder_of(const keel_flag *flag) {
    return flag->value ? flag->value : "";
}

static void print_flags(const keel_flag *flags, const keel_flag *overriding) {
    for (const keel_flag *flag = flags; flag && flag->name; flag++) {
        if (keel_flag_named(overriding, flag->name))
            continue;
        int width = printf("  %s %s", flag->name, placeholder_of(flag));
        printf("%*s%s\n", (int)keel_larger(26 - width, 2), "", flag->help ? flag->help : "");
    }
}

static void print_help(const keel_parser *parser) {
    const keel_command *command = &parser->command;
    printf("Usage: %s%s%s\n\n", command->name, *command->usage ? " " : "", command->usage);
    if (command->summary)
        printf("%s\n\n", command->summary);
    if (parser->shared.flags || command->flags) {
        puts("Flags:");
        print_flags(parser->shared.flags, command->flags);
        print_flags(command->flags, NULL);
        putchar('\n');
    }
    if (command->example)
        printf("Example:\n  %s\n", command->example);
}

static bool read_counts(const char *text, keel_number_list *list) {
    for (list->count = 0; list->count < KEEL_MAX_LIST; text++) {
        char number[32];
        size_t length = strcspn(text, ",");
        int64_t *value = &list->values[list->count++];
        if (snprintf(number, sizeof number, "%.*s", (int)length, text) >= (int)sizeof number ||
            !keel_parse_integer(number, value) || *value < 1)
            return false;
        text += length;
        if (!*text)
            return true;
    }
    return false;
}

static bool read_choice(const char *text, const char *choices, int64_t *choice) {
    for (*choice = 0;; ++*choice) {
        size_t length = strcspn(choices, "|");
        if (strlen(text) == length && strncmp(text, choices, length) == 0)
            return true;
        if (!choices[length])
            return false;
        choices += length + 1;
    }
}

/* Returns NULL, or what the value should have been. */
static const char *read_value(const keel_flag *flag, const char *text, void *field) {
    if (!text && flag->kind != KEEL_FLAG_SWITCH)
        return "a value";
    switch ((keel_flag_kind)flag->kind) {
    case KEEL_FLAG_SWITCH:
        *(bool *)field = true;
        return text ? "no value" : NULL;
    case KEEL_FLAG_TEXT:
    case KEEL_FLAG_PATH:
    case KEEL_FLAG_FREE_TEXT:
        *(const char **)field = text;
        return *text || flag->kind == KEEL_FLAG_FREE_TEXT ? NULL : "a value";
    case KEEL_FLAG_COUNT:
        return keel_parse_integer(text, field) && *(int64_t *)field >= 1
                   ? NULL
                   : "a whole number, 1 or more";
    case KEEL_FLAG_WHOLE:
        return keel_parse_integer(text, field) && *(int64_t *)field >= 0
                   ? NULL
                   : "a whole number, 0 or more";
    case KEEL_FLAG_RATE:
        return keel_parse_real(text, field) && isfinite(*(double *)field) && *(double *)field >= 0
                   ? NULL
                   : "a number such as 0.001";
    case KEEL_FLAG_COUNTS:
        return read_counts(text, field)
                   ? NULL
                   : "up to 64 whole numbers, each 1 or more, with commas between";
    case KEEL_FLAG_CHOICE:
        return read_choice(text, flag->value, field) ? NULL : flag->value;
    case KEEL_FLAG_TEXTS: {
        keel_text_list *list = field;
        list->values[list->count++] = text;
        return NULL;
    }
    }
    return NULL;
}

static const keel_flag *find_flag(const keel_parser *parser, keel_nearest *nearest, void **field) {
    const keel_flag_table tables[] = {
        {.flags = parser->command.flags, .fields = parser->command.user}, parser->shared};
    for (int i = 0; i < KEEL_COUNT(tables); i++) {
        for (const keel_flag *flag = tables[i].flags; flag && flag->name; flag++) {
            *field = (char *)tables[i].fields + flag->offset;
            if (strcmp(flag->name, nearest->word) == 0)
                return flag;
            keel_consider(nearest, flag->name);
        }
    }
    keel_consider(nearest, "--help");
    return NULL;
}

static void note_given(const keel_parser *parser, const keel_flag *flag, const char *text) {
    if (parser->given)
        json_object_set_new(parser->given, flag->name,
                            text ? keel_store_text(flag, text) : json_true());
}

bool keel_set_flag(const keel_parser *parser, const char *name, const char *text) {
    void *field;
    const keel_flag *flag = find_flag(parser, &(keel_nearest){.word = name}, &field);
    if (!flag || read_value(flag, text, field))
        return false;
    note_given(parser, flag, text);
    return true;
}

static bool looks_like_flag(const char *argument) {
    return strncmp(argument, "--", 2) == 0 && (unsigned)((argument[2] | 0x20) - 'a') < 26;
}

/* Free text may be anything but one of the command's flags. */
static bool can_be_value(const keel_parser *parser, const keel_flag *flag, const char *argument) {
    if (!looks_like_flag(argument))
        return true;
    char name[LONGEST_WORD];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    void *field;
    return (flag->kind == KEEL_FLAG_FREE_TEXT || flag->kind == KEEL_FLAG_TEXTS) &&
           !find_flag(parser, &(keel_nearest){.word = name}, &field);
}

static const char *quotable(const keel_parser *parser, const char *argument) {
    return parser->command.takes_secrets ? keel_unless_secret(argument) : argument;
}

static bool takes_operand(const keel_parser *parser) {
    return parser->arguments.operand_count < parser->command.max_operands;
}

static bool add_operand(keel_parser *parser, const char *argument) {
    if (!takes_operand(parser)) {
        keel_usage_error(parser->command.name, "\"%s\" follows no flag",
                         quotable(parser, argument));
        return false;
    }
    parser->operands[parser->arguments.operand_count++] = argument;
    return true;
}

/* Reads one flag, and returns how many arguments it took, or 0 after a mistake. */
static int read_flag(const keel_parser *parser, int count, char **arguments) {
    const keel_command *command = &parser->command;
    char name[LONGEST_WORD];
    size_t length = strcspn(arguments[0], "=");
    snprintf(name, sizeof name, "%.*s", (int)length, arguments[0]);
    void *field;
    keel_nearest nearest = {.word = name};
    const keel_flag *flag = find_flag(parser, &nearest, &field);
    if (!flag) {
        keel_usage_error(command->name, "there is no flag %s. Did you mean %s?",
                         quotable(parser, name), nearest.best);
        return 0;
    }
    const char *text = arguments[0][length] ? arguments[0] + length + 1 : NULL;
    bool takes_next = !text && flag->kind != KEEL_FLAG_SWITCH;
    if (takes_next && count < 2) {
        keel_usage_error(command->name, "%s needs a value: %s %s", name, name,
                         placeholder_of(flag));
        return 0;
    }
    if (takes_next && !can_be_value(parser, flag, arguments[1])) {
        const char *next = quotable(parser, arguments[1]);
        keel_usage_error(command->name, "%s needs a value: %s %s. If %s is the value, write %s=%s",
                         name, name, placeholder_of(flag), next, name, next);
        return 0;
    }
    text = takes_next ? arguments[1] : text;
    const char *expected = read_value(flag, text, field);
    if (expected)
        keel_usage_error(command->name, "%s takes %s, not \"%s\"", name, expected,
                         quotable(parser, text));
    else
        note_given(parser, flag, text);
    int taken = 1 + takes_next;
    while (flag->kind == KEEL_FLAG_TEXTS && !takes_operand(parser) && taken < count &&
           !looks_like_flag(arguments[taken]))
        read_value(flag, arguments[taken++], field);
    return expected ? 0 : taken;
}

bool keel_parse_flags(keel_parser *parser, int count, char **arguments, int *status) {
    for (int i = 0; i < count; i++) {
        if (keel_asks_for_help(arguments[i])) {
            print_help(parser);
            *status = KEEL_EXIT_DONE;
            return false;
        }
    }
    *status = KEEL_EXIT_USAGE;
    bool takes_many = parser->command.max_operands > 1, flags_have_ended = false;
    for (int i = 0, taken = 0; i < count; i += taken) {
        const char *argument = arguments[i];
        if (flags_have_ended || *argument != '-' || (takes_many && !argument[1]))
            taken = add_operand(parser, argument);
        else if (takes_many && strcmp(argument, "--") == 0)
            taken = flags_have_ended = true;
        else
            taken = read_flag(parser, count - i, arguments + i);
        if (taken == 0)
            return false;
    }
    return true;
}

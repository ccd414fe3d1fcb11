#include "app/flags.h"

#include "app/secrets.h"
#include "app/stored_text.h"
#include "base/integer.h"
#include "base/number.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_WORD = 64,
    LONGEST_PLAIN_WORD = 20,
    TOO_SHORT_FOR_SECRETS = 5
};

int keel_usage_error(const char *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    keel_message message;
    keel_format_list(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\nSee '%s --help'.\n", command, keel_without_secrets(message.text).text,
            command);
    return KEEL_EXIT_USAGE;
}

int keel_finish_output(const char *command, int status) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "%s: cannot write to standard output: %s\n", command, strerror(errno));
    return KEEL_EXIT_FAILED;
}

/* Levenshtein's distance, with a swap of neighbours as one edit. */
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, LONGEST_WORD), columns = (int)strnlen(b, LONGEST_WORD);
    int edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int64_t best = i + j;
            if (i > 0 && j > 0)
                best = keel_smaller(keel_smaller(edits[i - 1][j], edits[i][j - 1]) + 1,
                                    edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = keel_smaller(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (int)best;
        }
    }
    return edits[rows][columns];
}

/* Whether `inner` is `outer` with letters left out, as "lr" is of "learning-rate". */
static bool abbreviates(const char *inner, const char *outer) {
    bool same_start = *inner == *outer;
    for (; *inner && *outer; outer++)
        inner += *inner == *outer;
    return same_start && !*inner;
}

void keel_consider(keel_nearest *nearest, const char *candidate) {
    const char *typed = nearest->word + strspn(nearest->word, "-"),
               *meant = candidate + strspn(candidate, "-");
    int distance = edit_distance(typed, meant);
    if (abbreviates(typed, meant) || abbreviates(meant, typed))
        distance = (int)keel_smaller(distance, 2);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

bool keel_asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

const keel_flag *keel_flag_named(const keel_flag *flags, const char *name) {
    for (; flags && flags->name; flags++)
        if (strcmp(flags->name, name) == 0)
            return flags;
    return NULL;
}

static void print_help(const keel_command *command) {
    printf("Usage: %s%s%s\n\n", command->name, *command->usage ? " " : "", command->usage);
    if (command->summary)
        printf("%s\n\n", command->summary);
    if (command->tables[0].flags)
        puts("Flags:");
    for (int table = 0; table < KEEL_COUNT(command->tables); table++) {
        for (const keel_flag *flag = command->tables[table].flags; flag && flag->name; flag++) {
            if (table == 0 && keel_flag_named(command->tables[1].flags, flag->name))
                continue;
            int width = printf("  %s %s", flag->name, flag->value ? flag->value : "");
            printf("%*s%s\n", (int)keel_larger(26 - width, 2), "", flag->help);
        }
    }
    if (command->tables[0].flags)
        putchar('\n');
    if (command->example)
        printf("Example:\n  %s\n", command->example);
    else
        printf("Example:\n  %s%s --out runs/first\n", command->name,
               *command->usage == '-' ? " --data PATH" : "");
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
    if (flag->kind == KEEL_FLAG_TEXTS) {
        keel_text_list *list = field;
        list->values[list->count++] = text;
    }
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
    }
    return NULL;
}

static const keel_flag *find_flag(const keel_command *command, keel_nearest *nearest,
                                  void **field) {
    for (int table = KEEL_COUNT(command->tables) - 1; table >= 0; table--) {
        for (const keel_flag *flag = command->tables[table].flags; flag && flag->name; flag++) {
            *field = (char *)command->tables[table].fields + flag->offset;
            if (strcmp(flag->name, nearest->word) == 0)
                return flag;
            keel_consider(nearest, flag->name);
        }
    }
    keel_consider(nearest, "--help");
    return NULL;
}

static void note_given(const keel_command *command, const keel_flag *flag, const char *text) {
    if (command->given)
        json_object_set_new(command->given, flag->name,
                            text ? keel_store_text(flag, text) : json_true());
}

bool keel_set_flag(const keel_command *command, const char *name, const char *text) {
    void *field;
    const keel_flag *flag = find_flag(command, &(keel_nearest){.word = name}, &field);
    if (!flag || read_value(flag, text, field))
        return false;
    note_given(command, flag, text);
    return true;
}

static bool looks_like_flag(const char *argument) {
    return strncmp(argument, "--", 2) == 0 && (unsigned)((argument[2] | 0x20) - 'a') < 26;
}

/* Free text may be anything but one of the command's flags. */
static bool can_be_value(const keel_command *command, const keel_flag *flag, const char *argument) {
    if (!looks_like_flag(argument))
        return true;
    char name[LONGEST_WORD];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    void *field;
    return (flag->kind == KEEL_FLAG_FREE_TEXT || flag->kind == KEEL_FLAG_TEXTS) &&
           !find_flag(command, &(keel_nearest){.word = name}, &field);
}

const char *keel_quotable(const keel_command *command, const char *argument) {
    size_t length = strlen(argument);
    bool is_plain = !argument[strspn(argument, "abcdefghijklmnopqrstuvwxyz0123456789-.")];
    return !command->takes_secrets ||
                   length <= (is_plain ? LONGEST_PLAIN_WORD : TOO_SHORT_FOR_SECRETS)
               ? argument
               : "...";
}

/* Reads one flag, and returns how many arguments it took, or 0 after a mistake. */
static int read_flag(const keel_command *command, int count, char **arguments) {
    if (command->operands && (arguments[0][0] != '-' || !arguments[0][1])) {
        command->operands->values[command->operands->count++] = arguments[0];
        return 1;
    }
    if (command->operands && strcmp(arguments[0], "--") == 0) {
        for (int i = 1; i < count; i++)
            command->operands->values[command->operands->count++] = arguments[i];
        return count;
    }
    if (arguments[0][0] != '-' && command->operand && !*command->operand) {
        *command->operand = arguments[0];
        return 1;
    }
    if (arguments[0][0] != '-') {
        keel_usage_error(command->name, "\"%s\" follows no flag",
                         keel_quotable(command, arguments[0]));
        return 0;
    }
    char name[LONGEST_WORD];
    size_t length = strcspn(arguments[0], "=");
    snprintf(name, sizeof name, "%.*s", (int)length, arguments[0]);
    void *field;
    keel_nearest nearest = {.word = name};
    const keel_flag *flag = find_flag(command, &nearest, &field);
    if (!flag) {
        keel_usage_error(command->name, "there is no flag %s. Did you mean %s?",
                         keel_quotable(command, name), nearest.best);
        return 0;
    }
    const char *text = arguments[0][length] ? arguments[0] + length + 1 : NULL;
    bool takes_next = !text && flag->kind != KEEL_FLAG_SWITCH;
    if (takes_next && count < 2) {
        keel_usage_error(command->name, "%s needs a value: %s %s", name, name, flag->value);
        return 0;
    }
    if (takes_next && !can_be_value(command, flag, arguments[1])) {
        const char *next = keel_quotable(command, arguments[1]);
        keel_usage_error(command->name, "%s needs a value: %s %s. If %s is the value, write %s=%s",
                         name, name, flag->value, next, name, next);
        return 0;
    }
    text = takes_next ? arguments[1] : text;
    const char *expected = read_value(flag, text, field);
    if (expected)
        keel_usage_error(command->name, "%s takes %s, not \"%s\"", name, expected,
                         keel_quotable(command, text));
    else
        note_given(command, flag, text);
    int taken = 1 + takes_next;
    while (flag->kind == KEEL_FLAG_TEXTS && *command->operand && taken < count &&
           !looks_like_flag(arguments[taken]))
        read_value(flag, arguments[taken++], field);
    return expected ? 0 : taken;
}

bool keel_parse_flags(const keel_command *command, int count, char **arguments, int *status) {
    for (int i = 0; i < count; i++) {
        if (keel_asks_for_help(arguments[i])) {
            print_help(command);
            *status = KEEL_EXIT_DONE;
            return false;
        }
    }
    *status = KEEL_EXIT_USAGE;
    for (int i = 0, taken = 0; i < count; i += taken) {
        taken = read_flag(command, count - i, arguments + i);
        if (taken == 0)
            return false;
    }
    return true;
}

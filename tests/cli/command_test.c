/* <keel/command.h>, as a program with a command of its own meets it. */
#include "support/command.h"

#include <keel/app.h>

#include <fcntl.h>
#include <unistd.h>

typedef struct settings {
    int64_t width;
    keel_text_list stops, tags;
} settings;

static const keel_flag flags[] = {
    {"--width", "N", KEEL_FLAG_COUNT, offsetof(settings, width), "of a layer"},
    {"--stop", "TEXT...", KEEL_FLAG_TEXTS, offsetof(settings, stops), "where to end"},
    {"--tag", NULL, KEEL_FLAG_TEXTS, offsetof(settings, tags), NULL},
    {0}};

static int print_arguments(const keel_arguments *arguments) {
    const settings *self = arguments->user;
    printf("%d%s", (int)self->width, keel_has_flag(arguments, "--width") ? " given" : "");
    for (const char *const *operand = arguments->operands; *operand; operand++)
        printf(" [%s]", *operand);
    for (int64_t i = 0; i < self->stops.count; i++)
        printf(" stop=%s", self->stops.values[i]);
    for (int64_t i = 0; i < self->tags.count; i++)
        printf(" tag=%s", self->tags.values[i]);
    return 10 + (int)arguments->operand_count;
}

static keel_command command_of(settings *self, int64_t max_operands) {
    keel_command command;
    keel_command_init(&command, sizeof command);
    command.flags = flags;
    command.user = self;
    command.max_operands = max_operands;
    command.run = print_arguments;
    return command;
}

/* Expects that exit code, and returns all that was printed. */
static const char *said_by(keel_command command, const char *line, int status) {
    char words[256], *arguments[32], *rest = words;
    snprintf(words, sizeof words, "bin/tool%s%s", *line ? " " : "", line);
    int count = 0;
    while (rest)
        arguments[count++] = strsep(&rest, " ");
    begin_capture();
    int actual = keel_command_main(&command, count, arguments);
    const char *said = end_capture();
    assert_int_equal(actual, status);
    return said;
}

static const char *parse(int64_t max_operands, const char *line, int status) {
    return said_by(command_of(&(settings){.width = 8}, max_operands), line, status);
}

static void flags_and_operands_reach_the_run_function(void **state) {
    assert_string_equal(parse(1, "", 10), "8");
    assert_string_equal(parse(1, "--width=3 a", 11), "3 given [a]");
    assert_string_equal(parse(1, "--stop x a --stop y z --tag t u", 11),
                        "8 [a] stop=x stop=y stop=z tag=t tag=u");
    assert_string_equal(parse(0, "--stop x y", 10), "8 stop=x stop=y");
    assert_string_equal(parse(3, "- --width 2 -- --tag --", 13), "2 given [-] [--tag] [--]");
}

static void a_mistake_is_named_with_exit_code_2(void **state) {
    assert_string_equal(
        parse(1, "--widht 3", 2),
        "tool: there is no flag --widht. Did you mean --width?\nSee 'tool --help'.\n");
    assert_holds(parse(1, "--width 0", 2), "--width takes a whole number, 1 or more, not \"0\"");
    assert_holds(parse(1, "--tag", 2), "--tag needs a value");
    assert_holds(parse(1, "a b", 2), "\"b\" follows no flag");
    assert_holds(parse(2, "-- a b c", 2), "\"c\" follows no flag");
    assert_holds(parse(0, "https://example.org/hook", 2), "\"https://...\" follows");
    keel_command command = command_of(&(settings){0}, 0);
    command.takes_secrets = true;
    assert_holds(said_by(command, "Tr0ub4dor", 2), "\"...\" follows");
}

static void help_comes_from_the_table(void **state) {
    assert_string_equal(parse(0, "--width 0 -h", 0), "Usage: tool [flags]\n\nFlags:\n"
                                                     "  --width N               of a layer\n"
                                                     "  --stop TEXT...          where to end\n"
                                                     "  --tag                   \n\n");
    assert_string_equal(keel_shared_flags()[0].name, "--data");
}

static void a_flawed_command_is_refused(void **state) {
    assert_holds(said_by((keel_command){0}, "", 1), "call keel_command_init");
    assert_holds(said_by(command_of(NULL, 0), "", 1), "a `user` for any flags");
    keel_command command = command_of(&(settings){0}, 0);
    command.flags = (const keel_flag[]){{.name = "--odd", .kind = 99}, {0}};
    assert_holds(said_by(command, "", 1), "tool: the flag --odd has a kind that");
}

static void every_call_accepts_null(void **state) {
    keel_command_init(NULL, sizeof(keel_command));
    keel_print_notes(NULL);
    assert_false(keel_has_flag(NULL, "--width") || keel_asks_for_help(NULL));
    assert_null(keel_closer_word(NULL, NULL, NULL));
    begin_capture();
    keel_result_text(NULL, "key", "value");
    keel_result_real(NULL, "key", 1);
    keel_result_integer(&(keel_result){0}, NULL, 1);
    keel_result_end(NULL);
    int64_t printed = keel_print_text(NULL, KEEL_SYNTAX_CSV);
    assert_true(!*end_capture() && printed == 0);
    begin_capture();
    bool fails = keel_command_main(NULL, 0, NULL) == KEEL_EXIT_FAILED &&
                 keel_end_command(NULL, NULL) == KEEL_EXIT_FAILED &&
                 keel_usage_error(NULL, NULL) == KEEL_EXIT_USAGE;
    assert_holds(end_capture(), "keel: a command needs a run function");
    assert_true(fails);
}

static void the_closer_word_wins_and_the_first_on_a_tie(void **state) {
    assert_string_equal(keel_closer_word("trian", "predict", "train"), "train");
    assert_string_equal(keel_closer_word("trian", NULL, "predict"), "predict");
    assert_string_equal(keel_closer_word("cat", "cut", "cot"), "cut");
}

static void an_error_and_lost_output_are_each_said_once(void **state) {
    keel_context *failed = keel_context_new(NULL);
    keel_set_error(failed, KEEL_ERROR_USER, "bad token=abc");
    begin_capture();
    int ending = keel_end_command("tool sub", failed), full = open("/dev/full", O_WRONLY);
    dup2(full, STDOUT_FILENO);
    close(full);
    puts("lost");
    int first = keel_finish_output("tool sub", 0), second = keel_finish_output("tool", 5);
    assert_string_equal(end_capture(),
                        "tool: bad token=...\n"
                        "tool: cannot write to standard output: No space left on device\n");
    assert_true(ending == KEEL_EXIT_FAILED && first == KEEL_EXIT_FAILED && second == 5);
}

static const char *result_as(bool json) {
    begin_capture();
    keel_result result = {.json = json};
    keel_result_text(&result, "name", "a\"\n");
    keel_result_integer(&result, "steps", -3);
    keel_result_real(&result, "loss", 1.0 / 3);
    keel_result_real(&result, "bad", NAN);
    keel_result_measured(&result, "ms", 1.0 / 3);
    keel_result_end(&result);
    return end_capture();
}

static void a_result_is_json_or_lines(void **state) {
    assert_string_equal(result_as(true), "{\"name\": \"a\\\"\\n\", \"steps\": -3, "
                                         "\"loss\": 0.33333333, \"bad\": null, \"ms\": 0.3333}\n");
    assert_string_equal(result_as(false), "name            a\"?\nsteps           -3\n"
                                          "loss            0.3333\nbad             nan\n"
                                          "ms              0.3333\n");
}

static void text_stays_text(void **state) {
    static const char *const expected[] = {[KEEL_SYNTAX_TERMINAL] = "=é\"??",
                                           [KEEL_SYNTAX_JSON] = "\"=é\\\"\\u001B\\n\"",
                                           [KEEL_SYNTAX_CSV] = "\"'=é\"\"?\n\"",
                                           [KEEL_SYNTAX_DOT] = "=é\\\"??"};
    for (int syntax = 0; syntax < COUNT(expected); syntax++) {
        begin_capture();
        int64_t characters = keel_print_text("=é\"\033\n", (keel_syntax)syntax);
        assert_string_equal(end_capture(), expected[syntax]);
        assert_int_equal(characters, strlen(expected[syntax]) - 1);
    }
}

static void a_number_has_the_digits_of_its_dtype(void **state) {
    begin_capture();
    keel_print_number(0.1f, KEEL_F32, KEEL_SYNTAX_JSON);
    putchar(' ');
    keel_print_number(0.1f, KEEL_F64, KEEL_SYNTAX_JSON);
    putchar(' ');
    keel_print_number(INFINITY, KEEL_F32, KEEL_SYNTAX_JSON);
    putchar(' ');
    keel_print_number(INFINITY, KEEL_F32, KEEL_SYNTAX_CSV);
    assert_string_equal(end_capture(), "0.1 0.10000000149011612 null inf");
}

RUN_TESTS(TEST(flags_and_operands_reach_the_run_function),
          TEST(a_mistake_is_named_with_exit_code_2), TEST(help_comes_from_the_table),
          TEST(a_flawed_command_is_refused), TEST(every_call_accepts_null),
          TEST(the_closer_word_wins_and_the_first_on_a_tie),
          TEST(an_error_and_lost_output_are_each_said_once), TEST(a_result_is_json_or_lines),
          TEST(text_stays_text), TEST(a_number_has_the_digits_of_its_dtype))

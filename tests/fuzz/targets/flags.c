/* Short texts, a part each: the arguments of a command line, cells and numbers, and the files of
 * control groups. */
#include "app/runner.h"
#include "base/escape.h"
#include "features/cell.h"
#include "fuzz.h"
#include "os/cgroup.h"
#include "os/system_file.h"
#include "tensor/object.h"

enum {
    TRAINING_FLAGS,
    ONE_OPERAND,
    MANY_OPERANDS,
    CELLS,
    CONTROL_GROUPS,
    VARIANTS
};

typedef struct fields {
    const char *text;
    keel_number_list counts;
    keel_text_list texts;
} fields;

/* The kinds that the flags of training lack. */
static const keel_flag flags[] = {
    {"--prompt", "TEXT", KEEL_FLAG_FREE_TEXT, offsetof(fields, text), ""},
    {"--hidden", "N,N", KEEL_FLAG_COUNTS, offsetof(fields, counts), ""},
    {"--stop", "TEXT...", KEEL_FLAG_TEXTS, offsetof(fields, texts), ""},
    {0}};

static int check_lists(const keel_arguments *arguments) {
    const fields *values = arguments->user;
    FUZZ_REQUIRE(arguments->operand_count + values->texts.count <= FUZZ_MOST_PARTS);
    FUZZ_REQUIRE(!arguments->operands[arguments->operand_count]);
    return KEEL_EXIT_DONE;
}

static bool parse_flags(const fuzz_input *input) {
    char *arguments[1 + FUZZ_MOST_PARTS] = {"keel"};
    int count = FUZZ_MOST_PARTS, status;
    for (int i = 0; i < count; i++)
        arguments[1 + i] = (char *)input->parts[i].text;
    while (count > 0 && !*arguments[count])
        count--;
    if (input->variant % VARIANTS == TRAINING_FLAGS) {
        keel_runner runner = {.recipe = {.command = "keel", .needs_data = true}};
        bool parsed = keel_read_settings(&runner, 1 + count, arguments, &status);
        json_decref(runner.parser.given);
        return parsed;
    }
    keel_command command;
    keel_command_init(&command, sizeof command);
    command.flags = flags;
    command.user = &(fields){0};
    command.max_operands = input->variant % VARIANTS == MANY_OPERANDS ? INT64_MAX : 1;
    command.run = check_lists;
    return keel_command_main(&command, 1 + count, arguments) == KEEL_EXIT_DONE;
}

static void read_cell(keel_memory *memory, keel_span cell, const char *other) {
    double real;
    keel_read_number(keel_trim(cell), '.', &real);
    keel_read_number(keel_trim(cell), ',', &real);
    keel_cell_absence(keel_trim(cell));
    keel_same_name(cell.text, other, true);
    keel_pattern_matches(cell.text, other);
    keel_parse_integer(cell.text, &(int64_t){0});
    if (keel_parse_real(cell.text, &real) && isfinite((float)real)) {
        float value = (float)real;
        FUZZ_REQUIRE(keel_parse_real(keel_shortest(value).text, &real) && (float)real == value);
    }
    keel_text text = {0};
    for (keel_language language = 0; language <= KEEL_IN_TERMINAL; language++)
        keel_append_escaped(memory, &text, cell.text, language);
    FUZZ_REQUIRE(!text.items || keel_is_utf8(text.items));
    text.count = 0;
    if (keel_text_add(memory, &text, cell.text, cell.length))
        keel_lower_case(text.items);
    keel_free(memory, text.items);
}

static void read_limits(const char *folder, bool version_two, void *user) {
    keel_read_figure(".", "figures", version_two ? "" : "key ");
}

bool fuzz_flags(keel_context *context, const fuzz_input *input) {
    if (input->variant % VARIANTS < CELLS)
        return parse_flags(input);
    if (input->variant % VARIANTS == CONTROL_GROUPS) {
        fuzz_write("figures", input->parts[1]);
        keel_walk_cgroups(fuzz_write("cgroup", input->parts[0]), ".", "cpu", read_limits, NULL);
        return true;
    }
    for (int i = 0; i + 1 < FUZZ_MOST_PARTS; i++)
        read_cell(keel_context_memory(context), input->parts[i], input->parts[i + 1].text);
    return true;
}

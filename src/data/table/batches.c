#include "data/table/batches.h"

#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    CELLS_IN_BATCH = 1 << 16
};

static bool has_kind(const keel_predictor_info *model, int64_t column, const char *kind) {
    return strcmp(model->column_kinds[column], kind) == 0;
}

static bool is_used(const keel_predictor_info *model, int64_t column) {
    return has_kind(model, column, "number") || has_kind(model, column, "category");
}

/* To the layout, a date or a text that the model uses is as a category: any cell may be one. */
static const char **list_kinds(keel_memory *memory, const keel_predictor_info *model) {
    const char **kinds = keel_allocate_zeroed(memory, (size_t)model->column_count, sizeof *kinds);
    for (int64_t i = 0; kinds && i < model->column_count; i++)
        kinds[i] = model->column_kinds[i];
    for (int64_t i = 0; kinds && model->input_columns && i < model->shape[0]; i++)
        if (!is_used(model, model->input_columns[i]))
            kinds[model->input_columns[i]] = "category";
    return kinds;
}

/* A first column with no name in the header is an index, as pandas writes one. */
static bool name_by_position(keel_table_batches *batches, const keel_predictor_info *model,
                             const keel_layout_hints *hints) {
    const keel_layout *layout = &batches->records.layout;
    const char *cause =
        layout->header_row < 0 ? "has no header" : "the training data had no header";
    int64_t next = layout->header_row >= 0 && !*layout->columns[0].title;
    int subset = keel_find_subset(hints, batches->width - next);
    if (subset < 0)
        return KEEL_BAD_DATA(batches->records.memory,
                             "%s: %s, so columns go by position; but it has %" PRId64
                             ", and the training data had %" PRId64 " with the target",
                             batches->records.path, cause, batches->width - next,
                             model->column_count);
    batches->names[0] = "";
    for (int64_t i = 0; i < model->column_count; i++)
        if (keel_is_in_subset(hints->kinds[i], subset))
            batches->names[next++] = model->column_names[i];
    keel_add_note(batches->records.memory, "%s: %s, so columns go by position",
                  batches->records.path, cause);
    return true;
}

static bool check_columns(const keel_table_batches *batches, const keel_predictor_info *model,
                          const char *advice) {
    const keel_layout *layout = &batches->records.layout;
    int64_t found = 0;
    for (int64_t i = 0; i < batches->width; i++) {
        int64_t column =
            found == 0 || layout->columns[i].ambiguous
                ? keel_find_name(model->column_names, model->column_count, batches->names[i])
                : -1;
        found += column >= 0;
        if (column >= 0 && is_used(model, column) &&
            !keel_check_mark(layout, batches->records.path, i))
            return false;
    }
    return found > 0 ||
           KEEL_BAD_DATA(batches->records.memory,
                         "%s: its header names none of the model's columns, such as "
                         "\"%s\". If that row is data, give --header no.%s",
                         batches->records.path, model->column_names[0], advice ? advice : "");
}

bool keel_table_batches_open(keel_memory *memory, const char *path,
                             const keel_predictor_info *model, const json_t *description,
                             keel_layout_hints hints, keel_table_batches *batches) {
    *batches = (keel_table_batches){.kinds = list_kinds(memory, model), .target = -1};
    bool model_had_header = json_is_true(keel_described(description, "inputs", "header"));
    batches->has_features = keel_described(description, "inputs", "features") != NULL;
    hints.names = model->column_names;
    hints.kinds = batches->kinds ? batches->kinds : model->column_kinds;
    hints.name_count = model->column_count;
    hints.has_model = true;
    hints.described = keel_described(description, "inputs", "columns");
    hints.model_had_header = model_had_header;
    for (int subset = 0; subset < KEEL_COUNT(hints.widths); subset++)
        for (int64_t i = 0; i < model->column_count; i++)
            hints.widths[subset] += keel_is_in_subset(hints.kinds[i], subset);
    const keel_layout *layout = &batches->records.layout;
    if (!keel_records_open(memory, path, &hints, &batches->records))
        return false;
    batches->width = layout->width;
    batches->names = keel_allocate_zeroed(memory, (size_t)layout->width, sizeof *batches->names);
    if (!batches->names)
        return false;
    for (int64_t i = 0; i < layout->width; i++) {
        batches->names[i] = layout->names[i];
        keel_text_add(memory, &batches->marks, &layout->columns[i].mark, 1);
    }
    if (((layout->header_row < 0 || !model_had_header) &&
         !name_by_position(batches, model, &hints)) ||
        !check_columns(batches, model, hints.advice))
        return false;
    for (int64_t i = 0; i < model->column_count; i++)
        if (has_kind(model, i, "target"))
            batches->target =
                keel_find_name(batches->names, batches->width, model->column_names[i]);
    int64_t first = keel_find_name(model->column_names, model->column_count, batches->names[0]);
    batches->starts_with_value =
        first >= 0 && (has_kind(model, first, "number") || has_kind(model, first, "date"));
    keel_find_unordered_dates(batches, model, hints.described);
    keel_rows_options_init(&batches->options, sizeof batches->options);
    batches->options.source = path;
    batches->options.unseen = keel_allocate_zeroed(memory, (size_t)batches->width, sizeof(int64_t));
    batches->options.decimal_marks = batches->marks.items;
    return keel_sound(memory);
}

void keel_note_on_unseen(const keel_table_batches *batches) {
    keel_memory *memory = batches->records.memory;
    const int64_t *unseen = batches->options.unseen;
    for (int64_t i = 0; unseen && i < batches->width; i++)
        if (unseen[i] > 0)
            keel_add_note(
                memory, "%s: column \"%s\": %" PRId64 " cell%s of a category that training %s",
                batches->records.path, batches->names[i], unseen[i], keel_plural(unseen[i]),
                batches->has_features ? "saw seldom or never" : "never saw");
}

void keel_table_batches_close(keel_table_batches *batches) {
    keel_memory *memory = batches->records.memory;
    keel_free(memory, batches->options.unseen);
    keel_free(memory, batches->names);
    keel_free(memory, batches->kinds);
    keel_free(memory, batches->cells.items);
    keel_free(memory, batches->lines.items);
    keel_free(memory, batches->characters.items);
    keel_free(memory, batches->marks.items);
    keel_free(memory, batches->dates.items);
    keel_free(memory, batches->unordered.items);
    keel_records_close(&batches->records);
}

bool keel_next_table_batch(keel_table_batches *batches) {
    keel_memory *memory = batches->records.memory;
    const keel_scanner *scanner = &batches->records.scanner;
    batches->characters.count = batches->lines.count = batches->cells.count = 0;
    while (batches->lines.count * batches->width < CELLS_IN_BATCH &&
           keel_next_record(&batches->records)) {
        (void)KEEL_PUSH(memory, &batches->lines, scanner->line);
        for (const keel_span *cell = scanner->cells.items;
             cell < scanner->cells.items + batches->width; cell++)
            if (keel_text_add(memory, &batches->characters, cell->text, cell->length))
                batches->characters.count++;
    }
    batches->rows = batches->lines.count;
    batches->options.lines = batches->lines.items;
    const char *text = batches->characters.items;
    for (int64_t i = 0; i < batches->rows * batches->width && keel_sound(memory);
         i++, text += strlen(text) + 1)
        (void)KEEL_PUSH(memory, &batches->cells, text);
    /* A total is owed a prediction too, and its name is no number or date. */
    for (int64_t i = 0; batches->starts_with_value && i < batches->cells.count; i += batches->width)
        if (batches->records.owes_rows &&
            keel_is_named_like_total(keel_span_of(batches->cells.items[i])))
            batches->cells.items[i] = "";
    keel_order_dates(batches);
    return batches->rows > 0 && keel_sound(memory);
}

#include "data/table/layout.h"

#include "base/integer.h"
#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    MOST_TITLES = 10
};

void keel_layout_clear(keel_layout *layout) {
    keel_memory *memory = layout->sample.memory;
    if (!memory)
        return;
    keel_free(memory, layout->columns);
    keel_free(memory, layout->names);
    keel_vocabulary_free(memory, &layout->vocabulary);
    keel_sample_clear(&layout->sample);
}

/* The later half of the rows is clear of titles and headers, unless there are only a few to predict
 * for. */
static void profile_columns(keel_layout *layout, const keel_layout_hints *hints) {
    const keel_sample *sample = &layout->sample;
    int64_t from = sample->rows.count / 2;
    bool may_meet_header = hints->owes_rows && hints->model_had_header && from < MOST_TITLES;
    for (int64_t column = 0; column < sample->width; column++) {
        int64_t numbers = 0, texts = 0;
        for (int64_t row = from; row < sample->rows.count; row++) {
            const char *cell = keel_sample_cell(sample, row, column);
            if (sample->rows.items[row].count != sample->width ||
                (sample->rows.items[row].filled == 1 && sample->width > 2))
                continue;
            if (keel_is_number(cell))
                numbers++;
            else if (!may_meet_header || keel_find_name(hints->names, hints->name_count, cell) < 0)
                texts += keel_cell_absence(keel_span_of(cell)) == KEEL_PRESENT;
            if (*cell)
                layout->width = keel_larger(layout->width, column + 1);
        }
        layout->columns[column].is_numeric = numbers > 2 * texts;
    }
}

/* Separators at the ends of the rows make no column, unless the header names one there. */
static void settle_width(keel_layout *layout, const keel_layout_hints *hints, int shift) {
    const keel_sample *sample = &layout->sample;
    for (int64_t row = layout->first_row; row < sample->rows.count; row++)
        if (sample->rows.items[row].count == sample->width)
            layout->width = keel_larger(layout->width, sample->rows.items[row].reach);
    for (int i = 0; i < KEEL_COUNT(hints->widths); i++)
        if (layout->header_row < 0 && hints->widths[i] == sample->width)
            layout->width = sample->width;
    const keel_sample_row *header =
        layout->header_row >= 0 ? &sample->rows.items[layout->header_row] : NULL;
    if (header)
        layout->width =
            keel_smaller(keel_larger(layout->width, header->reach - shift), header->count - shift);
}

/* `repeats` counts, for each column, the later ones that had its name. */
static void add_name(keel_layout *layout, int64_t column, keel_text *name, int64_t *repeats) {
    keel_memory *memory = layout->sample.memory;
    const char *title = layout->columns[column].title;
    name->count = 0;
    if (column == 0 && strncmp(title, "# ", 2) == 0 && strncmp(title, "# of", 4) != 0)
        title += 2;
    if (!*title)
        keel_text_append(memory, name, "column %" PRId64, column + 1);
    for (; *title; title++)
        keel_text_add(memory, name, (unsigned char)*title < ' ' ? " " : title, 1);
    if (!keel_sound(memory))
        return;
    int64_t length = name->count,
            first = keel_vocabulary_add(memory, &layout->vocabulary, keel_span_of(name->items));
    while (keel_sound(memory) && keel_vocabulary_count(&layout->vocabulary) == column) {
        name->count = length;
        keel_text_append(memory, name, " (%" PRId64 ")", ++repeats[first] + 1);
        keel_vocabulary_add(memory, &layout->vocabulary, keel_span_of(name->items));
    }
}

static void name_columns(keel_layout *layout, int shift) {
    keel_memory *memory = layout->sample.memory;
    keel_text name = {0};
    int64_t *repeats = keel_allocate_zeroed(memory, (size_t)layout->width, sizeof *repeats);
    for (int64_t column = 0; column < layout->width; column++) {
        layout->columns[column].title =
            layout->header_row >= 0 && column + shift >= 0
                ? keel_sample_cell(&layout->sample, layout->header_row, column + shift)
                : "";
        add_name(layout, column, &name, repeats);
    }
    keel_free(memory, repeats);
    keel_free(memory, name.items);
    layout->names = keel_allocate_zeroed(memory, (size_t)layout->width, sizeof *layout->names);
    for (int64_t column = 0; column < layout->width && keel_sound(memory); column++)
        layout->names[column] = keel_vocabulary_text(&layout->vocabulary, column);
}

/* Whether the whole first line is the name of a model's only input, which may have spaces in it. */
static bool is_one_name(keel_memory *memory, keel_span text, const keel_layout_hints *hints) {
    keel_text line = {0};
    bool is_name = hints->widths[2] == 1 &&
                   keel_text_add(memory, &line, text.text, strcspn(text.text, "\r\n")) &&
                   keel_find_name(hints->names, hints->name_count, line.items) >= 0;
    keel_free(memory, line.items);
    return is_name;
}

/* For a model whose only input is a category, New York is one cell. Spaces part cells only if they
 * bring out a number or a name. */
static bool cuts_values(const keel_sample *sample, const keel_layout_hints *hints) {
    bool cuts = hints->owes_rows && hints->widths[2] == 1 && sample->separator == ' ';
    for (int64_t i = 0; cuts && i < hints->name_count; i++)
        cuts = strcmp(hints->kinds[i], "number") != 0;
    for (int64_t i = 0; cuts && i < sample->starts.count; i++) {
        const char *cell = sample->characters.items + sample->starts.items[i];
        cuts = !keel_is_number(cell) && (i >= sample->rows.items[0].count ||
                                         keel_find_name(hints->names, hints->name_count, cell) < 0);
    }
    return cuts;
}

static bool cut_sample(keel_memory *memory, const char *path, keel_span text,
                       const keel_layout_hints *hints, keel_sample *sample) {
    const char *separators = is_one_name(memory, text, hints) ? KEEL_ONE_COLUMN
                             : hints->has_texts               ? KEEL_SEPARATORS_OF_TEXTS
                                                              : KEEL_SEPARATORS;
    if (!keel_take_sample(memory, text, separators, !keel_hints_format_1(hints), hints->names,
                          hints->owes_rows ? hints->name_count : 0, sample))
        return false;
    if (sample->rows.count > 0 && cuts_values(sample, hints)) {
        keel_sample_clear(sample);
        if (!keel_take_sample(memory, text, KEEL_ONE_COLUMN, false, NULL, 0, sample))
            return false;
    }
    return sample->rows.count > 0 || !memchr(text.text, '"', text.length) ||
           KEEL_BAD_DATA(memory, "%s: has no rows, or its first opens a quote that is never closed",
                         path);
}

bool keel_find_layout(keel_memory *memory, const char *path, keel_span text, bool is_packed,
                      const keel_layout_hints *hints, keel_layout *layout) {
    const keel_sample *sample = &layout->sample;
    if (is_packed ? !keel_take_packed_sample(memory, text, &layout->sample)
                  : !cut_sample(memory, path, text, hints, &layout->sample))
        return false;
    if (sample->rows.count == 0)
        return KEEL_BAD_DATA(memory, "%s: the file is empty", path);
    int64_t widest = 0;
    for (int64_t row = 0; row < sample->rows.count; row++)
        widest = keel_larger(widest, sample->rows.items[row].count);
    layout->columns = keel_allocate_zeroed(memory, (size_t)widest + 1, sizeof *layout->columns);
    if (!layout->columns)
        return false;
    profile_columns(layout, hints);
    int shift = keel_find_header(layout, hints);
    layout->has_row_names = shift < 0;
    /* A text in a category is no note, however many numbers stand around it. */
    const char *kind = hints->owes_rows ? keel_kind_in_model(layout, hints, 0) : "";
    if (strcmp(kind, "category") == 0 || strcmp(kind, "number") == 0)
        layout->columns[0].is_numeric = strcmp(kind, "number") == 0;
    settle_width(layout, hints, shift);
    name_columns(layout, shift);
    keel_find_marks(layout, hints);
    return keel_sound(memory);
}

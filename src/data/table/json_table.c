#include "data/table/json_table.h"

#include "base/spans.h"
#include "data/archive.h"
#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    /* If each record has keys of its own, the table grows with the square of the file. */
    UNCHECKED_CELLS = 1 << 26,
    MOST_CELLS_PER_BYTE = 20
};

/* A bracket may also open a header such as [Date],[Amount], and a brace a CSV's first cell. */
bool keel_is_json(const char *path, const char *start) {
    if (keel_has_any_ending(path, (const char *const[]){".json", ".jsonl", ".ndjson", NULL}))
        return true;
    const char *first = keel_json_after_space(start);
    if (*first != '{' && *first != '[')
        return false;
    const char *second = keel_json_after_space(first + 1);
    bool has_object = *first == '{' ? *second == '"' : *second == '{';
    keel_json_cursor cursor = {first};
    keel_span value = keel_json_pass_value(&cursor).text;
    if (cursor.failed)
        return has_object || (*first == '[' && *second == '[' && !*cursor.at);
    const char *after = cursor.at + strspn(cursor.at, " ,");
    return strchr("{\r\n", *after) &&
           (has_object || (!keel_is_letter(*second) && keel_span_holds(value, ",")));
}

/* A key that has only objects and gaps has no column beside those of its members. */
static int64_t count_columns(const keel_json_key *own) {
    return own->items > 0 ? own->items : own->items == 0 || !own->has_objects;
}

static void lay_out_columns(keel_json_table *self, const keel_layout_hints *hints) {
    /* In a few rows to predict for, lists that a model takes whole may have one length by chance.
     */
    for (int64_t i = 0; hints->has_model && i < hints->name_count; i++) {
        int64_t index = keel_vocabulary_find(&self->names, keel_span_of(hints->names[i]));
        if (index >= 0)
            self->keys.items[index].items = 0;
    }
    for (int64_t i = 0; i < self->keys.count; i++)
        self->width += count_columns(&self->keys.items[i]);
    for (int64_t i = self->last_key, end = self->width; i >= 0; i = self->keys.items[i].before) {
        keel_json_key *own = &self->keys.items[i];
        end -= count_columns(own);
        own->column = count_columns(own) > 0 ? end : -1;
        own->record = 0;
    }
}

static bool name_columns(keel_json_table *self) {
    keel_empty_row(&self->row);
    for (int64_t i = 0; i < self->keys.count; i++) {
        const keel_json_key *own = &self->keys.items[i];
        for (int64_t item = 0; item < count_columns(own); item++) {
            self->name.count = 0;
            if (!keel_text_append(self->memory, &self->name, own->items > 0 ? "%s.%" PRId64 : "%s",
                                  keel_vocabulary_text(&self->names, i), item) ||
                !keel_put_cell(&self->row, own->column + item, KEEL_PACKED_TEXT,
                               keel_span_of(self->name.items)))
                return false;
            if (self->row.characters.count > UNCHECKED_CELLS)
                return KEEL_BAD_DATA(self->memory,
                                     "%s: its columns' names take more than the limit of %d bytes",
                                     self->records.path, UNCHECKED_CELLS);
        }
    }
    return true;
}

/* No record of a small file may have a key that training saw in only some. One that training always
 * saw stays absent, and so is an error, as it may be misspelt. */
static bool add_absent_columns(keel_json_table *self, const keel_layout_hints *hints) {
    int64_t count = self->width;
    const char **names = keel_allocate_zeroed(self->memory, (size_t)count, sizeof *names);
    KEEL_ARRAY(const char *) absent = {0};
    bool has_any = false;
    for (int64_t i = 0; names && i < count; i++)
        names[i] = keel_has_cell(&self->row, i) ? keel_loose_cell(&self->row, i) : "";
    for (int64_t i = 0; names && i < hints->name_count; i++) {
        const json_t *column = json_array_get(hints->described, (size_t)i);
        bool is_optional =
            keel_is_in_subset(hints->kinds[i], 2) &&
            (keel_json_is_set(column, "missing") || keel_json_is_set(column, "has_gaps"));
        if (has_any && !is_optional)
            continue;
        if (keel_vocabulary_find(&self->names, keel_span_of(hints->names[i])) >= 0 ||
            keel_find_name(names, count, hints->names[i]) >= 0)
            has_any = true;
        else if (is_optional)
            (void)KEEL_PUSH(self->memory, &absent, hints->names[i]);
    }
    for (int64_t i = 0; has_any && i < absent.count; i++)
        keel_put_cell(&self->row, self->width++, KEEL_PACKED_TEXT, keel_span_of(absent.items[i]));
    if (has_any && absent.count > 0)
        keel_add_note(
            self->memory, "%s: no record has the key \"%.100s\"%s, so each has a gap there",
            self->records.path, absent.items[0], absent.count > 1 ? ", among others" : "");
    keel_free(self->memory, absent.items);
    keel_free(self->memory, names);
    return keel_sound(self->memory);
}

static bool find_columns(keel_json_table *self, const keel_layout_hints *hints) {
    const char *path = self->records.path;
    int64_t count = 0, bytes = 0;
    for (; keel_read_json_row(self) > 0; count++) {
        self->converter.counts_records |= self->records.shares_line;
        bytes += (int64_t)self->records.found.length;
    }
    if (!keel_sound(self->memory))
        return false;
    lay_out_columns(self, hints);
    if (count == 0 || (self->opening == '{' && self->width == 0))
        return KEEL_BAD_DATA(self->memory, "%s: has no records%s", path, count ? " with keys" : "");
    if (count == 1 && self->has_nested && !(hints->owes_rows && hints->name_count > 0) &&
        !hints->has_model)
        return KEEL_BAD_DATA(self->memory,
                             "%s: is one JSON object, but a table is a list of them, or one on "
                             "each line. From pandas, write to_json(PATH, orient=\"records\"); "
                             "jq .KEY takes a list out",
                             path);
    if (count == 1 && self->opening == '[' && hints->has_texts)
        return KEEL_BAD_DATA(self->memory,
                             "%s: is one JSON list, but texts must be objects, as in [{\"text\": "
                             "\"...\"}]; jq 'map({text: .})' writes them so",
                             path);
    double cells = (double)count * (double)self->width;
    if (cells > UNCHECKED_CELLS && cells > MOST_CELLS_PER_BYTE * (double)bytes)
        return KEEL_BAD_DATA(self->memory,
                             "%s: its %" PRId64 " records share too few keys to be a table: they "
                             "would make %" PRId64 " columns",
                             path, count, self->width);
    self->is_filling = true;
    self->owes_header = self->opening == '{';
    if (self->owes_header && name_columns(self) && hints->described)
        add_absent_columns(self, hints);
    return keel_sound(self->memory) && keel_json_records_rewind(&self->records);
}

static bool add_rows(keel_converter *converter, keel_text *packed) {
    keel_json_table *self = (keel_json_table *)converter;
    if (self->owes_header) {
        self->owes_header = false;
        return keel_pack_row(&self->row, KEEL_LINE_OF_KEYS, 0, self->width, self->width, packed);
    }
    int64_t cells = keel_read_json_row(self);
    return cells > 0 &&
           keel_pack_row(&self->row,
                         converter->counts_records ? self->records.number : self->records.line, 0,
                         cells, cells, packed);
}

static void close_table(keel_converter *converter) {
    keel_json_table *self = (keel_json_table *)converter;
    self->records.file = NULL;
    keel_json_records_close(&self->records);
    keel_vocabulary_free(self->memory, &self->names);
    keel_loose_row_clear(&self->row);
    keel_free(self->memory, self->keys.items);
    keel_free(self->memory, self->name.items);
    keel_free(self->memory, self->unescaped.items);
    keel_free(self->memory, self->list.items);
    keel_free(self->memory, self);
}

keel_converter *keel_convert_json(keel_memory *memory, const char *path, keel_text_file *file,
                                  keel_text start, const keel_layout_hints *hints) {
    keel_json_table *self = keel_allocate(memory, sizeof *self);
    if (!self) {
        keel_free(memory, start.items);
        return NULL;
    }
    *self = (keel_json_table){.converter = {add_rows, close_table, .origin = "in JSON"},
                              .memory = memory,
                              .records = keel_json_rows_open(memory, path, file, start),
                              .most_records = hints->only_looks ? KEEL_SAMPLE_ROWS : INT64_MAX,
                              .last_key = -1,
                              .row = {memory}};
    if (find_columns(self, hints))
        return &self->converter;
    close_table(&self->converter);
    return NULL;
}

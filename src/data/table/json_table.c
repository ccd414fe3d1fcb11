/* JSON records as a table's rows. A key may first come in the last record, so one pass finds the
 * columns and another fills them. The cursor walks the records, since it keeps a number's spelling,
 * where Jansson would round a long id. Jansson says what is wrong with a broken one. */
#include "base/json_cursor.h"
#include "base/spans.h"
#include "data/archive.h"
#include "data/messages.h"
#include "data/table/converter.h"
#include "data/text/json_records.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    MOST_DEPTH = 32,
    MOST_KEYS = 100000,
    LONGEST_NAME = 4096,
    /* If each record has keys of its own, the table grows with the square of the file. */
    UNCHECKED_CELLS = 1 << 26,
    MOST_CELLS_PER_BYTE = 20,
    NO_VALUE_YET = -1
};

typedef struct key {
    int64_t before; /* the key that comes before it; or -1 */
    int64_t record; /* the last that had it */
    int64_t items;  /* if all its values are lists of so many numbers; else 0, or NO_VALUE_YET */
    int64_t column; /* its first; or -1 */
    bool has_objects;
} key;

typedef struct json_table {
    keel_converter converter;
    keel_memory *memory;
    keel_json_records records;
    keel_json_cursor cursor;
    char opening; /* of every record */
    keel_vocabulary names;
    KEEL_ARRAY(key) keys;
    int64_t most_records, last_key, placed_keys, width;
    bool is_filling, has_nested, owes_header;
    keel_text name, unescaped, list;
    keel_loose_row row;
} json_table;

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

static bool refuse(const json_table *self, const char *cause) {
    return KEEL_BAD_DATA(self->memory, "%s:%" PRId64 ": %s", self->records.path, self->records.line,
                         cause);
}

static bool goes_on(const json_table *self) {
    return !self->cursor.failed && keel_sound(self->memory);
}

static char next_character(json_table *self) {
    return *(self->cursor.at = keel_json_after_space(self->cursor.at));
}

/* The text of the next value, which is empty for null and NaN. */
static keel_span take_value(json_table *self, keel_packed_kind *kind) {
    keel_json_token token = keel_json_pass_value(&self->cursor);
    char first = *token.text.text;
    double number;
    *kind = KEEL_PACKED_TEXT;
    if (token.is_string)
        return self->is_filling ? keel_json_unescape(self->memory, token.text, &self->unescaped)
                                : token.text;
    if (keel_is_digit(token.text.text[first == '-'])) {
        *kind = KEEL_PACKED_NUMBER;
        self->cursor.failed |= !self->is_filling && !keel_read_number(token.text, '.', &number);
    } else if (keel_span_among(token.text, "|null|nan|")) {
        token.text.length = 0;
    } else if (first != '[' && first != '{') {
        self->cursor.failed |= !keel_span_among(token.text, "|true|false|infinity|-infinity|");
    }
    return token.text;
}

static bool next_item(json_table *self, int64_t index) {
    if (!goes_on(self) || keel_json_take(&self->cursor, ']'))
        return false;
    self->cursor.failed = !keel_json_take(&self->cursor, index > 0 ? ',' : '[');
    return !self->cursor.failed && !keel_json_take(&self->cursor, ']');
}

/* Puts a list's items into one cell, with commas between them. Returns their count if they are all
 * numbers, and otherwise 0. */
static int64_t join_list(json_table *self, int64_t column) {
    int64_t count = 0;
    bool has_only_numbers = true;
    self->list.count = 0;
    for (keel_packed_kind kind; next_item(self, count); count++) {
        keel_span text = take_value(self, &kind);
        has_only_numbers &= kind == KEEL_PACKED_NUMBER || text.length == 0;
        if (self->is_filling && keel_text_add(self->memory, &self->list, ", ", count > 0 ? 2 : 0))
            keel_text_add(self->memory, &self->list, text.text, text.length);
    }
    if (self->is_filling)
        keel_put_cell(&self->row, column, KEEL_PACKED_TEXT,
                      (keel_span){self->list.items, (size_t)self->list.count});
    return has_only_numbers && count > 1 ? count : 0;
}

/* Returns what join_list does, or NO_VALUE_YET for a gap. */
static int64_t read_cell(json_table *self, int64_t column) {
    if (next_character(self) == '[')
        return join_list(self, column);
    keel_packed_kind kind;
    keel_span text = take_value(self, &kind);
    if (self->is_filling && column >= 0)
        keel_put_cell(&self->row, column, kind, text);
    return text.length > 0 ? 0 : NO_VALUE_YET;
}

/* Gives each item of a list a cell, and returns their count. */
static int64_t spread_list(json_table *self, int64_t column) {
    int64_t count = 0;
    for (; next_item(self, count); count++)
        read_cell(self, column + count);
    return count;
}

/* New keys go before the next known one of their record, so that a target stays last. */
static void place_new_keys(json_table *self, int64_t *before) {
    for (; self->placed_keys < self->keys.count; self->placed_keys++) {
        self->keys.items[self->placed_keys].before = *before;
        *before = self->placed_keys;
    }
}

/* That of the current name; or NULL after an error. */
static key *find_key(json_table *self) {
    keel_span name = {self->name.items, (size_t)self->name.count};
    int64_t index = keel_vocabulary_find(&self->names, name);
    if (index >= 0 && index < self->placed_keys) {
        place_new_keys(self, &self->keys.items[index].before);
    } else if (index < 0) {
        if (self->is_filling)
            refuse(self, "the file changed while it was read");
        else if (name.length > LONGEST_NAME)
            refuse(self, "a key is longer than the limit of 4,096 bytes");
        else if (self->keys.count == MOST_KEYS)
            refuse(self, "the records have more keys than the limit of 100,000");
        index =
            keel_sound(self->memory) ? keel_vocabulary_add(self->memory, &self->names, name) : -1;
        if (index < 0 || !KEEL_PUSH(self->memory, &self->keys, (key){.items = NO_VALUE_YET}))
            return NULL;
    }
    key *found = &self->keys.items[index];
    if (found->record == self->records.number)
        (void)KEEL_BAD_DATA(self->memory, "%s:%" PRId64 ": the record has the key \"%.200s\" twice",
                            self->records.path, self->records.line, name.text);
    found->record = self->records.number;
    return keel_sound(self->memory) ? found : NULL;
}

static void read_object(json_table *self, int depth) {
    int64_t prefix = self->name.count;
    keel_json_take(&self->cursor, '{');
    if (depth > MOST_DEPTH)
        refuse(self, "the record is nested deeper than the limit of 32");
    for (keel_span word; goes_on(self) && keel_json_next_key(&self->cursor, &word);) {
        self->name.count = prefix;
        word = keel_json_unescape(self->memory, word, &self->unescaped);
        key *own = keel_text_add(self->memory, &self->name, word.text, word.length) ? find_key(self)
                                                                                    : NULL;
        if (!own)
            return;
        char first = next_character(self);
        self->has_nested |= first == '{' || first == '[';
        if (first == '{') {
            own->has_objects = true;
            keel_text_add(self->memory, &self->name, ".", 1);
            read_object(self, depth + 1);
        } else if (self->is_filling && first == '[' && own->items > 0) {
            spread_list(self, own->column);
        } else {
            int64_t items = read_cell(self, own->column);
            if (!self->is_filling && items != NO_VALUE_YET)
                own->items = own->items == NO_VALUE_YET || own->items == items ? items : 0;
        }
    }
}

/* Returns the cells that it has; or 0 at the end, or after an error. */
static int64_t read_record(json_table *self) {
    keel_json_records *records = &self->records;
    if (records->number == self->most_records || !keel_find_json_record(records))
        return 0;
    self->cursor = (keel_json_cursor){records->found.text};
    self->name.count = 0;
    keel_empty_row(&self->row);
    if (!self->opening)
        self->opening = *records->found.text;
    if (self->opening != *records->found.text)
        return refuse(self, "some records are objects, and others lists");
    int64_t cells = self->width;
    if (self->opening == '{')
        read_object(self, 1);
    else
        cells = spread_list(self, 0);
    place_new_keys(self, &self->last_key);
    if (keel_sound(self->memory) &&
        (self->cursor.failed || self->cursor.mended ||
         self->cursor.at != records->found.text + records->found.length)) {
        if (keel_parse_json_record(records))
            refuse(self, "the record is nested deeper than the limit of 32");
    }
    return keel_sound(self->memory) ? cells + (cells == 0) : 0;
}

/* A key that has only objects and gaps has no column beside those of its members. */
static int64_t count_columns(const key *own) {
    return own->items > 0 ? own->items : own->items == 0 || !own->has_objects;
}

static void lay_out_columns(json_table *self, const keel_layout_hints *hints) {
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
        key *own = &self->keys.items[i];
        end -= count_columns(own);
        own->column = count_columns(own) > 0 ? end : -1;
        own->record = 0;
    }
}

static bool find_columns(json_table *self, const keel_layout_hints *hints) {
    const char *path = self->records.path;
    int64_t count = 0, bytes = 0;
    for (; read_record(self) > 0; count++) {
        self->converter.counts_records |= self->records.shares_line;
        bytes += (int64_t)self->records.found.length;
    }
    if (!keel_sound(self->memory))
        return false;
    lay_out_columns(self, hints);
    if (count == 0 || (self->opening == '{' && self->width == 0))
        return KEEL_BAD_DATA(self->memory, "%s: has no records%s", path, count ? " with keys" : "");
    if (count == 1 && self->has_nested && !hints->has_model)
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
    return keel_json_records_rewind(&self->records);
}

static bool add_header(json_table *self, keel_text *packed) {
    keel_empty_row(&self->row);
    for (int64_t i = 0; i < self->keys.count; i++) {
        const key *own = &self->keys.items[i];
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
    self->owes_header = false;
    return keel_pack_row(&self->row, KEEL_LINE_OF_KEYS, 0, self->width, self->width, packed);
}

static bool add_rows(keel_converter *converter, keel_text *packed) {
    json_table *self = (json_table *)converter;
    if (self->owes_header)
        return add_header(self, packed);
    int64_t cells = read_record(self);
    return cells > 0 &&
           keel_pack_row(&self->row,
                         converter->counts_records ? self->records.number : self->records.line, 0,
                         cells, cells, packed);
}

static void close_table(keel_converter *converter) {
    json_table *self = (json_table *)converter;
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
    json_table *self = keel_allocate(memory, sizeof *self);
    if (!self) {
        keel_free(memory, start.items);
        return NULL;
    }
    *self = (json_table){.converter = {add_rows, close_table, .origin = "in JSON"},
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

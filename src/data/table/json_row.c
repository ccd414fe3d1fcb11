/* Walking one JSON record. The cursor does so, since it keeps a number's spelling, where Jansson
 * would round a long id. Jansson says what is wrong with a broken record. */
#include "base/spans.h"
#include "data/messages.h"
#include "data/table/json_table.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    MOST_DEPTH = 32,
    MOST_KEYS = 100000,
    LONGEST_NAME = 4096
};

static bool refuse(const keel_json_table *self, const char *cause) {
    return KEEL_BAD_DATA(self->memory, "%s:%" PRId64 ": %s", self->records.path, self->records.line,
                         cause);
}

static bool goes_on(const keel_json_table *self) {
    return !self->cursor.failed && keel_sound(self->memory);
}

static char next_character(keel_json_table *self) {
    return *(self->cursor.at = keel_json_after_space(self->cursor.at));
}

/* The text of the next value, which is empty for null and NaN. */
static keel_span take_value(keel_json_table *self, keel_packed_kind *kind) {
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

static bool next_item(keel_json_table *self, int64_t index) {
    if (!goes_on(self) || keel_json_take(&self->cursor, ']'))
        return false;
    self->cursor.failed = !keel_json_take(&self->cursor, index > 0 ? ',' : '[');
    return !self->cursor.failed && !keel_json_take(&self->cursor, ']');
}

/* Puts a list's items into one cell, with commas between them. Returns their count if they are all
 * numbers, and otherwise 0. */
static int64_t join_list(keel_json_table *self, int64_t column) {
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

/* Returns what join_list does, or KEEL_NO_VALUE_YET for a gap. */
static int64_t read_cell(keel_json_table *self, int64_t column) {
    if (next_character(self) == '[')
        return join_list(self, column);
    keel_packed_kind kind;
    keel_span text = take_value(self, &kind);
    if (self->is_filling && column >= 0)
        keel_put_cell(&self->row, column, kind, text);
    return text.length > 0 ? 0 : KEEL_NO_VALUE_YET;
}

/* Gives each item of a list a cell, and returns their count. */
static int64_t spread_list(keel_json_table *self, int64_t column) {
    int64_t count = 0;
    for (; next_item(self, count); count++)
        read_cell(self, column + count);
    return count;
}

/* New keys go before the next known one of their record, so that a target stays last. */
static void place_new_keys(keel_json_table *self, int64_t *before) {
    for (; self->placed_keys < self->keys.count; self->placed_keys++) {
        self->keys.items[self->placed_keys].before = *before;
        *before = self->placed_keys;
    }
}

/* That of the current name; or NULL after an error. */
static keel_json_key *find_key(keel_json_table *self) {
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
        if (index < 0 ||
            !KEEL_PUSH(self->memory, &self->keys, (keel_json_key){.items = KEEL_NO_VALUE_YET}))
            return NULL;
    }
    keel_json_key *found = &self->keys.items[index];
    if (found->record == self->records.number)
        (void)KEEL_BAD_DATA(self->memory, "%s:%" PRId64 ": the record has the key \"%.200s\" twice",
                            self->records.path, self->records.line, name.text);
    found->record = self->records.number;
    return keel_sound(self->memory) ? found : NULL;
}

static void read_object(keel_json_table *self, int depth) {
    int64_t prefix = self->name.count;
    keel_json_take(&self->cursor, '{');
    if (depth > MOST_DEPTH)
        refuse(self, "the record is nested deeper than the limit of 32");
    for (keel_span word; goes_on(self) && keel_json_next_key(&self->cursor, &word);) {
        self->name.count = prefix;
        word = keel_json_unescape(self->memory, word, &self->unescaped);
        keel_json_key *own = keel_text_add(self->memory, &self->name, word.text, word.length)
                                 ? find_key(self)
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
            if (!self->is_filling && items != KEEL_NO_VALUE_YET)
                own->items = own->items == KEEL_NO_VALUE_YET || own->items == items ? items : 0;
        }
    }
}

int64_t keel_read_json_row(keel_json_table *self) {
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

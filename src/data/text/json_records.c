/* This only finds where each record ends. Jansson parses it. */
#include "data/text/json_records.h"

#include "base/spans.h"
#include "data/messages.h"
#include "os/lookup.h"

#include <errno.h>
#include <inttypes.h>

enum {
    LARGEST_RECORD = 16 << 20,
    SAFE_DIGITS = 18
};

keel_json_records keel_json_records_open(keel_memory *memory, const char *path,
                                         keel_decoding *decoding) {
    keel_json_records records = {
        .memory = memory,
        .path = path,
        .file = keel_sound(memory) ? keel_text_file_open(memory, path, decoding) : NULL};
    keel_text_add(memory, &records.text, "", 0);
    return records;
}

keel_json_records keel_json_rows_open(keel_memory *memory, const char *path, keel_text_file *file,
                                      keel_text start) {
    bool is_pipe = keel_look_up(memory, path).kind == KEEL_STREAM;
    if (is_pipe)
        keel_text_file_note_all_held(file);
    return (keel_json_records){
        memory, path, .file = file, .text = start, .has_rows = true, .keeps_text = is_pipe};
}

bool keel_json_records_rewind(keel_json_records *records) {
    json_decref(records->record);
    *records = keel_json_rows_open(records->memory, records->path, records->file, records->text);
    if (records->keeps_text)
        return true;
    records->text.count = 0;
    return keel_text_file_rewind(records->file);
}

void keel_json_records_close(keel_json_records *records) {
    json_decref(records->record);
    keel_text_file_close(records->file);
    keel_free(records->memory, records->text.items);
}

static bool read_up_to(keel_json_records *self, int64_t ahead) {
    keel_text *text = &self->text;
    while (self->next + ahead >= text->count) {
        if (self->next > 0 && !self->keeps_text) {
            text->count -= self->next;
            memmove(text->items, text->items + self->next, (size_t)text->count + 1);
            self->next = 0;
        }
        if (!keel_text_file_read(self->file, text))
            return false;
    }
    return true;
}

/* The byte so far past the next, or 0 at the end of the file and after an error. */
static inline char peek(keel_json_records *self, int64_t ahead) {
    if ((self->next + ahead >= self->text.count && !read_up_to(self, ahead)) ||
        !keel_sound(self->memory))
        return '\0';
    return self->text.items[self->next + ahead];
}

static void pass(keel_json_records *self, int64_t bytes) {
    for (; bytes > 0; bytes--) {
        char byte = peek(self, 0);
        bool ends_line = byte == '\n' || (byte == '\r' && peek(self, 1) != '\n');
        self->lines += ends_line;
        self->column = ends_line ? 0 : self->column + ((byte & 0xC0) != 0x80);
        self->next += byte != '\0';
    }
}

static bool is_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static bool opens_row(keel_json_records *self) {
    int64_t at = 1;
    while (self->has_rows && at < LARGEST_RECORD && is_space(peek(self, at)))
        at++;
    return self->has_rows && !strchr("{[]", peek(self, at));
}

/* Passes what lies between records, and returns the byte after that. */
static char find_record(keel_json_records *self) {
    for (char byte; (byte = peek(self, 0)); pass(self, 1)) {
        if (byte == '[' && !self->list_line && !opens_row(self))
            self->list_line = self->lines + 1;
        else if (byte == ']' && self->list_line)
            self->list_line = 0;
        else if (byte != ',' && !is_space(byte))
            return byte;
    }
    return '\0';
}

/* A record that has lost its end stops where JSON could not go on, so that the error is on its own
 * line: at a line's end in a string, or before an object that follows no comma. */
static int64_t measure_record(keel_json_records *self) {
    int64_t length = 0, depth = 0;
    bool in_string = false, is_escaped = false;
    char last = ',';
    for (int64_t at = 0; at <= LARGEST_RECORD; at++) {
        char byte = peek(self, at);
        if (!byte ||
            (in_string ? byte == '\n' || byte == '\r' : byte == '{' && !strchr("[,:", last)))
            return length;
        if (in_string) {
            in_string = is_escaped || byte != '"';
            is_escaped = !is_escaped && byte == '\\';
        } else if (is_space(byte)) {
            continue;
        } else {
            in_string = byte == '"';
            depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
            last = byte;
        }
        length = at + 1;
        if (depth == 0)
            return length;
    }
    (void)KEEL_BAD_DATA(self->memory,
                        "%s:%" PRId64 ": the record is longer than the limit of %d bytes. The file "
                        "must be a list of records, or have one on each line",
                        self->path, self->line, LARGEST_RECORD);
    return 0;
}

/* Pandas writes NaN for a missing value, and an id may have more digits than Jansson takes. */
static bool respell(keel_memory *memory, const char *at, const char *end, keel_text *out) {
    for (size_t length; at < end && keel_sound(memory); at += length) {
        length = keel_json_token_length(at);
        length = length < (size_t)(end - at) ? length : (size_t)(end - at);
        bool is_missing = keel_span_is((keel_span){at, length}, "NaN");
        keel_text_add(memory, out, is_missing ? "null" : at, is_missing ? 4 : length);
        if (length > SAFE_DIGITS && strspn(at, "-0123456789") == length)
            keel_text_add(memory, out, ".0", 2);
    }
    return keel_sound(memory);
}

static void refuse_record(const keel_json_records *self, const json_error_t *problem) {
    const char *cause = json_error_code(problem) == json_error_null_character
                            ? "a string holds \\u0000"
                        : json_error_code(problem) == json_error_premature_end_of_input
                            ? "it ends before the record does"
                            : problem->text;
    if (problem->line <= 1)
        (void)KEEL_BAD_DATA(self->memory, "%s:%" PRId64 ": bad JSON at column %" PRId64 ": %s",
                            self->path, self->line, self->column + problem->column, cause);
    (void)KEEL_BAD_DATA(self->memory,
                        "%s:%" PRId64 ": bad JSON at column %d, in the record that starts on line "
                        "%" PRId64 ": %s",
                        self->path, self->line + problem->line - 1, problem->column, self->line,
                        cause);
}

static json_t *parse_record(const keel_json_records *self, int64_t length) {
    const char *start = self->text.items + self->next;
    json_error_t problem;
    errno = 0;
    json_t *record = json_loadb(start, (size_t)length, JSON_REJECT_DUPLICATES, &problem);
    keel_text plain = {0};
    if (!record && errno != ENOMEM && respell(self->memory, start, start + length, &plain))
        record = json_loadb(plain.items, (size_t)plain.count, JSON_REJECT_DUPLICATES, &problem);
    if (!record && errno == ENOMEM)
        keel_error_set(self->memory->error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    else if (!record)
        refuse_record(self, &problem);
    keel_free(self->memory, plain.items);
    return record;
}

bool keel_find_json_record(keel_json_records *self) {
    pass(self, (int64_t)self->found.length);
    self->found.length = 0;
    json_decref(self->record);
    self->record = NULL;
    char first = find_record(self);
    self->shares_line = self->line == self->lines + 1;
    self->line = self->lines + 1;
    self->number++;
    if (!first && self->list_line)
        return KEEL_BAD_DATA(self->memory,
                             "%s:%" PRId64 ": the file is cut off: the list that starts on line "
                             "%" PRId64 " has no end",
                             self->path, self->line, self->list_line);
    if (first && first != '{' && first != '[')
        return KEEL_BAD_DATA(self->memory,
                             "%s:%" PRId64 ": bad JSON at column %" PRId64
                             ": a record must start with {. The file must be JSON or JSON Lines",
                             self->path, self->line, self->column + 1);
    int64_t length = first ? measure_record(self) : 0;
    if (length == 0)
        return false;
    self->found = (keel_span){self->text.items + self->next, (size_t)length};
    return keel_sound(self->memory);
}

bool keel_parse_json_record(keel_json_records *self) {
    self->record = parse_record(self, (int64_t)self->found.length);
    return self->record && keel_sound(self->memory);
}

bool keel_next_json_record(keel_json_records *self) {
    return keel_find_json_record(self) && keel_parse_json_record(self);
}

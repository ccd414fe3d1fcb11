#include "data/table/scanner.h"

#define EACH_BYTE 0x0101010101010101u

enum {
    ROWS_THAT_TELL = 8 /* that a quote opens no cell */
};

static bool ends_line(char character) {
    return character == '\n' || character == '\r';
}

static bool ends_cell(char character, char separator) {
    return character == separator || ends_line(character) ||
           (separator == ' ' && character == '\t');
}

/* The top bit of the first byte that equals the character; those after it may be set wrongly. */
static uint64_t find_byte(uint64_t word, char character) {
    word ^= EACH_BYTE * (unsigned char)character;
    return (word - EACH_BYTE) & ~word & (EACH_BYTE << 7);
}

/* Eight bytes at a time, so that a cell's length seldom costs a mispredicted branch. */
static inline const char *find_cell_end(const char *at, char separator) {
    for (uint64_t word;; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        uint64_t found = find_byte(word, separator) | find_byte(word, '\n') | find_byte(word, '\r');
        if (separator == ' ')
            found |= find_byte(word, '\t');
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
}

static const char *skip_spaces(const char *at, char separator) {
    while (*at == ' ' || (*at == '\t' && separator != '\t'))
        at++;
    return at;
}

/* Whether a quote is escaped by the character at `at`. A backslash does so only where the quote
 * cannot be the closing one, since a Windows path may end with a backslash. */
static bool escapes_quote(const char *at, char separator) {
    if (at[1] != '"')
        return false;
    return *at == '"' || (*at == '\\' && !ends_cell(at[2], separator) &&
                          (at[2] != '"' || ends_cell(at[3], separator)));
}

static keel_span unescape(keel_scanner *scanner, const char *at, const char *close) {
    keel_text *scratch = &scanner->unescaped;
    /* No later cell of the record can then make it move. */
    if (scratch->count == 0 &&
        !KEEL_RESERVE(scanner->memory, scratch, scanner->end - at + KEEL_SCANNER_PADDING))
        return (keel_span){at, 0};
    char *start = scratch->items + scratch->count, *out = start;
    for (; at < close; at++) {
        at += escapes_quote(at, scanner->separator) || (at[0] == '\r' && at[1] == '\n');
        *out++ = *at;
    }
    scratch->count += out - start;
    return (keel_span){start, (size_t)(out - start)};
}

/* Whether each line from the record's first to that of `close` is a row as wide as the last one. A
 * quoted text's lines are not: together they have the tabs of one row, and perhaps indents. */
static bool spans_rows(const keel_scanner *scanner, const char *close) {
    const char *at = scanner->at;
    int rows = 0;
    while (at < scanner->end && at <= close && rows < ROWS_THAT_TELL) {
        int64_t cells = 1;
        bool is_indented = rows > 0 && *at == '\t';
        for (; !ends_line(*at); at++)
            cells += *at == '\t';
        if (is_indented || cells == 1 || cells != scanner->cells.count)
            return false;
        while (at < scanner->end && ends_line(*at))
            at++;
        rows++;
    }
    return rows == ROWS_THAT_TELL || close < scanner->end || scanner->is_at_end;
}

/* Returns the end of the cell, or NULL if its quotes are not closed. */
static const char *scan_quoted(keel_scanner *scanner, const char *open, int64_t *lines,
                               keel_span *cell) {
    char separator = scanner->separator;
    const char *close = open + 1;
    bool has_escapes = false;
    int64_t line_ends = 0;
    for (; close < scanner->end; close++) {
        if (escapes_quote(close, separator)) {
            has_escapes = true;
            close++;
        } else if (*close == '"') {
            break;
        } else if (ends_line(*close)) {
            has_escapes = true;
            line_ends += *close == '\n' || close[1] != '\n';
        }
    }
    if (line_ends > 0 && scanner->may_lack_quoting && spans_rows(scanner, close)) {
        *cell = (keel_span){open, (size_t)(find_cell_end(open, separator) - open)};
        return open + cell->length;
    }
    if (close >= scanner->end)
        return NULL;
    const char *after = separator == ' ' ? close + 1 : skip_spaces(close + 1, separator);
    if (!ends_cell(*after, separator)) {
        /* The quote was part of the text, as in: "Big" Joe */
        after = find_cell_end(line_ends > 0 ? open : close, separator);
        *cell = (keel_span){open, (size_t)(after - open)};
        return after;
    }
    *lines += line_ends;
    *cell = has_escapes ? unescape(scanner, open + 1, close)
                        : (keel_span){open + 1, (size_t)(close - open - 1)};
    return after;
}

static bool scan_packed(keel_scanner *scanner) {
    const char *at = scanner->at + sizeof scanner->line;
    memcpy(&scanner->line, scanner->at, sizeof scanner->line);
    for (scanner->cells.count = 0; *at != KEEL_PACKED_END;) {
        keel_span cell = keel_span_of(at + 1);
        if (!KEEL_PUSH(scanner->memory, &scanner->cells, cell))
            return false;
        at += cell.length + 2;
    }
    scanner->at = at + 1;
    return true;
}

bool keel_scan_record(keel_scanner *scanner) {
    const char *at = scanner->at, separator = scanner->separator;
    int64_t lines = 1, count = 0;
    if (at >= scanner->end)
        return false;
    if (scanner->is_packed)
        return scan_packed(scanner);
    scanner->unescaped.count = 0;
    for (;; at++) {
        if (*at == ' ' || *at == '\t')
            at = skip_spaces(at, separator);
        if (separator == ' ' && ends_line(*at) && count > 0)
            break;
        if (!KEEL_RESERVE(scanner->memory, &scanner->cells, count + 1))
            return false;
        keel_span *cell = &scanner->cells.items[count++];
        if (*at == '"') {
            at = scan_quoted(scanner, at, &lines, cell);
            if (!at)
                return false;
        } else {
            const char *end = find_cell_end(at, separator);
            *cell = (keel_span){at, (size_t)(end - at)};
            at = end;
        }
        if (ends_line(*at))
            break;
    }
    /* Python's csv module on Windows can end lines with two returns. */
    if (at[0] == '\r' && at + 2 < scanner->end && at[1] == '\r' && at[2] == '\n')
        at++;
    scanner->at = at + (at[0] == '\r' && at + 1 < scanner->end && at[1] == '\n' ? 2 : 1);
    scanner->cells.count = count;
    scanner->line = scanner->next_line;
    scanner->next_line += lines;
    return true;
}

void keel_scanner_clear(keel_scanner *scanner) {
    keel_free(scanner->memory, scanner->cells.items);
    keel_free(scanner->memory, scanner->unescaped.items);
}

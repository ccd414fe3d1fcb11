#include "data/table/converter.h"

#include "base/integer.h"

bool keel_put_cell(keel_loose_row *row, int64_t column, keel_packed_kind kind, keel_span text) {
    keel_text *characters = &row->characters;
    if (text.length == 0)
        return true;
    if (!KEEL_RESERVE(row->memory, &row->starts, column + 1) ||
        !KEEL_RESERVE(row->memory, characters, characters->count + (int64_t)text.length + 2))
        return false;
    while (row->starts.count <= column)
        row->starts.items[row->starts.count++] = 0;
    char *out = characters->items + characters->count;
    *out++ = (char)kind;
    row->starts.items[column] = out - characters->items;
    /* As the scanner does, it takes a return and a line feed for one line end. */
    for (size_t i = 0; i < text.length; i++)
        if (text.text[i] != '\r' || i + 1 == text.length || text.text[i + 1] != '\n')
            *out++ = text.text[i];
    *out++ = '\0';
    characters->count = out - characters->items;
    return true;
}

bool keel_pack_row(const keel_loose_row *row, int64_t line, int64_t first, int64_t end,
                   int64_t width, keel_text *packed) {
    width = keel_larger(width, end - first);
    if (!KEEL_RESERVE(row->memory, packed,
                      packed->count + (int64_t)sizeof line + row->characters.count + 2 * width + 1))
        return false;
    char *out = mempcpy(packed->items + packed->count, &line, sizeof line);
    for (int64_t column = first; column < first + width; column++)
        out = stpcpy(out, column < end && keel_has_cell(row, column)
                              ? keel_loose_cell(row, column) - 1
                              : (const char[]){KEEL_PACKED_TEXT, 0}) +
              1;
    *out++ = KEEL_PACKED_END;
    packed->count = out - packed->items;
    return true;
}

void keel_loose_row_clear(keel_loose_row *row) {
    keel_free(row->memory, row->characters.items);
    keel_free(row->memory, row->starts.items);
}

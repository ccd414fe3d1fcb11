#include "data/table/cells.h"

#include "base/integer.h"

enum {
    /* Pieces double up to a size that, with the allocator's header, is given back when freed. */
    FIRST_PIECE = 1 << 9,
    MOST_DOUBLINGS = 11,
    HEADER_ROOM = 128
};

bool keel_add_cell_text(keel_memory *memory, keel_cell_texts *texts, keel_span cell) {
    int64_t length = (int64_t)strnlen(cell.text, cell.length), count = texts->pieces.count;
    if (count == 0 ||
        texts->pieces.items[count - 1].count + length >= texts->pieces.items[count - 1].capacity) {
        int64_t size =
            keel_larger(((int64_t)FIRST_PIECE << keel_smaller(count, MOST_DOUBLINGS)) - HEADER_ROOM,
                        length + 1);
        keel_text fresh = {.items = keel_allocate(memory, (size_t)size), .capacity = size};
        if (!fresh.items || !KEEL_PUSH(memory, &texts->pieces, fresh)) {
            keel_free(memory, fresh.items);
            return false;
        }
    }
    keel_text *piece = &texts->pieces.items[texts->pieces.count - 1];
    memcpy(piece->items + piece->count, cell.text, (size_t)length);
    piece->count += length;
    piece->items[piece->count++] = '\0';
    return true;
}

void keel_cell_texts_clear(keel_memory *memory, keel_cell_texts *texts) {
    for (int64_t i = 0; i < texts->pieces.count; i++)
        keel_free(memory, texts->pieces.items[i].items);
    keel_free(memory, texts->pieces.items);
    *texts = (keel_cell_texts){0};
}

bool keel_next_cell(keel_cell_cursor *cursor) {
    while (cursor->row < cursor->lines->count) {
        if (cursor->at == cursor->texts->pieces.items[cursor->piece].count) {
            cursor->piece++;
            cursor->at = 0;
        }
        cursor->cell = keel_span_of(cursor->texts->pieces.items[cursor->piece].items + cursor->at);
        cursor->at += (int64_t)cursor->cell.length + 1;
        cursor->line = cursor->lines->items[cursor->row++];
        if (cursor->line >= 0)
            return true;
    }
    return false;
}

void keel_free_passed_cells(keel_memory *memory, const keel_cell_cursor *cursor) {
    keel_text *pieces = cursor->texts->pieces.items;
    for (int64_t i = cursor->piece - 1; i >= 0 && pieces[i].items; i--) {
        keel_free(memory, pieces[i].items);
        pieces[i].items = NULL;
    }
}

/* The common case of keel_read_number, with the same result, eight characters at a time. */
#ifndef KEEL_DATA_TABLE_SHORT_NUMBER_H
#define KEEL_DATA_TABLE_SHORT_NUMBER_H

#include "base/text.h"

#define KEEL_EACH_BYTE 0x0101010101010101u

typedef struct keel_digits {
    uint64_t value;
    size_t count;
    size_t mark; /* how far from the end the mark stands, counted from 1; or 0 */
} keel_digits;

/* Takes 1 to 8 characters: digits, and at most one mark. It reads 8 bytes, whatever they are. */
static inline bool keel_read_digits(const char *text, size_t length, char mark, keel_digits *read) {
    uint64_t digits;
    memcpy(&digits, text, sizeof digits);
    /* The last character goes to the top byte, and zeros come in before the first. */
    digits = (digits ^ KEEL_EACH_BYTE * '0') << 8 * (sizeof digits - length);
    uint64_t others = ((digits + KEEL_EACH_BYTE * (0x80 - 10)) | digits) & KEEL_EACH_BYTE * 0x80;
    *read = (keel_digits){.count = length};
    if (others) {
        read->mark = (size_t)__builtin_clzll(others) / 8 + 1;
        if ((others & (others - 1)) || text[length - read->mark] != mark)
            return false;
        uint64_t before = (others >> 7) - 1;
        digits = (digits & before) << 8 | (digits & ~(before << 8 | 0xFF));
        read->count--;
    }
    /* Neighbours join into pairs, fours and then all eight. */
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FFu;
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFFu;
    read->value = (digits * 10000 + (digits >> 32)) & 0xFFFFFFFFu;
    return true;
}

/* Takes an optional minus, and up to 18 significant digits with at most one mark. False says only
 * that the cell is something else. It reads up to 8 bytes past the cell's end. */
static inline bool keel_read_short_number(keel_span cell, char mark, double *value) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    size_t negative = *cell.text == '-', length = cell.length - negative,
           done = (length - 1) % 8 + 1;
    const char *text = cell.text + negative;
    keel_digits all, more;
    if (length - 1 >= (size_t)KEEL_COUNT(powers) || !keel_read_digits(text, done, mark, &all))
        return false;
    for (; done < length; done += 8) {
        if (!keel_read_digits(text + done, 8, mark, &more) || (all.mark && more.mark) ||
            all.value >= (more.mark ? 100000000000u : 10000000000u))
            return false;
        all = (keel_digits){all.value * (more.mark ? 10000000 : 100000000) + more.value, 1,
                            all.mark ? all.mark + 8 : more.mark};
    }
    double whole = (double)(((int64_t)all.value ^ -(int64_t)negative) + (int64_t)negative);
    *value = all.mark ? whole / powers[all.mark - 1] : whole;
    return all.count > 0;
}

#endif

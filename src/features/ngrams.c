#include "features/ngrams.h"

#include "base/ascii.h"
#include "base/integer.h"
#include "features/cell.h"
#include "features/spelling.h"

#include <utf8proc.h>

#define FNV_START 0xCBF29CE484222325u
#define FNV_PRIME 0x100000001B3u

enum {
    LONGEST_TEXT = 1000, /* bytes that are read */
    FILTER_WORDS = 64
};

typedef enum role {
    SEPARATES,
    JOINS,       /* a letter or a digit */
    FOLLOWS,     /* a mark, which belongs to the character before it */
    STANDS_ALONE /* a symbol, or a letter of a script that has no spaces */
} role;

typedef struct bag {
    float *ids;
    int64_t count, slots;
    uint64_t buckets;
    uint64_t filter[FILTER_WORDS]; /* spares most ids the search for a twin */
} bag;

static bool lacks_spaces(int32_t point) {
    static const int32_t ranges[][2] = {
        {0x0E00, 0x109F},  /* Thai, Lao, Tibetan and Myanmar */
        {0x1780, 0x17FF},  /* Khmer */
        {0x2E80, 0x9FFF},  /* Han and kana */
        {0xF900, 0xFAFF},  /* more Han */
        {0xFF66, 0xFF9F},  /* narrow kana */
        {0x20000, 0x3FFFF} /* rarer Han */
    };
    for (int i = 0; i < KEEL_COUNT(ranges); i++)
        if (point >= ranges[i][0] && point <= ranges[i][1])
            return true;
    return false;
}

/* Of the character that the text starts with. */
static role role_of(keel_span text, size_t *length) {
    *length = 1;
    if ((unsigned char)*text.text < 0x80)
        return keel_is_letter(*text.text) || keel_is_digit(*text.text) ? JOINS : SEPARATES;
    int32_t point;
    utf8proc_ssize_t bytes =
        utf8proc_iterate((const uint8_t *)text.text, (utf8proc_ssize_t)text.length, &point);
    if (bytes <= 0)
        return SEPARATES;
    *length = (size_t)bytes;
    utf8proc_category_t category = utf8proc_category(point);
    if (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME)
        return FOLLOWS;
    /* What this Unicode has not yet assigned is most likely a new emoji. */
    if (category == UTF8PROC_CATEGORY_SO || category == UTF8PROC_CATEGORY_CN)
        return STANDS_ALONE;
    return category > UTF8PROC_CATEGORY_NO ? SEPARATES : lacks_spaces(point) ? STANDS_ALONE : JOINS;
}

/* Takes the next word off the text. It is empty at the end. */
static keel_span next_word(keel_span *text) {
    keel_span word = {0};
    for (role first = SEPARATES; text->length > 0;) {
        size_t length;
        role own = role_of(*text, &length);
        if (word.length > 0 && own != FOLLOWS && (own != JOINS || first != JOINS))
            break;
        if (word.length == 0 && (own == JOINS || own == STANDS_ALONE)) {
            word.text = text->text;
            first = own;
        }
        word.length += word.text ? length : 0;
        *text = (keel_span){text->text + length, text->length - length};
    }
    return word;
}

static uint64_t feed_byte(uint64_t hash, char byte) {
    return (hash ^ (unsigned char)byte) * FNV_PRIME;
}

static uint64_t feed(uint64_t hash, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        hash = feed_byte(hash, text[i]);
    return hash;
}

static void add(bag *self, uint64_t hash) {
    uint64_t id = keel_mix_bits(hash) % self->buckets, bit = (uint64_t)1 << id % 64,
             *filter = &self->filter[id / 64 % FILTER_WORDS];
    for (int64_t i = 0; (*filter & bit) && i < self->count; i++)
        if (self->ids[i] == (float)id)
            return;
    *filter |= bit;
    if (self->count < self->slots)
        self->ids[self->count++] = (float)id;
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static size_t after_character(keel_span word, size_t at) {
    do
        at++;
    while (at < word.length && continues_character(word.text[at]));
    return at;
}

/* Each character with its neighbours, for which < and > stand at the word's ends. */
static void add_trigrams(bag *self, keel_span word) {
    if (after_character(word, 0) == word.length)
        return;
    for (size_t before = 0, at = 0; at < word.length && self->count < self->slots;) {
        size_t next = after_character(word, at),
               end = next < word.length ? after_character(word, next) : next;
        uint64_t hash = feed_byte(FNV_START, '#');
        hash = feed(at == 0 ? feed_byte(hash, '<') : hash, word.text + before, end - before);
        add(self, next == word.length ? feed_byte(hash, '>') : hash);
        before = at;
        at = next;
    }
}

int64_t keel_hash_ngrams(keel_memory *memory, keel_span cell, int64_t slots, int64_t buckets,
                         keel_cell_scratch *scratch, float *ids) {
    bag self = {.ids = ids, .slots = slots, .buckets = (uint64_t)buckets};
    cell = keel_trim(cell);
    if (cell.length > LONGEST_TEXT)
        for (cell.length = LONGEST_TEXT;
             cell.length > 0 && continues_character(cell.text[cell.length]);)
            cell.length--;
    keel_span text =
        keel_is_always_gap(cell) ? keel_span_of("") : keel_fold_case(memory, cell, &scratch->key);
    keel_span word, rest = text;
    while (self.count < slots && (word = next_word(&rest)).length > 0)
        add(&self, feed(FNV_START, word.text, word.length));
    rest = text;
    for (keel_span last = next_word(&rest);
         self.count < slots && (word = next_word(&rest)).length > 0; last = word)
        add(&self,
            feed(feed_byte(feed(FNV_START, last.text, last.length), ' '), word.text, word.length));
    rest = text;
    while (self.count < slots && (word = next_word(&rest)).length > 0)
        add_trigrams(&self, word);
    for (int64_t i = self.count; i < slots; i++)
        ids[i] = -1;
    return self.count;
}

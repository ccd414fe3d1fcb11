/* Unicode's four normal forms, by utf8proc's tables. It is asked about one character and its marks
 * at a time, so that each keeps its origin. */
#include "base/escape.h"
#include "text/characters.h"
#include "text/rewriting.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    MOST_PARTS = 32, /* of one character; Unicode promises 18 */
    POINT_BITS = 21,
    CLASS_SHIFT = 56
};

/* Hugging Face's tables are of Unicode 9, so they leave alone what came later. The first is a
 * vowel that some versions of utf8proc take for a Hangul syllable's empty end, and drop. */
static const keel_character_range untouched[] = {
    {0x11A7, 0x11A7},   {0x7FD, 0x7FD},     {0x897, 0x89F},     {0x8CA, 0x8D3},
    {0x9FE, 0x9FE},     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},
    {0x1715, 0x1715},   {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},
    {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x105C0, 0x105FF},
    {0x10780, 0x107BF}, {0x10D00, 0x10D8F}, {0x10E80, 0x10FAF}, {0x11070, 0x11070},
    {0x1133B, 0x1133B}, {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x1184F},
    {0x11900, 0x11AAF}, {0x11D00, 0x11F5F}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F},
    {0x16FF0, 0x16FF1}, {0x1CC00, 0x1CEBF}, {0x1E030, 0x1E7FF}, {0x1F16C, 0x1F16C},
    {0x1FBF0, 0x1FBF9}};

/* A character and the marks after it, which the next character may yet join. */
typedef struct cluster {
    keel_draft *draft;
    bool composes;
    KEEL_ARRAY(int32_t) points;
    KEEL_ARRAY(size_t) origins; /* of all that went into it */
    KEEL_ARRAY(uint64_t) keys;
} cluster;

static bool is_untouched(uint32_t point) {
    for (int i = 0; point >= 0x700 && i < KEEL_COUNT(untouched); i++)
        if (point >= untouched[i].first && point <= untouched[i].last)
            return true;
    return false;
}

static uint64_t combining_class(int32_t point) {
    return (uint64_t)utf8proc_get_property(point)->combining_class;
}

static int by_key(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

static int64_t compose(int32_t *points, int64_t count) {
    return utf8proc_normalize_utf32(points, count, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
}

/* utf8proc's own ordering of marks takes quadratic time. */
static void settle(cluster *self) {
    int64_t count = self->points.count;
    int32_t *points = self->points.items;
    if (count < 2 || !KEEL_RESERVE(self->draft->memory, &self->keys, count))
        return;
    for (int64_t i = 0; i < count; i++)
        self->keys.items[i] = combining_class(points[i]) << CLASS_SHIFT |
                              (uint64_t)i << POINT_BITS | (uint64_t)points[i];
    qsort(self->keys.items, (size_t)count, sizeof(uint64_t), by_key);
    for (int64_t i = 0; i < count; i++)
        points[i] = (int32_t)(self->keys.items[i] % (1 << POINT_BITS));
    if (self->composes)
        self->points.count = compose(points, count);
}

/* The marks that are left take the last origins. */
static void release(cluster *self) {
    int64_t joined = self->origins.count - self->points.count;
    for (int64_t i = 0; i < self->points.count; i++)
        keel_draft_insert_character(self->draft, (uint32_t)self->points.items[i],
                                    self->origins.items[i == 0 ? 0 : joined + i]);
    self->points.count = self->origins.count = 0;
}

static void add_part(cluster *self, int32_t point, size_t origin) {
    keel_memory *memory = self->draft->memory;
    if (combining_class(point) == 0) {
        settle(self);
        if (self->composes && self->points.count == 1) {
            int32_t pair[] = {self->points.items[0], point};
            if (compose(pair, 2) == 1) {
                self->points.items[0] = pair[0];
                return;
            }
        }
        release(self);
    }
    if (KEEL_PUSH(memory, &self->origins, origin))
        (void)KEEL_PUSH(memory, &self->points, point);
}

/* Of ASCII, only the last character before another kind can change. */
static size_t skip_ascii(keel_span text, size_t at) {
    size_t end = at;
    while (end < text.length && !(text.text[end] & 0x80))
        end++;
    return end > at && end < text.length ? end - 1 : end;
}

void keel_rewrite_form(keel_rewrite *step, keel_passage passage, keel_draft *draft) {
    cluster self = {.draft = draft, .composes = step->composes};
    int options = UTF8PROC_DECOMPOSE | (step->is_compatible ? UTF8PROC_COMPAT : 0);
    keel_span text = passage.span;
    for (size_t at = 0, end; at < text.length; at = end) {
        const char *next = text.text + at;
        uint32_t point = keel_read_character(&next);
        end = is_untouched(point) ? (size_t)(next - text.text) : skip_ascii(text, at);
        if (end > at) {
            settle(&self);
            release(&self);
            keel_draft_copy(draft, keel_passage_part(passage, at, end));
            continue;
        }
        end = (size_t)(next - text.text);
        int32_t parts[MOST_PARTS];
        int64_t count = utf8proc_decompose_char((int32_t)point, parts, MOST_PARTS,
                                                (utf8proc_option_t)options, &(int){0});
        for (int64_t i = 0; i < count && i < MOST_PARTS; i++)
            add_part(&self, parts[i], keel_origin_of(passage, at));
    }
    settle(&self);
    release(&self);
    keel_free(draft->memory, self.points.items);
    keel_free(draft->memory, self.origins.items);
    keel_free(draft->memory, self.keys.items);
}

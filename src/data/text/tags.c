#include "data/text/tags.h"

#include "base/ascii.h"
#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    TIMES_RARER = 4, /* than the usual spelling, for a typo */
    FEWEST_TO_JUDGE = 10
};

char keel_span_letter(const char *tag) {
    char letter = keel_capital_letter(*tag);
    if (letter == 'O')
        return tag[1] == '\0' ? 'O' : '\0';
    return (char)(letter && strchr("BIMELSU", letter) &&
                          (tag[1] == '\0' ? letter == *tag : tag[1] == '-' || tag[1] == '_')
                      ? letter
                      : '\0');
}

bool keel_tags_mark_spans(const keel_vocabulary *tags) {
    int64_t count = keel_vocabulary_count(tags), marking = 0;
    bool has_outside = false, has_start = false, has_kind = false;
    for (int64_t i = 0; i < count; i++) {
        const char *tag = keel_vocabulary_text(tags, i);
        char letter = keel_span_letter(tag);
        marking += letter != '\0';
        has_outside |= letter == 'O';
        has_start |= letter == 'B' || letter == 'I';
        has_kind |= letter && tag[1] && tag[2];
    }
    return marking == count || (has_start && 2 * marking > count) || (has_outside && has_kind);
}

/* What all spellings of a tag share: its number among `keys`. */
static int64_t key_of(keel_memory *memory, keel_vocabulary *keys, const char *tag,
                      keel_text *scratch) {
    scratch->count = 0;
    if (!keel_text_add(memory, scratch, strcmp(tag, "0") == 0 ? "o" : tag, strlen(tag)))
        return -1;
    keel_lower_case(scratch->items);
    if (scratch->count > 1 && strchr("_ ", scratch->items[1]))
        scratch->items[1] = '-';
    return keel_vocabulary_add(memory, keys, keel_span_of(scratch->items));
}

typedef struct spelling {
    const char *text;
    int64_t count, key, line;
} spelling;

/* Those of the corpus's tags, and then those of `trained`, which outnumber any. */
static spelling *list_spellings(const keel_corpus *corpus, const keel_vocabulary *trained,
                                int64_t count) {
    int64_t own = keel_vocabulary_count(&corpus->tags);
    spelling *all = keel_allocate_zeroed(corpus->memory, (size_t)count, sizeof *all);
    keel_vocabulary keys = {0};
    keel_text scratch = {0};
    for (int64_t i = 0; all && i < count; i++) {
        const char *text = i < own ? keel_vocabulary_text(&corpus->tags, i)
                                   : keel_vocabulary_text(trained, i - own);
        all[i] = (spelling){text, i < own ? 0 : INT64_MAX,
                            key_of(corpus->memory, &keys, text, &scratch)};
    }
    for (int64_t i = corpus->tokens.count - 1; all && i >= 0; i--) {
        all[corpus->tokens.items[i].tag].count++;
        all[corpus->tokens.items[i].tag].line = corpus->tokens.items[i].line;
    }
    keel_vocabulary_free(corpus->memory, &keys);
    keel_free(corpus->memory, scratch.items);
    return all;
}

static const spelling *usual_spelling(const spelling *all, int64_t count, const spelling *given) {
    const spelling *usual = given;
    for (const spelling *other = all; other < all + count; other++)
        if (other->key == given->key && other->count > usual->count)
            usual = other;
    return given->count == 1 || usual->count / TIMES_RARER >= given->count ? usual : given;
}

void keel_normalize_tags(keel_corpus *corpus, const keel_vocabulary *trained) {
    keel_memory *memory = corpus->memory;
    int64_t own = keel_vocabulary_count(&corpus->tags),
            count = own + (trained ? keel_vocabulary_count(trained) : 0);
    if (!keel_sound(memory) || own == 0 || !keel_tags_mark_spans(trained ? trained : &corpus->tags))
        return;
    spelling *all = list_spellings(corpus, trained, count);
    int32_t *numbers = keel_allocate_zeroed(memory, (size_t)own, sizeof *numbers);
    keel_vocabulary normalized = {0};
    for (int64_t i = 0; i < own && keel_sound(memory); i++) {
        bool is_trained = trained && keel_vocabulary_find(trained, keel_span_of(all[i].text)) >= 0;
        const spelling *usual = is_trained ? &all[i] : usual_spelling(all, count, &all[i]);
        numbers[i] = (int32_t)keel_vocabulary_add(memory, &normalized, keel_span_of(usual->text));
        if (usual != &all[i])
            keel_add_note(memory, "%s:%" PRId64 ": the tag \"%s\" is read as \"%s\"", corpus->path,
                          all[i].line + 1, all[i].text, usual->text);
    }
    for (int64_t i = 0; i < corpus->tokens.count && keel_sound(memory); i++)
        corpus->tokens.items[i].tag = numbers[corpus->tokens.items[i].tag];
    keel_vocabulary_free(memory, &corpus->tags);
    corpus->tags = normalized;
    keel_free(memory, numbers);
    keel_free(memory, all);
}

void keel_note_on_stray_tags(const keel_corpus *corpus) {
    int64_t count = 0, first = 0;
    for (int64_t i = corpus->tokens.count - 1; i >= 0; i--) {
        if (!keel_span_letter(keel_vocabulary_text(&corpus->tags, corpus->tokens.items[i].tag))) {
            count++;
            first = i;
        }
    }
    if (count > 0 && keel_tags_mark_spans(&corpus->tags))
        keel_add_note(corpus->memory,
                      "%s:%" PRId64 ": the tag \"%s\" marks no span; F1 takes %" PRId64
                      " such token%s for O",
                      corpus->path, corpus->tokens.items[first].line + 1,
                      keel_vocabulary_text(&corpus->tags, corpus->tokens.items[first].tag), count,
                      keel_plural(count));
}

static bool is_odd(const char *tag, bool among_spans) {
    return !keel_span_letter(tag) &&
           (among_spans ? strlen(tag) > 1 : strpbrk(tag, "abcdefghijklmnopqrstuvwxyz") != NULL);
}

bool keel_starts_with_odd_tag(const keel_corpus *corpus) {
    bool among_spans = keel_tags_mark_spans(&corpus->tags);
    if (corpus->tokens.count < FEWEST_TO_JUDGE ||
        !is_odd(keel_vocabulary_text(&corpus->tags, 0), among_spans))
        return false;
    int64_t odd = 0;
    const char *first_line = keel_corpus_line(corpus, corpus->tokens.items->line);
    for (const keel_token *token = corpus->tokens.items + 1;
         token < corpus->tokens.items + corpus->tokens.count; token++) {
        if (token->tag == 0 && strcmp(keel_corpus_line(corpus, token->line), first_line) != 0)
            return false;
        odd += is_odd(keel_vocabulary_text(&corpus->tags, token->tag), among_spans);
    }
    return 100 * odd <= corpus->tokens.count;
}

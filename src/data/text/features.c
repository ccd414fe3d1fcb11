#include "data/text/features.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "base/integer.h"
#include "data/messages.h"
#include "features/cell.h"

#define FIRST_FEATURE "*" /* which every word has */

enum {
    PREFIXES = 3,
    SUFFIXES = 4,
    WHOLE_WORD = KEEL_WORD_FEATURES - 1,
    LONGEST_SHAPE = 8
};

_Static_assert(2 + PREFIXES + SUFFIXES == WHOLE_WORD, "the features are counted wrongly");

static bool continues_character(char byte) {
    return (byte & 0xC0) == 0x80;
}

/* "Mid-1990s" is "Aa-0a". */
static void add_shape(keel_memory *memory, keel_text *text, const char *word, const char *lower) {
    char last = 0;
    for (size_t i = 0; word[i] && text->count < LONGEST_SHAPE; i++) {
        size_t length = (size_t)keel_larger(keel_character_length(word + i), 1);
        char kind = word[i];
        if (keel_is_digit(kind))
            kind = '0';
        else if (keel_is_letter(kind) || length > 1)
            kind = memcmp(word + i, lower + i, length) != 0 ? 'A' : 'a';
        if (kind != last)
            keel_text_add(memory, text, &kind, 1);
        last = kind;
        i += length - 1;
    }
}

/* Sets `text` to the feature, with a letter for its kind. False if the word is too short to have
 * it. */
static bool spell_feature(keel_memory *memory, keel_text *text, const char *word,
                          const keel_text *lower, int feature) {
    const char *begin = lower->items, *end = begin + lower->count;
    bool is_prefix = feature >= 2 && feature < 2 + PREFIXES,
         is_suffix = feature >= 2 + PREFIXES && feature < WHOLE_WORD;
    text->count = 0;
    keel_text_add(memory, text,
                  feature == 0   ? FIRST_FEATURE
                  : feature == 1 ? "="
                  : is_prefix    ? "<"
                  : is_suffix    ? ">"
                                 : " ",
                  1);
    if (feature == 1)
        add_shape(memory, text, word, lower->items);
    const char *cut = is_prefix ? begin : end;
    for (int left = is_prefix   ? feature - 1
                    : is_suffix ? feature - 1 - PREFIXES
                                : 0;
         left > 0; left--) {
        if (cut == (is_prefix ? end : begin))
            return false;
        do
            cut += is_prefix ? 1 : -1;
        while (cut > begin && continues_character(*cut));
    }
    if (feature > 1)
        keel_text_add(memory, text, is_suffix ? cut : begin,
                      (size_t)(is_suffix ? end - cut : cut - begin));
    return keel_sound(memory);
}

static const char *lower_word(const keel_corpus *corpus, int64_t number, keel_text *lower) {
    const char *word = keel_vocabulary_text(&corpus->words, number);
    lower->count = 0;
    if (keel_text_add(corpus->memory, lower, word, strlen(word)))
        keel_lower_case(lower->items);
    return word;
}

bool keel_collect_features(const keel_corpus *corpus, const int64_t *sentences, int64_t count,
                           keel_vocabulary *features) {
    keel_memory *memory = corpus->memory;
    bool *is_done = keel_allocate_zeroed(memory, (size_t)keel_vocabulary_count(&corpus->words),
                                         sizeof *is_done);
    keel_vocabulary seen = {0};
    keel_text text = {0}, lower = {0};
    for (int64_t i = 0; is_done && i < count; i++) {
        int64_t sentence = sentences ? sentences[i] : i;
        for (int64_t token = keel_sentence_start(corpus, sentence);
             token < corpus->ends.items[sentence]; token++) {
            int32_t number = corpus->tokens.items[token].word;
            const char *word = is_done[number] ? NULL : lower_word(corpus, number, &lower);
            is_done[number] = true;
            for (int feature = 0; word && feature < KEEL_WORD_FEATURES && keel_sound(memory);
                 feature++) {
                if (!spell_feature(memory, &text, word, &lower, feature))
                    continue;
                keel_span spelt = {text.items, (size_t)text.count};
                bool counts = feature == 0 || feature == WHOLE_WORD ||
                              keel_vocabulary_find(&seen, spelt) >= 0;
                keel_vocabulary_add(memory, counts ? features : &seen, spelt);
            }
        }
    }
    keel_free(memory, is_done);
    keel_free(memory, text.items);
    keel_free(memory, lower.items);
    keel_vocabulary_free(memory, &seen);
    return keel_sound(memory);
}

keel_tensor *keel_number_features(keel_context *context, const keel_corpus *corpus,
                                  const keel_vocabulary *features) {
    keel_memory *memory = corpus->memory;
    int64_t words = keel_vocabulary_count(&corpus->words);
    /* The model measures a sentence by the words that have it. */
    if (keel_vocabulary_find(features, keel_span_of(FIRST_FEATURE)) < 0)
        (void)KEEL_BAD_DATA(memory, "the run's vocabulary is damaged: it lacks the feature \"%s\"",
                            FIRST_FEATURE);
    keel_tensor *table =
        keel_full(context, -1, KEEL_I64, KEEL_SHAPE(words + 1, KEEL_WORD_FEATURES));
    int64_t *numbers = (int64_t *)keel_data(table);
    keel_text text = {0}, lower = {0};
    for (int64_t i = 0; numbers && i < words; i++) {
        const char *word = lower_word(corpus, i, &lower);
        for (int feature = 0; feature < KEEL_WORD_FEATURES && keel_sound(memory); feature++)
            if (spell_feature(memory, &text, word, &lower, feature))
                numbers[i * KEEL_WORD_FEATURES + feature] =
                    keel_vocabulary_find(features, (keel_span){text.items, (size_t)text.count});
    }
    keel_free(memory, text.items);
    keel_free(memory, lower.items);
    return table;
}

/* Telling short texts from identifiers, and sizing their features. */
#include "base/ascii.h"
#include "data/messages.h"
#include "data/table/features.h"
#include "features/ngrams.h"

enum {
    TEXTS_TO_STUDY = 500,
    /* So many that few n-grams of a sample share one. */
    TRIAL_BUCKETS = 1 << 20
};

/* Words that spaces part, or a script beyond ASCII, which may have no spaces. */
static bool has_several_words(const char *text) {
    bool has_letter = false, has_space = false;
    for (; *text; text++) {
        if ((unsigned char)*text >= 0x80)
            return true;
        has_letter |= keel_is_letter(text[1]) && (keel_is_letter(text[0]) || *text == ' ');
        has_space |= *text == ' ';
    }
    return has_letter && has_space;
}

/* Nakamura, o'brien and red-wine, but no 7590-VHVEG, xKqTzB or ann@example.org. */
static bool is_one_word(const char *text) {
    int64_t lower = 0, upper = 0;
    for (const char *at = text; *at; at++) {
        lower += keel_is_lower(*at);
        upper += keel_is_upper(*at) && at > text && keel_is_letter(at[-1]);
        if (!keel_is_letter(*at) && !strchr("-_'.,;|", *at))
            return false;
    }
    return lower > 2 * upper;
}

bool keel_is_wordy(const keel_column *column, bool needs_several_words) {
    int64_t studied = 0, wordy = 0, stride = keel_divide_up(column->values.count, TEXTS_TO_STUDY);
    for (int64_t i = 0; i < column->values.count; i += stride) {
        const char *text = keel_vocabulary_text(&column->texts.keys, i);
        if (!keel_is_word(&column->values.items[i]))
            continue;
        studied++;
        wordy += has_several_words(text) || (!needs_several_words && is_one_word(text));
    }
    return 2 * wordy > studied && !keel_has_identifier_name(column->name);
}

bool keel_serves_as_text(const keel_table *table, const keel_column *column) {
    int64_t thin = table->rows - column->stats.missing;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        if (value->absence == KEEL_PRESENT && value->count >= KEEL_ROWS_OF_THIN_VALUE)
            thin -= value->count;
    }
    return !column->is_flagged && column->stats.distinct_texts > KEEL_SMALL_CATEGORY &&
           thin * KEEL_ROWS_PER_THIN_ROW >= table->rows - column->stats.missing &&
           keel_is_wordy(column, true);
}

void keel_fit_texts(keel_table *table, keel_column *column, json_t *described) {
    bool *seen = keel_allocate_zeroed(table->memory, TRIAL_BUCKETS, sizeof *seen);
    int64_t texts_of_size[KEEL_MOST_SLOTS + 1] = {0}, texts = 0, distinct = 0, row = 0,
                                            stride =
                                                keel_divide_up(table->rows - column->stats.missing,
                                                               KEEL_TEXTS_FOR_SIZES);
    for (keel_cell_cursor at = keel_cells_of(table, column); seen && keel_next_cell(&at); row++) {
        float ids[KEEL_MOST_SLOTS];
        int64_t count = keel_is_sampled(row, stride)
                            ? keel_hash_ngrams(table->memory, at.cell, KEEL_MOST_SLOTS,
                                               TRIAL_BUCKETS, &table->scratch, ids)
                            : 0;
        texts += count > 0;
        texts_of_size[count]++;
        for (int64_t i = 0; i < count; i++) {
            distinct += !seen[(int64_t)ids[i]];
            seen[(int64_t)ids[i]] = true;
        }
    }
    keel_free(table->memory, seen);
    int64_t slots = 1, buckets = KEEL_FEWEST_BUCKETS;
    for (int64_t whole = texts_of_size[1]; 100 * whole < KEEL_PERCENT_OF_WHOLE_TEXTS * texts;)
        whole += texts_of_size[++slots];
    while (buckets < distinct && buckets < KEEL_MOST_BUCKETS)
        buckets *= 2;
    keel_json_set(table->memory->error, described, "text",
                  json_pack("{sI sI}", "slots", (json_int_t)keel_round_up(slots, KEEL_SLOT_STEP),
                            "buckets", (json_int_t)buckets));
}

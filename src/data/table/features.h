/* Reading a table as finished rows of features, for the option `features`. docs/features.md has the
 * rules, and docs/formats.md the keys that are fitted here. */
#ifndef KEEL_DATA_TABLE_FEATURES_H
#define KEEL_DATA_TABLE_FEATURES_H

#include "data/table/table.h"

/* Every threshold of those rules. */
enum {
    /* Medians and quantiles are those of about so many rows. */
    KEEL_ROWS_FOR_QUANTILES = 1 << 15,
    /* A number gives its rank too, over so many steps, if scaling leaves one step in so many
     * narrower than this fraction of the scale. */
    KEEL_RANK_STEPS = 32,
    KEEL_STEPS_PER_NARROW_STEP = 4,
    KEEL_NARROW_STEPS_PER_SCALE = 50,

    /* Whole numbers are codes too if half of their values have so many rows each: the first count
     * where there are few values, and else the second. */
    KEEL_FEW_CODES = 32,
    KEEL_ROWS_PER_FEW_CODES = 4,
    KEEL_ROWS_PER_MANY_CODES = 20,

    /* Beyond KEEL_FEW_VALUES, a value needs so many rows for an id of its own. */
    KEEL_FEWEST_ROWS_OF_ID = 2,
    /* The commonest get one, up to so many in a column and so many bytes in a description. */
    KEEL_MOST_IDS = 1 << 18,
    KEEL_MOST_BYTES_OF_IDS = 20000000,
    /* A category with more values gives their frequency too. */
    KEEL_SMALL_CATEGORY = 32,
    /* And its text, if it is wordy and one row in so many has a value with fewer than so many. */
    KEEL_ROWS_PER_THIN_ROW = 10,
    KEEL_ROWS_OF_THIN_VALUE = 10,

    /* Slots hold all the n-grams of so many percent of about so many texts, up to the limit. */
    KEEL_PERCENT_OF_WHOLE_TEXTS = 95,
    KEEL_TEXTS_FOR_SIZES = 1 << 15,
    KEEL_SLOT_STEP = 8,
    KEEL_MOST_SLOTS = 64,
    /* Buckets are a power of two, one or more for each n-gram in those texts. */
    KEEL_FEWEST_BUCKETS = 1 << 6,
    KEEL_MOST_BUCKETS = 1 << 14
};

/* Whether a row is among about one in `stride`, by no pattern that a table could share. */
static inline bool keel_is_sampled(int64_t row, int64_t stride) {
    return stride <= 1 || keel_mix_bits((uint64_t)row) % (uint64_t)stride == 0;
}

/* The functions that fit add their keys to `described`. */

/* fit_numbers.c. The first says whether the whole numbers of a column with an identifier's name
 * recur, over all the rows. The last takes what is scaled of a date, and may reorder it. */
bool keel_identifiers_recur(keel_table *table, keel_column *column);
void keel_fit_numbers(keel_table *table, keel_column *column, json_t *described);
void keel_fit_trend(keel_table *table, double *seconds, json_t *described);

/* For a column with no gaps, whose cells in the table may have lost digits. */
bool keel_numbers_differ(keel_table *table, keel_column *column);

/* Under such a name, as store_id or zipcode, whole numbers need only two rows each to be codes. */
bool keel_has_code_name(const char *name);

/* fit_ids.c. The first is for a category that keel_fit_column has described. */
void keel_fit_category_ids(keel_table *table, keel_column *column, json_t *described);

typedef struct keel_id_choice {
    /* In: a list of values, the rows of each, and those of values that are not listed. */
    const json_t *values;
    int64_t *counts, rare_rows;
    /* Out: a new list. `counts` now has each value's position in it, or -1. */
    json_t *kept, *kept_counts;
    int64_t commonest;
} keel_id_choice;

/* Keeps the values that get an id of their own, and adds the others' rows to `rare_rows`. */
bool keel_choose_ids(const keel_table *table, keel_id_choice *choice);

/* fit_texts.c. The first says whether a column's texts are words of a language, and no serial
 * numbers; the second whether a category is to be text too. */
bool keel_is_wordy(const keel_column *column, bool needs_several_words);
bool keel_serves_as_text(const keel_table *table, const keel_column *column);
void keel_fit_texts(keel_table *table, keel_column *column, json_t *described);

/* fit_dates.c. The first says whether a column holds dates, as it must if it is flagged, and if so
 * settles their format. */
bool keel_find_dates(keel_table *table, keel_column *column);
void keel_fit_date_column(keel_table *table, keel_column *column, json_t *described);

/* giveaway.c. Warns of each column that alone all but decides the target. */
void keel_warn_of_giveaways(const keel_table *table, const keel_dataset *dataset);

/* features.c. The first gives each text that found no room in a listing a cell of its own, for the
 * search for duplicates. The second adds the keys of the features to the description's inputs. The
 * third gives the rows, freeing the table as it goes. */
void keel_tell_unlisted_apart(keel_table *table);
void keel_fit_features(keel_table *table, json_t *inputs);
keel_tensor *keel_make_features(keel_table *table, const keel_dataset *dataset);

#endif

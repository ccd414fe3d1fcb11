/* A whole table in memory, at four bytes a cell.
 *
 * What a column is becomes known only once all of it has been read. So a number is kept as its
 * distance from the column's origin, in an f32; and any other cell, or a number whose spelling may
 * matter, as a NaN whose spare bits number its text. */
#ifndef KEEL_DATA_TABLE_TABLE_H
#define KEEL_DATA_TABLE_TABLE_H

#include "base/integer.h"
#include "data/classes.h"
#include "data/dataset.h"
#include "data/table/cells.h"
#include "data/table/records.h"
#include "features/cell.h"
#include "features/date_features.h"

#define KEEL_BOX 0x7FC00000u
#define KEEL_LARGEST_EXACT 0x1p24f /* of the whole numbers that an f32 tells apart */

enum {
    /* Of a column's distinct texts. Their count is limited to KEEL_MOST_CLASSES. */
    KEEL_MOST_LISTED_BYTES = 1 << 24,
    /* The count's limit for a category in rows of features. */
    KEEL_MOST_LISTED_VALUES = 1 << 19,
    /* A category with more values than this keeps only those that recur. */
    KEEL_MOST_VALUES_KEPT_WHOLE = 1000,
    /* Where values have so many rows each, one that stands once is likely a slip. */
    KEEL_ROWS_PER_USUAL_VALUE = 20
};

/* Boxed numbers that stand for no listed text. */
enum {
    KEEL_CELL_EMPTY = -2,
    KEEL_CELL_UNLISTED = -1 /* the column has too many distinct texts to list */
};

typedef union keel_cell {
    float offset;
    uint32_t bits;
} keel_cell;

static inline keel_cell keel_box(int64_t text) {
    return (keel_cell){.bits = KEEL_BOX | (uint32_t)(text - KEEL_CELL_EMPTY)};
}

static inline bool keel_is_boxed(keel_cell cell) {
    return (cell.bits & KEEL_BOX) == KEEL_BOX;
}

static inline int64_t keel_unbox(keel_cell cell) {
    return (int64_t)(cell.bits & ~KEEL_BOX) + KEEL_CELL_EMPTY;
}

/* In the order of keel_column_kind_name. */
typedef enum keel_column_kind {
    KEEL_COLUMN_UNDECIDED,
    KEEL_COLUMN_NUMBER,
    KEEL_COLUMN_CATEGORY,
    KEEL_COLUMN_IDENTIFIER,
    KEEL_COLUMN_TEXT,
    KEEL_COLUMN_DATE,
    KEEL_COLUMN_CONSTANT,
    KEEL_COLUMN_IGNORED,
    KEEL_COLUMN_TARGET
} keel_column_kind;

/* A distinct text of a column. */
typedef struct keel_value {
    int64_t line;           /* where it first stands */
    int64_t count, trained; /* of all its cells, and of those in the training rows */
    double number;          /* or NaN */
    float code;             /* what the model gets for it */
    uint8_t absence;        /* a keel_absence */
    bool is_code;           /* as 007 is */
} keel_value;

static inline bool keel_is_word(const keel_value *value) {
    return isnan(value->number) && value->absence == KEEL_PRESENT;
}

/* Distinct keys, up to the limits. Of those beyond, only the count can be estimated. */
typedef struct keel_listing {
    keel_vocabulary keys;
    int64_t present; /* the keys that are no gaps */
    bool is_roomy;   /* it takes KEEL_MOST_LISTED_VALUES */
    bool overflowed;
    bool is_closed;  /* its keys are in the sketch too, and no more are looked up */
    uint8_t *sketch; /* a bit for each hash of a key beyond the limits */
    int64_t sketched;
} keel_listing;

typedef struct keel_column_stats {
    int64_t numbers, texts, missing; /* cells */
    int64_t distinct_texts;
    double least, most;
    bool is_whole;
    int64_t codes;      /* among the numbers */
    bool has_one_width; /* which those codes are padded to */
} keel_column_stats;

typedef struct keel_column {
    const char *name;
    keel_column_kind kind;
    int64_t slot; /* in a chunk; -1 for a column that is not kept */
    char mark;
    char quick_mark; /* the same, or 0 while a cell may yet tell another */
    bool mark_is_settled, mark_is_guessed;
    bool lists_numbers; /* as texts, while there is room */
    bool is_quick;      /* any short number is just an offset */
    double origin; /* a usual value, if the column lies far from 0; NaN until it has a number */
    float largest_offset; /* from which on a number is kept as its text */
    keel_listing texts;
    KEEL_ARRAY(keel_value) values; /* by text */
    keel_column_stats stats;
    bool holds_codes;
    /* The one value of a category, such as NA, that a program may have written for a gap; or NULL.
     */
    const keel_value *marker;
    int64_t lone_values; /* that a category leaves out */
    bool is_flagged;     /* a flag gave it its kind */
    /* For rows of features. */
    bool keeps_cells;
    keel_cell_texts cells;
    keel_date_transform date;
} keel_column;

typedef struct keel_table {
    keel_memory *memory;
    const char *path;
    const keel_dataset_options *options;
    bool is_of_format_1;
    bool makes_features;
    keel_row_lines lines; /* if it does */
    int64_t kept_bytes;   /* of the columns' `cells` */
    int64_t file_size;    /* for progress; or 0 */
    int64_t width, rows;
    int64_t rows_read; /* with those that were dropped */
    keel_column *columns;
    keel_column *target;
    int64_t task; /* from --task, or from another flag that names the target */
    /* A chunk holds `chunk_rows` cells of each slot in turn. */
    int64_t slots, chunk_rows;
    KEEL_ARRAY(keel_cell *) chunks;
    keel_cell_scratch scratch;
} keel_table;

static inline bool keel_is_used(const keel_column *column) {
    return column->kind == KEEL_COLUMN_NUMBER || column->kind == KEEL_COLUMN_CATEGORY ||
           (column->keeps_cells &&
            (column->kind == KEEL_COLUMN_DATE || column->kind == KEEL_COLUMN_TEXT));
}

static inline keel_cell_cursor keel_cells_of(const keel_table *table, keel_column *column) {
    return (keel_cell_cursor){.texts = &column->cells, .lines = &table->lines};
}

static inline keel_cell *keel_cell_at(const keel_table *table, const keel_column *column,
                                      int64_t row) {
    return table->chunks.items[row / table->chunk_rows] + column->slot * table->chunk_rows +
           row % table->chunk_rows;
}

/* How many rows from that one on lie one after the other. */
static inline int64_t keel_stretch(const keel_table *table, int64_t row) {
    int64_t in_chunk = table->chunk_rows - row % table->chunk_rows;
    return in_chunk < table->rows - row ? in_chunk : table->rows - row;
}

/* NULL unless the cell is a listed text. */
static inline keel_value *keel_value_of(const keel_column *column, keel_cell cell) {
    return keel_is_boxed(cell) && keel_unbox(cell) >= 0 ? &column->values.items[keel_unbox(cell)]
                                                        : NULL;
}

/* NaN unless the cell is a number. */
static inline double keel_number_of(const keel_column *column, keel_cell cell) {
    if (!keel_is_boxed(cell))
        return column->origin + cell.offset;
    return keel_unbox(cell) >= 0 ? column->values.items[keel_unbox(cell)].number : NAN;
}

static inline keel_span keel_text_of(const keel_column *column, const keel_value *value) {
    return keel_vocabulary_span(&column->texts.keys, value - column->values.items);
}

/* columns.c. Makes the columns, and gives them their kinds from the flags; or unless `only_target`
 * is -1, makes that column the target and ignores the others. */
bool keel_set_up_columns(keel_table *table, const keel_layout *layout, int64_t only_target);

/* store.c. The first reads the rows. The second says whether a column turned out to need the
 * spellings of numbers that were not kept, and if so makes ready to read the rows again. */
bool keel_read_rows(keel_table *table, keel_records *records);
bool keel_needs_second_reading(keel_table *table);
void keel_table_clear(keel_table *table);

/* Tells how far a large table of features has come, from 0 to 1. False if it is to stop. */
bool keel_tell_table_progress(const keel_table *table, const char *verb, double share,
                              bool is_over);

/* Frees the chunks and the listings, and leaves the cells' texts. */
void keel_free_listed_rows(keel_table *table);

/* keel_read_rows for rows that are in memory, with KEEL_SCANNER_PADDING bytes after the last. */
bool keel_take_rows(keel_table *table, const keel_sample *rows);

/* Drops the rows whose target is at least that absent, and returns how many. */
int64_t keel_drop_rows(keel_table *table, int absence);

/* listing.c. The first gives the key's number, which is added if it is new and there is room; or
 * KEEL_CELL_UNLISTED. The second does so for a column's text, with its `number`. */
int64_t keel_list_key(const keel_table *table, keel_listing *listing, keel_span key, bool is_gap);
int64_t keel_list_text(const keel_table *table, keel_column *column, keel_span text, double number,
                       int64_t line);
void keel_listing_clear(keel_memory *memory, keel_listing *listing);

/* Counts a key that found no room; and estimates how many different ones did not. */
void keel_sketch_key(keel_memory *memory, keel_listing *listing, keel_span key);
int64_t keel_count_unlisted(const keel_listing *listing);
void keel_close_listing(keel_memory *memory, keel_listing *listing);

/* Lists a column anew from the cells that it keeps, numbers too, and with room for
 * KEEL_MOST_LISTED_VALUES. A first reading takes that room only for values that seem to recur. It
 * does nothing if it would list no more. */
void keel_list_again(keel_table *table, keel_column *column);

/* Makes a category's numbers into texts. */
void keel_spell_numbers(keel_table *table, keel_column *column);

/* statistics.c. The second counts the distinct numbers among the first `rows`. */
void keel_count_cells(const keel_table *table, keel_column *column);
int64_t keel_count_numbers(const keel_table *table, const keel_column *column, int64_t rows);

/* Whether its numbers are names, such as 007 and 038.10. */
bool keel_holds_codes(const keel_table *table, const keel_column *column);

/* Raises an error if its numbers are all too near 0 to be scaled. */
bool keel_check_size(const keel_table *table, const keel_column *column);

/* kinds.c */
const char *keel_column_kind_name(keel_column_kind kind);
bool keel_decide_kinds(keel_table *table);
bool keel_looks_like_date(const char *text);
bool keel_has_identifier_name(const char *name);

/* Whether its texts are slips among numbers; and the error for the first of them. */
bool keel_has_stray_texts(const keel_column_stats *stats, int64_t distinct_numbers);
bool keel_refuse_text(const keel_table *table, const keel_column *column, const char *advice);

/* gaps.c. The first is for a target of classes, and raises an error if it leaves a word open. The
 * second is for a category of words or codes. */
void keel_settle_target_gaps(keel_table *table);
void keel_take_gaps_as_values(keel_column *column);

/* spellings.c. The values that the column's `trained` texts come to, in order, once the spellings
 * of each are merged. With `drops_lone`, those that stand once in the table are left out. */
json_t *keel_list_values(keel_table *table, keel_column *column, bool drops_lone);

/* target.c. The first drops the rows with no target, and says whether it is classified. The second
 * lists the classes. The third gives the targets and their description, with `trains` marking the
 * rows to fit a scaling on. */
bool keel_decide_task(keel_table *table);
bool keel_list_table_classes(keel_table *table, json_t *outputs);
keel_tensor *keel_fit_target(keel_table *table, const keel_dataset *dataset, const bool *trains);

/* fit.c. The first two describe a column, and the third turns the table into what keel_encode_rows
 * would give, freeing it as it goes. */
json_t *keel_fit_number(const keel_table *table, const keel_dataset *dataset,
                        const keel_column *column, const bool *trains);
json_t *keel_fit_column(keel_table *table, const keel_dataset *dataset, keel_column *column,
                        const bool *trains);
keel_tensor *keel_encode_table(keel_table *table, const keel_dataset *dataset);

/* A tensor for the table's rows, with no values yet. Its pages are taken as they are written. */
keel_tensor *keel_new_table_rows(const keel_table *table, keel_context *context, keel_dtype dtype,
                                 int64_t width);

/* summary.c. Says what each column was taken for. */
void keel_note_on_columns(const keel_table *table, const json_t *description);

/* Warns of one of its `names` that stands once where the others recur often. */
void keel_note_on_lone_texts(const keel_table *table, const keel_column *column,
                             const json_t *names);

/* format_1.c. What a run of format 1 has in place of the choice of a target by columns.c, the
 * gaps and task of keel_decide_task, and a category's values and codes. */
keel_column *keel_last_unflagged_column(const keel_table *table);
int keel_absence_of_target_in_format_1(const keel_column *target);
bool keel_has_few_numbers_in_format_1(const keel_table *table);
json_t *keel_list_values_of_format_1(keel_table *table, keel_column *column);

#endif

/* A whole table in memory, at four bytes a cell.
 *
 * What a column is becomes known only once all of it has been read. So a cell is kept as an f32 if
 * it is a number, and otherwise as a NaN whose spare bits number its text. */
#ifndef KEEL_CLI_DATASETS_TABLE_TABLE_H
#define KEEL_CLI_DATASETS_TABLE_TABLE_H

#include "datasets/classes.h"
#include "datasets/labelled.h"
#include "datasets/table/records.h"

#define KEEL_BOX 0x7FC00000u
#define KEEL_LARGEST_EXACT 0x1p24f /* of the whole numbers that an f32 tells apart */

/* Boxed numbers that stand for no listed text. */
enum {
    KEEL_CELL_EMPTY = -2,
    KEEL_CELL_UNLISTED = -1 /* the column has too many distinct texts to list */
};

typedef union keel_cell {
    float number;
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

/* A distinct text or number of a column. */
typedef struct keel_value {
    int64_t line; /* where a text first stands */
    int64_t count;
    int absence; /* a keel_absence */
    float code;  /* what the model gets for it */
} keel_value;

typedef struct keel_values {
    keel_lexicon keys; /* texts, or the four bytes of numbers */
    KEEL_ARRAY(keel_value) values;
    bool overflowed;
} keel_values;

typedef struct keel_census {
    int64_t numbers, texts, missing; /* cells */
    int64_t distinct_texts;
    float least, most;
    bool is_whole;
} keel_census;

typedef struct keel_column {
    const char *name;
    keel_column_kind kind;
    char mark;
    bool mark_is_settled;
    float largest_number; /* from which on a number is kept as its text */
    int64_t slot;         /* in a chunk; -1 for a column that is not kept */
    keel_values texts, numbers;
    keel_census census;
} keel_column;

typedef struct keel_table {
    keel_memory *memory;
    const char *path;
    int64_t width, rows;
    int64_t rows_read; /* with those that were dropped */
    keel_column *columns;
    keel_column *target;
    keel_column labels; /* the target again, with every cell as a text, so that classes are exact */
    /* A chunk holds `chunk_rows` cells of each slot in turn. */
    int64_t slots, chunk_rows;
    KEEL_ARRAY(keel_cell *) chunks;
} keel_table;

/* store.c. The first reads the rows, once the columns have their kinds from the flags. */
bool keel_read_rows(keel_table *table, keel_records *records);
void keel_table_clear(keel_table *table);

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

/* The key's number, which is added if it is new and there is room; or KEEL_CELL_UNLISTED. */
int64_t keel_list_value(keel_memory *memory, keel_values *values, keel_span key, int64_t line);

/* Drops the rows whose target is at least that absent, and returns how many. */
int64_t keel_drop_rows(keel_table *table, int absence);

/* census.c. The second also lists the distinct numbers among the first `rows`. */
void keel_take_census(const keel_table *table, keel_column *column);
int64_t keel_list_numbers(const keel_table *table, keel_column *column, int64_t rows);

/* kinds.c */
const char *keel_column_kind_name(keel_column_kind kind);
bool keel_decide_kinds(keel_table *table);

/* Whether its texts are slips among numbers; and the error for the first of them. */
bool keel_has_stray_texts(const keel_census *census, int64_t distinct_numbers);
bool keel_refuse_text(const keel_table *table, const keel_column *column, const char *advice);

/* Warns of a text that stands once in a column whose others recur often. */
void keel_remark_on_lone_texts(const keel_table *table, const keel_column *column);

/* target.c. The first drops the rows with no target, and says whether it is classified. The second
 * gives the targets and their description, with `trains` marking the rows to fit a scaling on. */
bool keel_decide_task(keel_table *table, int64_t task);
keel_tensor *keel_fit_target(keel_table *table, keel_labelled *labelled, bool classifies,
                             const bool *trains);

/* fit.c. The first two describe a column, and the third turns the table into what keel_encode_rows
 * would give, freeing it as it goes. */
json_t *keel_fit_number(const keel_table *table, const keel_column *column, const bool *trains);
json_t *keel_fit_column(keel_table *table, keel_column *column, const bool *trains);
keel_tensor *keel_encode_table(keel_table *table, keel_context *context);

#endif

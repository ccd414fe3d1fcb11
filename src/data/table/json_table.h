/* JSON records as a table's rows. A key may first come in the last record, so one pass finds the
 * columns and another fills them. */
#ifndef KEEL_DATA_TABLE_JSON_TABLE_H
#define KEEL_DATA_TABLE_JSON_TABLE_H

#include "base/json_cursor.h"
#include "data/table/converter.h"
#include "data/text/json_records.h"

enum {
    KEEL_NO_VALUE_YET = -1
};

typedef struct keel_json_key {
    int64_t before; /* the key that comes before it; or -1 */
    int64_t record; /* the last that had it */
    int64_t
        items; /* if all its values are lists of so many numbers; else 0, or KEEL_NO_VALUE_YET */
    int64_t column; /* its first; or -1 */
    bool has_objects;
} keel_json_key;

typedef struct keel_json_table {
    keel_converter converter;
    keel_memory *memory;
    keel_json_records records;
    keel_json_cursor cursor;
    char opening; /* of every record */
    keel_vocabulary names;
    KEEL_ARRAY(keel_json_key) keys;
    int64_t most_records, last_key, placed_keys, width;
    bool is_filling, has_nested, owes_header;
    keel_text name, unescaped, list;
    keel_loose_row row;
} keel_json_table;

/* json_row.c. Takes in the next record's keys, or if `is_filling` puts its cells in the row.
 * Returns how many cells it has, and at least 1; or 0 at the end, or after an error. */
int64_t keel_read_json_row(keel_json_table *self);

#endif

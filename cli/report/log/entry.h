/* One record of a training log, whatever its form: a line, a row or a JSON object. */
#ifndef KEEL_CLI_REPORT_LOG_ENTRY_H
#define KEEL_CLI_REPORT_LOG_ENTRY_H

#include "base/json_cursor.h"
#include "base/vocabulary.h"
#include "report/log/roles.h"
#include "report/log/value.h"

enum {
    KEEL_MOST_LOG_ITEMS = 1 << 12,
    KEEL_LONGEST_LOG_NAME = 500
};

typedef struct keel_log_item {
    int64_t name; /* its number in `names` */
    keel_role role;
    keel_log_value value;
    double total;  /* the 100 of "step 5/100"; or 0 */
    bool is_loose; /* only a space stood between name and value, as in any sentence */
    bool is_null;
} keel_log_item;

typedef struct keel_log_entry {
    keel_memory *memory; /* the rest starts as zero */
    KEEL_ARRAY(keel_log_item) items;
    char tag[16];      /* the part of the data that all its values are about; or "" */
    keel_text subject; /* the "loss" of name=loss, which a "value" beside it is of */
    double seconds;    /* of its timestamp; or NaN */
    bool is_bar;       /* a progress bar, which is drawn again and again */
    bool is_damaged;   /* a metric in it is no number */

    /* Kept from record to record. */
    keel_vocabulary names;
    KEEL_ARRAY(keel_role) roles; /* by the name's number */
    keel_text path, unescaped;
    bool has_triples; /* of metrics */
    bool has_excess;  /* some record was past a limit */
} keel_log_entry;

void keel_entry_begin(keel_log_entry *entry);
void keel_entry_free(keel_log_entry *entry);

/* NULL if there are too many. The item lasts until the next is added. */
keel_log_item *keel_entry_add(keel_log_entry *entry, keel_span name, keel_log_value value);

/* Takes note of text such as the "valid" of split=valid. */
void keel_entry_add_text(keel_log_entry *entry, keel_span name, keel_span text);
void keel_entry_set_tag(keel_log_entry *entry, keel_span tag);

/* Gives a "value" the name that the record has as its subject. */
void keel_entry_name_value(keel_log_entry *entry);

/* Begins the entry anew from a JSON object whose brace is taken. It is a keel_json_parser. */
void keel_entry_from_json(keel_json_cursor *cursor, void *entry);

/* Adds the names and values in a line that ends with a zero. */
void keel_entry_add_pairs(keel_log_entry *entry, const char *line);

/* Adds such a line if it is just a step, a name and a value, as "250 val 6.1". */
bool keel_entry_add_triple(keel_log_entry *entry, const char *line);

#endif

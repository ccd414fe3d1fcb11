/* Which spellings in a column are one value: Yes and yes, or Paris and a lone paris, but not MW and
 * mW. */
#include "data/messages.h"
#include "data/table/table.h"

#include <inttypes.h>

enum {
    ROWS_PER_SLIP = 20,
    MOST_NAMED = 4
};

/* Each is between bars, without letter case. */
static const char yeses[] = "|yes|y|true|t|on|ja|j|wahr|oui|vrai|si|sí|sì|sim|tak|да|";
static const char noes[] = "|no|n|false|f|off|nein|nee|nej|falsch|non|faux|não|nie|нет|";

/* The spellings that share a key. */
typedef struct family {
    const keel_value *commonest;
    const keel_value *rival; /* a spelling that is no slip of it; or NULL */
    int64_t count;           /* of their cells */
    bool merges;
} family;

typedef struct merging {
    keel_table *table;
    keel_column *column;
    keel_vocabulary keys;
    KEEL_ARRAY(family) families; /* by key */
    int64_t *family_of;          /* by text; -1 for one that is no value */
    bool has_yes, has_no, has_others;
    bool has_rivals;
} merging;

static bool is_among(const char *words, keel_span key) {
    char word[16] = "|";
    if (key.length + 3 > sizeof word || memchr(key.text, '|', key.length) || *key.text == ' ')
        return false;
    memcpy(word + 1, key.text, key.length);
    word[key.length + 1] = '|';
    return strstr(words, word) != NULL;
}

static void gather(merging *self, int64_t text) {
    keel_memory *memory = self->table->memory;
    const keel_value *value = &self->column->values.items[text];
    keel_span spelling = keel_text_of(self->column, value),
              key = keel_spelling_key(memory, spelling,
                                      self->column->holds_codes ? NAN : value->number,
                                      &self->table->scratch.key);
    int64_t number = keel_vocabulary_add(memory, &self->keys, key);
    if (number < 0 || (number == self->families.count &&
                       !KEEL_PUSH(memory, &self->families, (family){.commonest = value})))
        return;
    family *own = &self->families.items[number];
    own->commonest = value->trained > own->commonest->trained ? value : own->commonest;
    own->count += value->count;
    self->family_of[text] = number;
    bool is_yes = is_among(yeses, key), is_no = is_among(noes, key);
    self->has_yes |= is_yes;
    self->has_no |= is_no;
    self->has_others |= !is_yes && !is_no && keel_cell_absence(key) == KEEL_PRESENT;
}

/* The share of the rows that a slip may have falls as they grow: thousands alike are no slip. In a
 * single letter the case often matters, so one row alone is not enough to tell. */
static bool is_slip(const merging *self, const keel_value *value, const keel_value *commonest) {
    double count = (double)value->trained, usual = (double)commonest->trained;
    return (count * ROWS_PER_SLIP <= usual && count <= 2 * sqrt(usual)) ||
           (count == 1 && keel_text_of(self->column, value).length > 1);
}

static bool merges(const merging *self, int64_t number) {
    const family *own = &self->families.items[number];
    keel_span key = keel_vocabulary_span(&self->keys, number);
    bool is_letter = key.length == 1, has_both = self->has_yes && self->has_no;
    int64_t flag = self->column == self->table->target ? self->table->options->target_spellings
                                                       : KEEL_SPELLINGS_AUTO;
    /* 1 and 1.0 are one number, but 3.1 and 3.10 may be two versions. */
    if (*key.text == ' ' && own->commonest->number == floor(own->commonest->number))
        return true;
    if ((is_among(yeses, key) || is_among(noes, key)) &&
        (is_letter ? has_both && !self->has_others : has_both || !self->has_others))
        return true;
    return flag == KEEL_SPELLINGS_MERGE || (!own->rival && !(is_letter && self->has_rivals));
}

static void refuse_rivals(const merging *self, int64_t number) {
    const keel_column *column = self->column;
    keel_memory *memory = self->table->memory;
    keel_text list = {0};
    for (int64_t i = 0, named = 0; i < column->values.count && named < MOST_NAMED; i++) {
        const keel_value *value = &column->values.items[i];
        if (self->family_of[i] == number)
            keel_text_append(memory, &list, "%s\"%.60s\" in %" PRId64 " row%s", named++ ? ", " : "",
                             keel_text_of(column, value).text, value->count,
                             keel_plural(value->count));
    }
    if (list.items)
        (void)KEEL_BAD_DATA(
            memory,
            "%s:%" PRId64 ": the target column \"%s\" has %s. If they are one class, "
            "give --target-spellings merge; if not, --target-spellings keep.",
            self->table->path, self->families.items[number].rival->line, column->name, list.items);
    keel_free(memory, list.items);
}

static void decide(merging *self) {
    const keel_column *column = self->column;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        family *own = self->family_of[i] >= 0 ? &self->families.items[self->family_of[i]] : NULL;
        if (own && value != own->commonest && !is_slip(self, value, own->commonest)) {
            own->rival = value;
            self->has_rivals = true;
        }
    }
    for (int64_t i = 0; i < self->families.count && keel_sound(self->table->memory); i++) {
        family *own = &self->families.items[i];
        own->merges = merges(self, i);
        if (!own->merges && own->rival && column == self->table->target &&
            self->table->options->target_spellings == KEEL_SPELLINGS_AUTO)
            refuse_rivals(self, i);
    }
}

static json_t *list_merged(merging *self, bool drops_lone) {
    keel_memory *memory = self->table->memory;
    keel_column *column = self->column;
    KEEL_ARRAY(keel_label) labels = {0};
    column->lone_values = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        const family *own =
            self->family_of[i] >= 0 ? &self->families.items[self->family_of[i]] : NULL;
        if (!own || (own->merges && value != own->commonest))
            continue;
        if (drops_lone && own->count == 1)
            column->lone_values++;
        else
            (void)KEEL_PUSH(memory, &labels,
                            (keel_label){.text = keel_text_of(column, value).text});
    }
    json_t *values = keel_list_classes(memory, labels.items, labels.count);
    keel_free(memory, labels.items);
    return values;
}

/* A value that has no listed name of its own gets what it would get from keel_encode_rows. */
static void give_codes(merging *self, const json_t *names) {
    keel_memory *memory = self->table->memory;
    keel_column *column = self->column;
    keel_cell_scratch *scratch = &self->table->scratch;
    keel_categories categories = {.mark = column->mark};
    for (size_t i = 0; i < json_array_size(names); i++)
        keel_add_category(memory, &categories, json_string_value(json_array_get(names, i)),
                          scratch);
    for (int64_t i = 0; i < column->values.count; i++) {
        keel_value *value = &column->values.items[i];
        const family *own =
            self->family_of[i] >= 0 ? &self->families.items[self->family_of[i]] : NULL;
        int64_t code = keel_find_category(
            memory, &categories, keel_text_of(column, own && own->merges ? own->commonest : value),
            column->mark, scratch);
        value->code = code == KEEL_NO_CATEGORY ? NAN : (float)code;
    }
    keel_categories_clear(memory, &categories);
}

json_t *keel_list_values(keel_table *table, keel_column *column, bool drops_lone) {
    keel_memory *memory = table->memory;
    merging self = {.table = table, .column = column};
    self.family_of =
        keel_allocate_zeroed(memory, (size_t)column->values.count + 1, sizeof *self.family_of);
    for (int64_t i = 0; i < column->values.count && keel_sound(memory); i++) {
        self.family_of[i] = -1;
        if (column->values.items[i].trained > 0 && column->values.items[i].absence == KEEL_PRESENT)
            gather(&self, i);
    }
    json_t *names = NULL;
    if (keel_sound(memory)) {
        decide(&self);
        names = list_merged(&self, drops_lone);
        give_codes(&self, names);
    }
    keel_vocabulary_free(memory, &self.keys);
    keel_free(memory, self.families.items);
    keel_free(memory, self.family_of);
    return names;
}

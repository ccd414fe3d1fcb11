#include "report/log/entry.h"

#include "base/number.h"
#include "base/spans.h"

#include <math.h>

enum {
    MOST_NAMES = 1 << 16,
    MOST_DEPTH = 200
};

void keel_entry_begin(keel_log_entry *entry) {
    entry->items.count = entry->subject.count = 0;
    entry->tag[0] = '\0';
    entry->seconds = NAN;
    entry->is_bar = entry->is_damaged = false;
    /* A log's sentences can hold any number of different words. */
    if (entry->roles.count >= MOST_NAMES) {
        keel_vocabulary_free(entry->memory, &entry->names);
        entry->roles.count = 0;
    }
}

void keel_entry_free(keel_log_entry *entry) {
    keel_vocabulary_free(entry->memory, &entry->names);
    keel_free(entry->memory, entry->items.items);
    keel_free(entry->memory, entry->roles.items);
    keel_free(entry->memory, entry->subject.items);
    keel_free(entry->memory, entry->path.items);
    keel_free(entry->memory, entry->unescaped.items);
}

keel_log_item *keel_entry_add(keel_log_entry *entry, keel_span name, keel_log_value value) {
    bool is_excess =
        entry->items.count == KEEL_MOST_LOG_ITEMS || name.length > KEEL_LONGEST_LOG_NAME;
    entry->has_excess |= is_excess;
    if (is_excess || name.length == 0 ||
        !KEEL_RESERVE(entry->memory, &entry->roles, entry->roles.count + 1))
        return NULL;
    int64_t number = keel_vocabulary_add(entry->memory, &entry->names, name);
    if (number == entry->roles.count)
        entry->roles.items[entry->roles.count++] = keel_role_of(name);
    if (number < 0 || !KEEL_PUSH(entry->memory, &entry->items,
                                 (keel_log_item){number, entry->roles.items[number], value}))
        return NULL;
    return &entry->items.items[entry->items.count - 1];
}

void keel_entry_set_tag(keel_log_entry *entry, keel_span tag) {
    keel_format(entry->tag, sizeof entry->tag, "%.*s", (int)tag.length, tag.text);
}

void keel_entry_add_text(keel_log_entry *entry, keel_span name, keel_span text) {
    if (keel_span_among(name, "|split|phase|mode|stage|subset|") && keel_names_validation(text))
        keel_entry_set_tag(entry, text);
    if (keel_span_among(name, "|name|metric|metric_name|tag|key|series|variable|")) {
        entry->subject.count = 0;
        keel_text_add(entry->memory, &entry->subject, text.text, text.length);
    }
}

void keel_entry_name_value(keel_log_entry *entry) {
    for (int64_t i = 0; i < entry->items.count && entry->subject.count > 0; i++) {
        keel_log_item *item = &entry->items.items[i];
        if (keel_span_among(keel_vocabulary_span(&entry->names, item->name),
                            "|value|metric_value|")) {
            keel_log_value value = item->value;
            *item = entry->items.items[--entry->items.count];
            keel_entry_add(entry, (keel_span){entry->subject.items, (size_t)entry->subject.count},
                           value);
            return;
        }
    }
}

static bool read_whole(keel_span word, keel_log_value *value) {
    return keel_read_log_value(word.text, value) == word.text + word.length;
}

/* Any text may have a word between two numbers, so it takes a fraction, or a metric in this or
 * an earlier such line. The name of a part of the data stands for its loss. */
bool keel_entry_add_triple(keel_log_entry *entry, const char *line) {
    keel_span words[3];
    for (int i = 0; i < KEEL_COUNT(words); i++) {
        line += strspn(line, i ? " \t,;" : " \t");
        words[i] = (keel_span){line, strcspn(line, i < 2 ? " \t,;" : " \t")};
        line += words[i].length;
    }
    keel_log_value step, value;
    keel_span name = words[1];
    name.length -= name.length > 0 && name.text[name.length - 1] == ':';
    if (line[strspn(line, " \t")] || !keel_is_letter(*name.text) ||
        !keel_is_digit(*words[0].text) || !read_whole(words[0], &step) || step.mark ||
        step.unit > 0 || !read_whole(words[2], &value))
        return false;
    bool is_loss = keel_names_data(name);
    entry->has_triples |= is_loss || keel_is_metric(keel_role_of(name));
    if (!entry->has_triples && !value.mark)
        return false;
    keel_entry_add(entry, keel_span_of("step"), step);
    keel_log_item *item = keel_entry_add(entry, name, value);
    if (item && is_loss)
        item->role = KEEL_ROLE_LOSS;
    return true;
}

static void add_member(keel_log_entry *entry, keel_span name, keel_json_token token) {
    keel_log_value value = {NAN, .decimal = NAN};
    bool is_null = !token.is_string && keel_span_is(token.text, "null");
    /* What follows a bare number in JSON is never part of it, though a comma and digit could seem
     * so. Some programs put their numbers in strings. */
    char text[64];
    const char *end = NULL;
    if (token.text.length < sizeof text) {
        memcpy(text, token.text.text, token.text.length);
        text[token.text.length] = '\0';
        end = keel_read_log_value(text, &value);
    }
    if (!is_null && (!end || *end)) {
        keel_entry_add_text(entry, name, token.text);
        return;
    }
    value.number = is_null ? NAN : value.number;
    keel_log_item *item = keel_entry_add(entry, name, value);
    if (item)
        item->is_null = is_null;
}

/* The members of inner objects get names such as "train/loss". */
static void add_members(keel_log_entry *entry, keel_json_cursor *cursor, int depth) {
    keel_text *path = &entry->path;
    int64_t outer = path->count;
    for (keel_span key; keel_json_next_key(cursor, &key); path->count = outer) {
        key = keel_json_unescape(entry->memory, key, &entry->unescaped);
        cursor->failed |= !keel_text_add(entry->memory, path, key.text, key.length);
        if (depth < MOST_DEPTH && keel_json_take(cursor, '{')) {
            keel_text_add(entry->memory, path, "/", 1);
            add_members(entry, cursor, depth + 1);
        } else if (!cursor->failed) {
            add_member(entry, (keel_span){path->items, (size_t)path->count},
                       keel_json_pass_value(cursor));
        }
    }
}

/* keel writes null for a number that is not finite, and others for one that was not measured. So
 * outside keel's own records, only a loss with no other beside it is taken for NaN. */
static void settle_nulls(keel_log_entry *entry) {
    int own_names = 0;
    bool has_metric = false;
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        own_names += keel_span_among(keel_vocabulary_span(&entry->names, item->name),
                                     "|step|epoch|samples|seconds|");
        has_metric |= item->role == KEEL_ROLE_LOSS && !item->is_null;
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        if (!item->is_null || (own_names == 4 && keel_is_metric(item->role)) ||
            (item->role == KEEL_ROLE_LOSS && !has_metric))
            entry->items.items[kept++] = *item;
    }
    entry->items.count = kept;
}

void keel_entry_from_json(keel_json_cursor *cursor, void *entry) {
    keel_log_entry *self = entry;
    keel_entry_begin(self);
    self->path.count = 0;
    add_members(self, cursor, 0);
    settle_nulls(self);
}

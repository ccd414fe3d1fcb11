/* Which of the words that are gaps among numbers, such as NA and "none", are values elsewhere. */
#include "base/ascii.h"
#include "data/messages.h"
#include "data/table/table.h"

#include <inttypes.h>

static bool is_two_capitals(keel_span text) {
    return text.length == 2 && keel_is_upper(text.text[0]) && keel_is_upper(text.text[1]);
}

static bool is_one_sign(keel_span text) {
    return text.length == 1 && keel_is_punctuation(*text.text);
}

/* No program writes a gap as Nan, Na or Null. NA is at home beside EU, and ? beside !. */
static bool reads_like_word(const keel_column *column, const keel_value *value) {
    keel_span text = keel_text_of(column, value);
    if (value->absence == KEEL_MAYBE_MISSING ||
        (keel_is_upper(*text.text) &&
         strspn(text.text + 1, "abcdefghijklmnopqrstuvwxyz") == text.length - 1))
        return true;
    for (int64_t i = 0; i < column->values.count; i++) {
        keel_span other = keel_text_of(column, &column->values.items[i]);
        if (keel_is_word(&column->values.items[i]) &&
            ((is_two_capitals(text) && is_two_capitals(other) && strcmp(other.text, "NO") != 0 &&
              strcmp(other.text, "OK") != 0) ||
             (is_one_sign(text) && is_one_sign(other))))
            return true;
    }
    return false;
}

/* For a text that would be a gap among numbers, in a target of classes. */
static bool is_class(const keel_table *table, const keel_value *value) {
    const keel_column *target = table->target;
    bool has_words = target->stats.texts > 0 || target->stats.numbers == 0;
    if (keel_is_always_gap(keel_text_of(target, value)) ||
        (!has_words && value->absence == KEEL_MISSING))
        return false;
    if (has_words && reads_like_word(target, value))
        return true;
    if (table->options->target_gaps != KEEL_GAPS_AUTO)
        return table->options->target_gaps == KEEL_GAPS_KEEP;
    /* One row among so many could not be learnt as a class. */
    if (value->count > 1 || table->rows < KEEL_ROWS_PER_USUAL_VALUE * target->values.count)
        (void)KEEL_BAD_DATA(table->memory,
                            "%s:%" PRId64 ": the target column \"%s\" has \"%s\" in %" PRId64
                            " row%s. If that is a gap, give --target-gaps drop; if a class, "
                            "--target-gaps keep.",
                            table->path, value->line, target->name,
                            keel_text_of(target, value).text, value->count,
                            keel_plural(value->count));
    return false;
}

/* Each is judged by the texts that are plainly words, so none is changed until all are judged. */
void keel_settle_target_gaps(keel_table *table) {
    keel_column *target = table->target;
    for (int64_t i = 0; i < target->values.count; i++) {
        keel_value *value = &target->values.items[i];
        value->code = value->absence != KEEL_PRESENT && is_class(table, value) ? 1 : 0;
    }
    for (int64_t i = 0; i < target->values.count; i++)
        if (target->values.items[i].code != 0)
            target->values.items[i].absence = KEEL_PRESENT;
}

void keel_take_gaps_as_values(keel_column *column) {
    int64_t markers = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        if (value->absence != KEEL_PRESENT && value->count > 0 &&
            !keel_is_always_gap(keel_text_of(column, value)) && !reads_like_word(column, value))
            column->marker = markers++ == 0 ? value : NULL;
    }
    for (int64_t i = 0; i < column->values.count; i++) {
        keel_value *value = &column->values.items[i];
        if (value->absence == KEEL_PRESENT || keel_is_always_gap(keel_text_of(column, value)))
            continue;
        value->absence = KEEL_PRESENT;
        column->stats.missing -= value->count;
    }
}

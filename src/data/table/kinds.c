/* Deciding what each column of a table is. */
#include "base/ascii.h"
#include "base/integer.h"
#include "data/messages.h"
#include "data/table/features.h"
#include "os/path.h"

#include <inttypes.h>

enum {
    FEWEST_IDENTIFIERS = 10,
    ROWS_TO_TELL_IDENTIFIERS = 4096,
    TEXTS_TO_STUDY = 200,
    FEW_ODD_TEXTS = 5,
    FIRST_YEAR = 1500,
    LAST_YEAR = 2200,
    /* A column is a category, however many of its cells differ, if values with so many rows each
     * fill such a share of it. */
    ROWS_PER_COMMON_VALUE = 10,
    CELLS_PER_COMMON_CELL = 4
};

const char *keel_column_kind_name(keel_column_kind kind) {
    static const char *const names[] = {"undecided", "number",   "category", "identifier", "text",
                                        "date",      "constant", "ignored",  "target"};
    return names[kind];
}

static bool is_one_of(const char *word, size_t length, const char *words) {
    for (; *words; words += strcspn(words, " ") + 1)
        if (strcspn(words, " ") == length && keel_strncasecmp(word, words, length) == 0)
            return true;
    return false;
}

/* 2007-11-11, 11/11/07 9:30 PM, 11.11.2007, 11-Nov-07, November 11, 2007 and the like. */
bool keel_looks_like_date(const char *text) {
    int groups = 0, months = 0;
    bool has_year = false;
    while (*text) {
        size_t digits = strspn(text, "0123456789"), letters = 0;
        while (keel_is_letter(text[letters]))
            letters++;
        if (letters >= 3 && is_one_of(text, 3, "jan feb mar apr may jun jul aug sep oct nov dec "))
            months++;
        else if (letters > 0 && !is_one_of(text, letters, "t z am pm utc gmt st nd rd th ") &&
                 !(letters >= 3 && is_one_of(text, 3, "mon tue wed thu fri sat sun ")))
            return false;
        if (digits > 0 && groups++ < 3 - months) {
            if (digits == 3 || digits > 4)
                return false;
            has_year |= digits != 1;
        }
        text += digits + letters > 0 ? digits + letters : 1;
    }
    return has_year && groups + (months > 0) >= 3;
}

bool keel_has_identifier_name(const char *name) {
    size_t length = strlen(name);
    if (keel_strcasecmp(name, "id") == 0 || keel_strcasecmp(name, "index") == 0 ||
        strncmp(name, "Unnamed: ", 9) == 0 ||
        (length > 3 && keel_strncasecmp(name, "id", 2) == 0 && !keel_is_letter(name[2])))
        return true;
    return length > 2 && keel_has_ending(name, "id") &&
           (!keel_is_letter(name[length - 3]) ||
            (keel_is_lower(name[length - 3]) && name[length - 2] == 'I'));
}

/* Whole numbers that fill a range with one for each row, or that are named so and seldom repeat. */
static bool numbers_identify(const keel_table *table, const keel_column *column) {
    const keel_column_stats *stats = &column->stats;
    double range = stats->most - stats->least + 1;
    /* No count of rows starts where years and Unix times do. */
    bool are_times =
        !table->is_of_format_1 && (stats->least >= KEEL_LARGEST_EXACT ||
                                   (stats->least >= FIRST_YEAR && stats->most <= LAST_YEAR));
    bool fills_range = stats->missing == 0 && !are_times && range >= (double)table->rows &&
                       range <= (double)table->rows_read;
    if (!stats->is_whole || stats->numbers < FEWEST_IDENTIFIERS ||
        (!fills_range && !keel_has_identifier_name(column->name)))
        return false;
    int64_t rows = keel_smaller(table->rows, ROWS_TO_TELL_IDENTIFIERS),
            distinct = keel_count_numbers(table, column, rows);
    return keel_has_identifier_name(column->name) ? 2 * distinct > rows : distinct == rows;
}

bool keel_refuse_text(const keel_table *table, const keel_column *column, const char *advice) {
    const keel_value *values = column->values.items;
    int64_t first = 0;
    while (first + 1 < column->values.count &&
           (!keel_is_word(&values[first]) || values[first].count == 0))
        first++;
    if (!values || !keel_is_word(&values[first]))
        return KEEL_BAD_DATA(table->memory, "%s: column \"%s\": a cell is not a number. %s",
                             table->path, column->name, advice);
    const char *text = keel_vocabulary_text(&column->texts.keys, first);
    double value;
    const char *cause = keel_read_number(keel_span_of(text), column->mark, &value) ? KEEL_TOO_LARGE
                        : keel_is_number(text) ? "not a number with the column's decimal mark"
                                               : "not a number";
    return KEEL_BAD_DATA(table->memory, "%s:%" PRId64 ": column \"%s\": \"%.200s\" is %s. %s",
                         table->path, values[first].line, column->name, text, cause, advice);
}

/* Those of 1, 2, 3, 4+ are no slips: they recur. */
bool keel_has_stray_texts(const keel_column_stats *stats, int64_t distinct_numbers) {
    if (distinct_numbers <= KEEL_FEW_VALUES && stats->texts >= 3 * stats->distinct_texts)
        return false;
    /* Codes may be partly whole numbers, but not fractions. */
    if (!stats->is_whole && distinct_numbers > KEEL_FEW_VALUES &&
        (stats->numbers > stats->texts || stats->distinct_texts <= FEW_ODD_TEXTS))
        return true;
    return stats->numbers >= 9 * stats->texts || (stats->texts == 1 && stats->numbers >= 3) ||
           (stats->numbers > stats->texts && stats->distinct_texts <= FEW_ODD_TEXTS);
}

/* As in 72.5 kg: many numbers, with the same word after each. Dates may all be at midnight. */
static bool has_units(const keel_column *column) {
    const char *unit = NULL;
    for (int64_t i = 0, studied = 0; i < column->values.count && studied < TEXTS_TO_STUDY; i++) {
        const char *text = keel_vocabulary_text(&column->texts.keys, i),
                   *rest = text + strspn(text, "0123456789.,-");
        studied += isnan(column->values.items[i].number);
        if (!keel_is_word(&column->values.items[i]))
            continue;
        if (rest == text || !*rest || (unit && strcmp(unit, rest) != 0) ||
            keel_looks_like_date(text))
            return false;
        unit = rest;
    }
    return column->stats.distinct_texts > KEEL_FEW_VALUES;
}

static bool has_common_values(const keel_column *column, int64_t present) {
    int64_t common = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        if (value->absence == KEEL_PRESENT && value->count >= ROWS_PER_COMMON_VALUE)
            common += value->count;
    }
    return (column->keeps_cells || !column->texts.overflowed) &&
           CELLS_PER_COMMON_CELL * common >= present;
}

static keel_column_kind kind_of_texts(const keel_table *table, const keel_column *column,
                                      int64_t distinct_numbers) {
    const keel_column_stats *stats = &column->stats;
    int64_t studied = 0, dates = 0, spaces = 0;
    for (int64_t i = 0; i < column->values.count && studied < TEXTS_TO_STUDY; i++) {
        const char *text = keel_vocabulary_text(&column->texts.keys, i);
        if (!keel_is_word(&column->values.items[i]))
            continue;
        studied++;
        dates += keel_looks_like_date(text);
        for (; *text; text++)
            spaces += *text == ' ';
    }
    int64_t distinct = stats->distinct_texts + distinct_numbers,
            present = stats->texts + stats->numbers;
    if (distinct == 1 && stats->missing == 0)
        return KEEL_COLUMN_CONSTANT;
    if (studied > 0 && 10 * dates >= 9 * studied && !column->holds_codes && !table->makes_features)
        return KEEL_COLUMN_DATE;
    bool differs = (2 * distinct > present && distinct > KEEL_FEW_VALUES) ||
                   (distinct == present && present >= FEWEST_IDENTIFIERS);
    if (!differs || (!table->is_of_format_1 && has_common_values(column, present)))
        return KEEL_COLUMN_CATEGORY;
    bool is_text =
        table->makes_features ? keel_is_wordy(column, false) : studied > 0 && spaces >= 2 * studied;
    return is_text ? KEEL_COLUMN_TEXT : KEEL_COLUMN_IDENTIFIER;
}

/* As in a column of "none" and "unknown". */
static bool gaps_differ(const keel_table *table, const keel_column *column) {
    int64_t spellings = 0, spelt = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        const keel_value *value = &column->values.items[i];
        if (value->count > 0 && !keel_is_always_gap(keel_text_of(column, value))) {
            spellings++;
            spelt += value->count;
        }
    }
    return !table->is_of_format_1 && spellings + (spelt < table->rows) > 1;
}

static keel_column_kind find_kind(const keel_table *table, const keel_column *column) {
    const keel_column_stats *stats = &column->stats;
    if (stats->texts == 0 && stats->numbers == 0)
        return gaps_differ(table, column) ? KEEL_COLUMN_CATEGORY : KEEL_COLUMN_CONSTANT;
    if (stats->texts == 0 && !column->holds_codes) {
        if (!keel_check_size(table, column) || (stats->least == stats->most && stats->missing == 0))
            return KEEL_COLUMN_CONSTANT;
        return numbers_identify(table, column) ? KEEL_COLUMN_IDENTIFIER : KEEL_COLUMN_NUMBER;
    }
    int64_t distinct_numbers = keel_count_numbers(table, column, table->rows);
    /* 7 and 007 are two codes. */
    if (column->holds_codes && !column->texts.overflowed && column->lists_numbers) {
        distinct_numbers = 0;
        for (int64_t i = 0; i < column->values.count; i++)
            distinct_numbers +=
                !isnan(column->values.items[i].number) && column->values.items[i].count > 0;
    }
    bool names_rows = keel_has_identifier_name(column->name) && 2 * distinct_numbers > table->rows;
    if (!names_rows && !column->holds_codes &&
        (keel_has_stray_texts(stats, distinct_numbers) || has_units(column)))
        keel_refuse_text(
            table, column,
            "Correct it or leave it empty, or name the column in --categories or --ignore.");
    return kind_of_texts(table, column, distinct_numbers);
}

/* Among words or codes, NA and "none" are values like any other. */
static void make_category(keel_table *table, keel_column *column) {
    const keel_column_stats *stats = &column->stats;
    bool is_numeric = stats->texts == 0 && stats->numbers > 0 && !column->holds_codes;
    if (table->makes_features && !column->lists_numbers)
        keel_list_again(table, column);
    else if (!column->texts.overflowed || table->is_of_format_1)
        keel_spell_numbers(table, column);
    if (table->is_of_format_1)
        return;
    if (column->texts.overflowed && !table->makes_features)
        (void)KEEL_BAD_DATA(table->memory,
                            "%s: column \"%s\" has too many different values for a category: the "
                            "limit is %d, with %d bytes in all. Name it in --ignore.",
                            table->path, column->name, KEEL_MOST_CLASSES, KEEL_MOST_LISTED_BYTES);
    if (!is_numeric)
        keel_take_gaps_as_values(column);
}

/* The first rows cannot show that one of very many ids recurs. */
static keel_column_kind find_kind_of_features(keel_table *table, keel_column *column) {
    const keel_column_stats *stats = &column->stats;
    bool varies = stats->distinct_texts > 1 || stats->numbers + stats->missing > 0;
    bool has_eight_digits = stats->is_whole && stats->most >= 1e7 && stats->most <= 1e8;
    if ((stats->texts > 0 || has_eight_digits) && varies && keel_find_dates(table, column))
        return KEEL_COLUMN_DATE;
    /* An estimate of the distinct texts is not enough where they may have two rows each. */
    if (column->texts.overflowed && (stats->texts > 0 || column->holds_codes) &&
        3 * (stats->distinct_texts + keel_count_numbers(table, column, table->rows)) <
            2 * (stats->texts + stats->numbers))
        keel_list_again(table, column);
    keel_column_kind kind = find_kind(table, column);
    if (kind == KEEL_COLUMN_CONSTANT && stats->numbers > 0 && keel_numbers_differ(table, column))
        return KEEL_COLUMN_NUMBER;
    /* Its values share the id of the rare, and tell who has one at all. */
    if (kind == KEEL_COLUMN_IDENTIFIER && stats->texts > KEEL_FEW_VALUES &&
        10 * stats->missing >= table->rows)
        return KEEL_COLUMN_CATEGORY;
    return kind == KEEL_COLUMN_IDENTIFIER && stats->texts == 0 && !column->holds_codes &&
                   keel_has_identifier_name(column->name) && keel_identifiers_recur(table, column)
               ? KEEL_COLUMN_NUMBER
               : kind;
}

static void decide(keel_table *table, keel_column *column) {
    keel_count_cells(table, column);
    column->holds_codes = column->kind != KEEL_COLUMN_NUMBER && keel_holds_codes(table, column);
    if (column->kind == KEEL_COLUMN_NUMBER && column->stats.texts > 0)
        keel_refuse_text(table, column, "Correct it, or leave it empty.");
    else if (column->kind == KEEL_COLUMN_NUMBER)
        keel_check_size(table, column);
    else if (column->kind == KEEL_COLUMN_DATE)
        keel_find_dates(table, column);
    else if (column->kind == KEEL_COLUMN_UNDECIDED)
        column->kind =
            table->makes_features ? find_kind_of_features(table, column) : find_kind(table, column);
    if (column->kind == KEEL_COLUMN_CATEGORY)
        make_category(table, column);
}

bool keel_decide_kinds(keel_table *table) {
    keel_column *counter = NULL;
    bool uses_one = false;
    for (keel_column *column = table->columns;
         column < table->columns + table->width && keel_sound(table->memory); column++) {
        if (column->kind != KEEL_COLUMN_IGNORED && column->kind != KEEL_COLUMN_TARGET)
            decide(table, column);
        uses_one |= keel_is_used(column);
        if (column->kind == KEEL_COLUMN_IDENTIFIER && column->stats.texts == 0 &&
            !column->holds_codes && !keel_has_identifier_name(column->name))
            counter = column;
    }
    /* As in a table of x and f(x). */
    if (!uses_one && counter)
        counter->kind = KEEL_COLUMN_NUMBER;
    return keel_sound(table->memory) &&
           (uses_one || counter ||
            KEEL_BAD_DATA(table->memory,
                          "%s: no column is left to learn from: all but the target are ignored, "
                          "constant%s put a column to use.",
                          table->path,
                          table->makes_features
                              ? " or identifiers. --numbers, --categories and --texts"
                              : ", dates, identifiers or free text. --numbers and --categories"));
}

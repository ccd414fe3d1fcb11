/* What a table is for, by the columns that a model could learn from. */
#include "base/ascii.h"
#include "data/images/path_table.h"
#include "data/judging/judging.h"
#include "data/messages.h"
#include "data/table/string_table.h"

#include <inttypes.h>

enum {
    FEWEST_WORDS_OF_TEXT = 3,
    /* A text this long says more than a few columns beside it do, unlike a name or an address. */
    FEWEST_WORDS_OF_LONG_TEXT = 8,
    MOST_COLUMNS_LEFT_OUT = 2,
    /* A long text may recur, as a premise does with each of its hypotheses. */
    MOST_LONG_CATEGORIES = 30
};

/* Of the columns but the target, identifiers and those that are ignored. */
typedef struct makeup {
    int64_t texts, text_columns[KEEL_MOST_INPUTS];
    bool has_long_text;
    int64_t names, name_column; /* of strings that seldom recur, and are too short for texts */
    int64_t dates;
    int64_t others; /* numbers and categories */
    bool has_target;
} makeup;

/* Such as "12 km", which is an amount to learn from, and no name. */
static bool starts_with_digits(const keel_survey *survey, int64_t index) {
    int64_t count = 0;
    for (int64_t row = survey->first_row; row < survey->cells->rows.count; row++)
        count += keel_is_digit(*keel_sample_cell(survey->cells, row, index));
    return 10 * count >= 9 * survey->columns[index].filled;
}

static void add_column(const keel_survey *survey, int64_t index, makeup *found) {
    const keel_column_survey *column = &survey->columns[index];
    int64_t filled = column->filled, rows = survey->cells->rows.count - survey->first_row;
    bool is_short = column->words<FEWEST_WORDS_OF_TEXT * filled,
                                  is_long = column->words >= FEWEST_WORDS_OF_LONG_TEXT * filled,
                                  is_varied = 2 * column->distinct>
                        filled ||
                    (is_long && column->distinct > MOST_LONG_CATEGORIES);
    if (2 * column->dates > filled) {
        found->dates++;
    } else if (2 * column->numbers > filled || !is_varied || 2 * filled <= rows ||
               (is_short && starts_with_digits(survey, index))) {
        found->others++;
    } else if (is_short) {
        found->names++;
        found->name_column = index;
    } else {
        if (found->texts < KEEL_MOST_INPUTS)
            found->text_columns[found->texts] = index;
        found->texts++;
        found->has_long_text |= is_long;
    }
}

static makeup count_columns(const keel_survey *survey, int64_t pictures) {
    makeup found = {.has_target = survey->target >= 0};
    bool has_constant = false;
    for (int64_t i = 0; i < survey->layout->width; i++) {
        const keel_column_survey *column = &survey->columns[i];
        if (i == survey->target || i == pictures || column->is_ignored || column->is_identifier ||
            column->filled == 0)
            continue;
        if (!found.has_target && keel_is_target_name(survey->layout->names[i]))
            found.has_target = true;
        else if (column->distinct == 1)
            has_constant = true;
        else
            add_column(survey, i, &found);
    }
    /* A table that is sorted by its labels starts with one of them. */
    if (!found.has_target && (found.others > 0 || has_constant)) {
        found.has_target = true;
        found.others -= found.others > 0;
    }
    return found;
}

static bool judge_pictures(keel_judging *self, const keel_survey *survey,
                           keel_picture_column pictures, const makeup *found) {
    int64_t others = found->others + found->texts + found->dates;
    const char *name = survey->layout->names[pictures.index];
    keel_allow_kind(self, KEEL_DATA_PICTURES);
    /* A table may list pictures that it came without, or that are on the web. */
    if (others > 0 && !pictures.are_found)
        return false;
    if (others <= MOST_COLUMNS_LEFT_OUT)
        return keel_give_verdict(self, KEEL_DATA_PICTURES, "names pictures in \"%.100s\"", name);
    self->result.rival = KEEL_DATA_TABLE;
    return keel_give_verdict(self, KEEL_DATA_PICTURES,
                             "names pictures in \"%.100s\", but has %" PRId64
                             " other columns to learn from",
                             name, others);
}

static bool judge_texts(keel_judging *self, const keel_survey *survey, const makeup *found) {
    const char *const *names = survey->layout->names;
    int64_t others = found->others + found->dates;
    if (found->texts + found->names > 0)
        keel_allow_kind(self, KEEL_DATA_LABELLED_TEXTS);
    if (found->texts == 0)
        return found->names == 1 && others == 0 && found->has_target &&
               keel_give_verdict(self, KEEL_DATA_LABELLED_TEXTS,
                                 "has a label, and only the words in \"%.100s\" to learn from",
                                 names[found->name_column]);
    if (found->texts > KEEL_MOST_INPUTS ||
        others > (found->has_long_text ? MOST_COLUMNS_LEFT_OUT : 0))
        return false;
    const char *lead = others > 0 ? "has little" : "has nothing",
               *first = names[found->text_columns[0]];
    return found->texts == 1
               ? keel_give_verdict(self, KEEL_DATA_LABELLED_TEXTS,
                                   "%s to learn from but the text in \"%.100s\"", lead, first)
               : keel_give_verdict(self, KEEL_DATA_LABELLED_TEXTS,
                                   "%s to learn from but the texts in \"%.100s\" and \"%.100s\"",
                                   lead, first, names[found->text_columns[1]]);
}

static void judge_columns(keel_judging *self, keel_survey *survey) {
    const keel_dataset_options *options = self->options;
    if (!keel_survey_by_options(survey, options))
        return;
    keel_picture_column pictures = keel_find_picture_column(survey);
    makeup found = count_columns(survey, pictures.index);
    if ((pictures.index >= 0 && judge_pictures(self, survey, pictures, &found)) ||
        judge_texts(self, survey, &found))
        return;
    int64_t width = survey->layout->width;
    keel_give_verdict(self, KEEL_DATA_TABLE, "is a table of %" PRId64 " column%s%s", width,
                      keel_plural(width), found.texts > 0 ? ", and text is only part of it" : "");
}

/* Any sentences can be cut at their spaces, so those must bring out numbers. */
static bool lines_up(const keel_layout *layout) {
    const keel_sample *sample = &layout->sample;
    bool has_numbers = false;
    for (int64_t i = 0; i < layout->width; i++)
        has_numbers |= layout->columns[i].is_numeric;
    return layout->width > 1 && sample->rows.count > 1 &&
           10 * sample->regular >= 7 * sample->rows.count &&
           (has_numbers || sample->separator != ' ');
}

static bool judge_as_cut(keel_judging *self, const char *path, bool has_texts, bool must_be_table) {
    const keel_dataset_options *options = self->options;
    keel_layout_hints hints = {.header = options->header,
                               .decimal = options->decimal,
                               .names = &options->target,
                               .name_count = options->target != NULL,
                               .decoding = &self->decoding,
                               .has_texts = has_texts,
                               .only_looks = true};
    keel_records records;
    bool is_table = keel_records_open(self->memory, path, &hints, &records) &&
                    (must_be_table || records.converter || lines_up(&records.layout));
    keel_survey survey = {.memory = self->memory,
                          .path = path,
                          .layout = &records.layout,
                          .cells = &records.layout.sample,
                          .first_row = records.layout.first_row,
                          .target = -1};
    if (is_table)
        judge_columns(self, &survey);
    keel_free(self->memory, survey.columns);
    keel_records_close(&records);
    return is_table;
}

bool keel_judge_table(keel_judging *self, const char *path, bool must_be_table) {
    const keel_dataset_options *options = self->options;
    if (options->text || options->paths)
        return keel_give_verdict(
            self, options->text ? KEEL_DATA_LABELLED_TEXTS : KEEL_DATA_PICTURES,
            "has %s in \"%.200s\", as %s says", options->text ? "texts" : "paths",
            options->text ? options->text : options->paths, options->text ? "--text" : "--paths");
    /* The readers of texts and of paths cut no cells at spaces, and that of tables may. */
    bool is_table = judge_as_cut(self, path, true, false) ||
                    (keel_sound(self->memory) && judge_as_cut(self, path, false, must_be_table));
    if (is_table)
        keel_allow_kind(self, KEEL_DATA_TABLE);
    return is_table;
}

/* Telling stories and tagged sentences, whose lines may be as even as a table's. */
#include "base/spans.h"
#include "data/judging/judging.h"
#include "data/text/corpus.h"

enum {
    MOST_LINES = 500,
    MOST_BYTES = 1 << 18,
    MOST_COLUMNS = 32,
    LONGEST_MEAN_SENTENCE = 150
};

/* But for `words` and `tagged`, each counts lines. */
typedef struct traits {
    int64_t lines, starting_block, with_letters, of_many_words;
    int64_t numbered, last_number, asking; /* as a story's are */
    int64_t words, tagged;
    int64_t widths[MOST_COLUMNS + 1];
} traits;

static bool has_letter(keel_span text) {
    for (size_t i = 0; i < text.length; i++)
        if ((keel_is_letter(text.text[i]) && !strchr("eE", text.text[i])) || text.text[i] & 0x80)
            return true;
    return false;
}

static void study_story_line(keel_span line, keel_span first, traits *found) {
    int64_t number = 0;
    if (first.length > 4 || !keel_is_token_id(first, false) ||
        first.text + first.length == line.text + line.length || first.text[first.length] != ' ')
        return;
    for (size_t i = 0; i < first.length; i++)
        number = 10 * number + first.text[i] - '0';
    found->numbered += number == 1 || number == found->last_number + 1;
    found->last_number = number;
    found->asking += keel_span_holds(line, "?") && keel_span_holds(line, "\t");
}

static void study_line(keel_span line, bool starts_block, traits *found) {
    int64_t words = 0, tabs = 0;
    for (keel_span rest = line, word; keel_next_word(&rest, &word); words++) {
        const char *slash = keel_find_slash(word);
        found->tagged += slash && !keel_is_digit(slash[1]);
        if (words == 0)
            study_story_line(line, word, found);
    }
    for (size_t i = 0; i < line.length; i++)
        tabs += line.text[i] == '\t';
    int64_t width = tabs > 0 ? tabs + 1 : words;
    /* A corpus has a word on each line, where a table of texts has a sentence. */
    found->of_many_words += words > 2 * width;
    found->widths[width <= MOST_COLUMNS ? width : 0]++;
    found->lines++;
    found->words += words;
    found->starting_block += starts_block;
    found->with_letters += has_letter(line);
}

static traits study(keel_judging *self, const char *path) {
    traits found = {0};
    keel_lines lines = keel_lines_open(self->memory, path, &self->decoding);
    bool starts_block = true;
    for (size_t bytes = 0;
         lines.number < MOST_LINES && bytes < MOST_BYTES && keel_next_line(&lines);
         bytes += lines.line.length) {
        keel_span rest = lines.line, first;
        bool is_empty = !keel_next_word(&rest, &first);
        if (!is_empty && (*first.text == '#' || keel_span_is(first, "-DOCSTART-")))
            continue;
        if (!is_empty)
            study_line(lines.line, starts_block, &found);
        starts_block = is_empty;
    }
    keel_lines_close(&lines);
    keel_drop_format_error(self);
    return found;
}

static bool are_most(int64_t part, int64_t whole) {
    return 10 * part >= 9 * whole && part > 0;
}

/* Columns, with an empty line after each sentence. */
static bool has_sentences_in_columns(const traits *found) {
    bool is_even = false;
    for (int width = 2; width <= MOST_COLUMNS; width++)
        is_even |= are_most(found->widths[width], found->lines);
    return is_even && found->starting_block > 2 && found->lines >= 2 * found->starting_block &&
           found->lines <= LONGEST_MEAN_SENTENCE * found->starting_block &&
           2 * found->with_letters > found->lines && 2 * found->of_many_words < found->lines;
}

bool keel_judge_corpus(keel_judging *self, const char *path) {
    traits found = study(self, path);
    if (are_most(found.numbered, found.lines) && found.asking > 0)
        return keel_give_verdict(self, KEEL_DATA_STORIES,
                                 "holds stories with questions, as bAbI does");
    if (has_sentences_in_columns(&found) || strstr(keel_name_of(path), ".conll") ||
        (are_most(found.tagged, found.words) && found.words > 2 * found.lines))
        return keel_give_verdict(self, KEEL_DATA_SENTENCES,
                                 "holds sentences with a tag for each word");
    return false;
}

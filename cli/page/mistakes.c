/* The worst mistakes, each with what the model was given. */
#include "page/sections.h"

#include "base/escape.h"
#include "base/integer.h"

#include <inttypes.h>
#include <math.h>
#include <utf8proc.h>

enum {
    MOST_CELLS = 14,
    LONGEST_CELL = 60,
    LONGEST_TEXT = 600,
    MOST_WORDS = 50
};

static void add_class(keel_html *html, const keel_evaluation *evaluation, const char *role,
                      int64_t number, double probability) {
    KEEL_HTML(html, "<dt>%s</dt><dd><b>", role);
    keel_add_class_name(html, evaluation, number);
    KEEL_HTML(html, "</b> <small>(%s)</small></dd>", keel_html_share(probability).text);
}

/* Of several values, the one that is furthest off. */
static void add_values(keel_html *html, const keel_scores *scores, int64_t row) {
    const double *targets = scores->targets + row * scores->output_count,
                 *predictions = scores->predictions + row * scores->output_count;
    int64_t worst = 0;
    for (int64_t i = 1; i < scores->output_count; i++)
        if (fabs(predictions[i] - targets[i]) > fabs(predictions[worst] - targets[worst]))
            worst = i;
    double error = predictions[worst] - targets[worst];
    if (scores->output_count > 1)
        KEEL_HTML(html, "<dt>value</dt><dd>%s</dd>", keel_html_count(worst + 1).text);
    KEEL_HTML(html,
              "<dt>true</dt><dd><b>%s</b></dd><dt>predicted</dt><dd><b>%s</b></dd>"
              "<dt>too %s</dt><dd>by %s</dd>",
              keel_html_closely(targets[worst], error).text,
              keel_html_closely(predictions[worst], error).text, error > 0 ? "high" : "low",
              keel_html_number(fabs(error)).text);
}

static void add_answer(keel_html *html, const keel_evaluation *evaluation,
                       const keel_mistake *mistake) {
    const keel_scores *scores = evaluation->scores;
    int64_t row = mistake->row;
    KEEL_HTML(html, "<dl class=\"answer\">");
    if (scores->class_count > 0) {
        add_class(html, evaluation, "true", scores->classes[row], scores->likelihoods[row]);
        add_class(html, evaluation, "predicted", scores->answers[row], scores->confidences[row]);
    } else {
        add_values(html, scores, row);
    }
    if (mistake->file) {
        KEEL_HTML(html, "<dd class=\"file\">");
        keel_html_name(html, mistake->file, KEEL_LONGEST_PATH);
    } else {
        KEEL_HTML(html, "<dt>%s</dt><dd>%" PRId64, mistake->line > 0 ? "line" : evaluation->unit,
                  mistake->line > 0 ? mistake->line : row + 1);
    }
    KEEL_HTML(html, "</dd></dl>\n");
}

static void add_cell(keel_html *html, const keel_mistake *mistake, int64_t cell, bool is_prose) {
    KEEL_HTML(html, "<div%s><dt>", is_prose ? " class=\"prose\"" : "");
    keel_html_name(html, mistake->names[cell], KEEL_LONGEST_NAME);
    KEEL_HTML(html, "</dt><dd>");
    keel_html_prose(html, mistake->cells[cell], is_prose ? LONGEST_TEXT : LONGEST_CELL);
    KEEL_HTML(html, "</dd></div>");
}

/* The place of the cell's column in the order of importance; after them all if it has none. */
static int64_t rank_of(const keel_evaluation *evaluation, const char *name) {
    int64_t rank = 0;
    while (rank < keel_smaller(evaluation->column_count, MOST_CELLS) &&
           strcmp(evaluation->columns[rank], name) != 0)
        rank++;
    return rank;
}

static void add_cells(keel_html *html, const keel_evaluation *evaluation,
                      const keel_mistake *mistake) {
    bool is_prose = strcmp(evaluation->unit, "row") != 0;
    int64_t shown = 0, left_out = 0;
    KEEL_HTML(html, "<dl class=\"cells\">");
    for (int64_t rank = 0; rank <= MOST_CELLS; rank++) {
        for (int64_t i = 0; i < mistake->cell_count; i++) {
            const char *name = mistake->names[i];
            if (rank_of(evaluation, name) != rank ||
                (!is_prose && evaluation->target && strcmp(name, evaluation->target) == 0))
                continue;
            if (shown++ < MOST_CELLS)
                add_cell(html, mistake, i, is_prose);
            else
                left_out++;
        }
    }
    if (left_out > 0)
        KEEL_HTML(html, "<div><dt>and</dt><dd><i>%s more</i></dd></div>",
                  keel_html_count(left_out).text);
    KEEL_HTML(html, "</dl>");
}

static void add_word(keel_html *html, const keel_evaluation *evaluation,
                     const keel_mistake *mistake, int64_t word) {
    int64_t row = mistake->first_row + word, truth = evaluation->scores->classes[row],
            answer = evaluation->scores->answers[row];
    KEEL_HTML(html, "<%s%s>", truth == answer ? "span" : "mark",
              row == mistake->row ? " class=\"worst\"" : "");
    keel_html_name(html, mistake->words[word], KEEL_LONGEST_NAME);
    KEEL_HTML(html, "<small>");
    keel_add_class_name(html, evaluation, truth);
    if (truth != answer) {
        KEEL_HTML(html, "<br><s>");
        keel_add_class_name(html, evaluation, answer);
        KEEL_HTML(html, "</s>");
    }
    KEEL_HTML(html, "</small></%s> ", truth == answer ? "span" : "mark");
}

/* By its first letter, as a browser would tell if the words were not set apart. */
static bool runs_from_right(const keel_mistake *mistake) {
    for (int64_t word = 0; word < mistake->word_count; word++) {
        for (const char *at = mistake->words[word]; keel_character_length(at) > 0 && *at;) {
            int kind = utf8proc_get_property((int32_t)keel_read_character(&at))->bidi_class;
            if (kind == UTF8PROC_BIDI_CLASS_L || kind == UTF8PROC_BIDI_CLASS_R ||
                kind == UTF8PROC_BIDI_CLASS_AL)
                return kind != UTF8PROC_BIDI_CLASS_L;
        }
    }
    return false;
}

/* A long sentence is cut to the words around the mistake. */
static void add_sentence(keel_html *html, const keel_evaluation *evaluation,
                         const keel_mistake *mistake) {
    int64_t first = keel_larger(keel_smaller(mistake->row - mistake->first_row - MOST_WORDS / 2,
                                             mistake->word_count - MOST_WORDS),
                                0);
    int64_t end = keel_smaller(first + MOST_WORDS, mistake->word_count);
    KEEL_HTML(html, "<div class=\"words\" dir=\"%s\">%s", runs_from_right(mistake) ? "rtl" : "ltr",
              first > 0 ? "<i>&hellip;</i>" : "");
    for (int64_t word = first; word < end; word++)
        add_word(html, evaluation, mistake, word);
    KEEL_HTML(html, "%s</div>", end < mistake->word_count ? "<i>&hellip;</i>" : "");
}

static void explain(keel_html *html, const keel_evaluation *evaluation) {
    const keel_mistake *first = evaluation->mistakes[0];
    if (evaluation->scores->class_count > 0)
        KEEL_HTML(html, "The wrong answers whose true class got the least probability, which "
                        "stands beside each class. Wrong labels often show up here.");
    else
        KEEL_HTML(html, "The predictions that are furthest off. Slips in the data often show up "
                        "here.");
    if (first->word_count > 0)
        KEEL_HTML(html, " Under each word is its true tag, and any wrong answer is struck out.");
    else if (evaluation->column_count > 0)
        KEEL_HTML(html, " The columns that matter most come first.");
}

void keel_add_mistakes(keel_html *html, const keel_evaluation *evaluation) {
    KEEL_HTML(html, "<h2>The worst mistakes</h2>\n<p class=\"how\">");
    if (evaluation->mistake_count == 0) {
        KEEL_HTML(html, "There are none.</p>\n");
        return;
    }
    explain(html, evaluation);
    const keel_mistake *first = evaluation->mistakes[0];
    bool is_gallery = first->pixels || (first->cell_count == 0 && first->word_count == 0);
    KEEL_HTML(html, "</p>\n<ol id=\"mistakes\" class=\"mistakes%s\">\n",
              is_gallery ? " gallery" : "");
    for (int64_t i = 0; i < evaluation->mistake_count; i++) {
        const keel_mistake *mistake = evaluation->mistakes[i];
        KEEL_HTML(html, "<li>");
        if (mistake->pixels)
            keel_add_thumbnail(html, mistake);
        add_answer(html, evaluation, mistake);
        if (mistake->word_count > 0)
            add_sentence(html, evaluation, mistake);
        else if (!is_gallery)
            add_cells(html, evaluation, mistake);
        KEEL_HTML(html, "</li>\n");
    }
    KEEL_HTML(html, "</ol>\n");
}

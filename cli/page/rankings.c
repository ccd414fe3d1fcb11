/* Two tables with bars: each class's precision and recall, and the columns that matter. */
#include "page/sections.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_UNFOLDED = 20, /* a longer table shows its first rows, and folds the others away */
    FIRST_ROWS = 12,
    MOST_ROWS = 200
};

typedef struct ranking {
    const char *id, *headings, *things;
    int64_t count;
    void (*add_row)(keel_html *html, const struct ranking *self, int64_t row);
    const keel_evaluation *evaluation;
    const keel_ranked *classes;
} ranking;

static int by_falling_key(const void *first, const void *second) {
    const keel_ranked *a = first, *b = second;
    return a->key != b->key ? (a->key < b->key) - (a->key > b->key)
                            : (a->number > b->number) - (a->number < b->number);
}

void keel_sort_falling(keel_ranked_list *list) {
    if (list->count > 1)
        qsort(list->items, (size_t)list->count, sizeof *list->items, by_falling_key);
}

static void add_rows(keel_html *html, const ranking *self, int64_t first, int64_t end) {
    KEEL_HTML(html, "<div class=\"wide\"><table class=\"list\"><thead><tr>%s</tr></thead><tbody>\n",
              self->headings);
    for (int64_t row = first; row < end; row++) {
        KEEL_HTML(html, "<tr><th scope=\"row\" class=\"name\">");
        self->add_row(html, self, row);
        KEEL_HTML(html, "</tr>\n");
    }
    KEEL_HTML(html, "</tbody></table></div>\n");
}

static void add_ranking(keel_html *html, const ranking *self) {
    int64_t shown = self->count > MOST_UNFOLDED ? FIRST_ROWS : self->count,
            end = keel_smaller(self->count, MOST_ROWS);
    KEEL_HTML(html, "<div id=\"%s\">", self->id);
    add_rows(html, self, 0, shown);
    if (shown < end) {
        KEEL_HTML(html, "<details><summary>%s more %s</summary>\n",
                  keel_html_count(self->count - shown).text, self->things);
        add_rows(html, self, shown, end);
        if (end < self->count)
            KEEL_HTML(html, "<p class=\"how\">And %s more, which keel evaluate --json lists.</p>",
                      keel_html_count(self->count - end).text);
        KEEL_HTML(html, "</details>");
    }
    KEEL_HTML(html, "</div>\n");
}

static double f1_of(const keel_scores *scores, int64_t number) {
    double precision = scores->precisions[number], recall = scores->recalls[number];
    return precision > 0 ? 2 * precision * recall / (precision + recall) : 0;
}

static void add_share(keel_html *html, double share, int64_t among) {
    keel_html_bar(html, share, keel_html_share(among > 0 ? share : NAN).text);
}

static void add_class(keel_html *html, const ranking *self, int64_t row) {
    const keel_scores *scores = self->evaluation->scores;
    int64_t number = self->classes[row].number;
    keel_add_class_name(html, self->evaluation, number);
    KEEL_HTML(html, "</th><td>%s</td>", keel_html_count(scores->counts[number]).text);
    add_share(html, scores->precisions[number], scores->answer_counts[number]);
    add_share(html, scores->recalls[number], scores->counts[number]);
    KEEL_HTML(html, "<td>%.2f</td>", f1_of(scores, number));
}

void keel_add_classes(keel_html *html, const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    keel_ranked_list classes = {0};
    for (int64_t i = 0; i < scores->class_count; i++)
        if (scores->counts[i] > 0 || scores->answer_counts[i] > 0)
            (void)KEEL_PUSH(html->memory, &classes, (keel_ranked){-f1_of(scores, i), i});
    bool is_sorted = classes.count > MOST_UNFOLDED;
    if (is_sorted)
        keel_sort_falling(&classes);
    KEEL_HTML(html,
              "<section><h2>Precision and recall</h2>\n<p class=\"how\">Precision is how often the "
              "model is "
              "right when it answers a class, and recall is how much of the class it finds.%s%s"
              "</p>\n",
              is_sorted ? " The weakest classes come first." : "",
              classes.count < scores->class_count
                  ? " Classes that are neither true nor predicted here are left out."
                  : "");
    add_ranking(html,
                &(ranking){.id = "classes",
                           .headings =
                               "<th class=\"name\">Class</th><th>Count</th>"
                               "<th>Precision</th><td></td><th>Recall</th><td></td><th>F1</th>",
                           .things = "classes",
                           .count = classes.count,
                           .add_row = add_class,
                           .evaluation = evaluation,
                           .classes = classes.items});
    KEEL_HTML(html, "</section>\n");
    keel_free(html->memory, classes.items);
}

/* All have the decimals that give the largest three digits, so that they line up. */
static void add_column(keel_html *html, const ranking *self, int64_t row) {
    const keel_evaluation *evaluation = self->evaluation;
    double drop = evaluation->drops[row], largest = evaluation->drops[0];
    double size = fmax(fabs(largest), fabs(evaluation->drops[self->count - 1]));
    double decimals = 2 - floor(log10(size));
    keel_number_text figure = keel_html_number(decimals <= 0 ? round(drop) : drop);
    if (decimals > 0 && decimals < 8)
        keel_format(figure.text, sizeof figure.text, "%.*f", (int)decimals,
                    fabs(drop) < pow(10, -decimals) / 2 ? 0 : drop);
    keel_html_name(html, evaluation->columns[row], KEEL_LONGEST_NAME);
    KEEL_HTML(html, "</th>");
    keel_html_bar(html, largest > 0 ? drop / largest : 0, figure.text);
}

void keel_add_importance(keel_html *html, const keel_evaluation *evaluation) {
    if (evaluation->column_count == 0 || evaluation->sampled_rows < 2)
        return;
    bool has_classes = evaluation->scores->class_count > 0;
    KEEL_HTML(html,
              "<h2>The columns that matter</h2>\n<p class=\"how\">How much worse the model gets "
              "when one column is shuffled among %s rows. This shows what the model leans on, and "
              "not what causes the target. Columns that say the same can each look small.</p>\n",
              keel_html_count(evaluation->sampled_rows).text);
    add_ranking(
        html,
        &(ranking){.id = "importance",
                   .headings =
                       has_classes
                           ? "<th class=\"name\">Column</th><th>Rise in log-loss</th><td></td>"
                           : "<th class=\"name\">Column</th><th>Rise in RMSE</th><td></td>",
                   .things = "columns",
                   .count = evaluation->column_count,
                   .add_row = add_column,
                   .evaluation = evaluation});
}

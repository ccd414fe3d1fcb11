/* The confusion matrix. With many classes it keeps those of the commonest mix-ups, and lists them.
 */
#include "page/sections.h"

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_CLASSES = 20,    /* in a whole matrix */
    CHOSEN_CLASSES = 14,  /* in a part of one */
    FEW_CLASSES = 5,      /* whose cells have room for a percentage */
    LONGEST_UPRIGHT = 12, /* bytes of a name that heads such a column without being turned */
    LONGEST_HEADING = 36,
    MOST_PAIRS = 12
};

typedef struct mix_up {
    int64_t truth, answer, count;
} mix_up;

typedef KEEL_ARRAY(mix_up) mix_ups;

typedef struct matrix {
    int64_t count, classes[MOST_CLASSES];
    bool is_part; /* it then has a last column for all other answers */
    int64_t cells[MOST_CLASSES][MOST_CLASSES + 1];
} matrix;

static int by_classes(const void *first, const void *second) {
    const mix_up *a = first, *b = second;
    int64_t difference = a->truth != b->truth ? a->truth - b->truth : a->answer - b->answer;
    return (difference > 0) - (difference < 0);
}

static int by_count(const void *first, const void *second) {
    const mix_up *a = first, *b = second;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count) : by_classes(a, b);
}

/* The commonest first. They come from the rows, since the scores of very many classes have no
 * matrix. */
static mix_ups find_mix_ups(keel_memory *memory, const keel_scores *scores) {
    mix_ups all = {0};
    for (int64_t i = 0; i < scores->rows; i++)
        if (scores->classes[i] != scores->answers[i])
            (void)KEEL_PUSH(memory, &all, (mix_up){scores->classes[i], scores->answers[i], 1});
    if (all.count == 0)
        return all;
    qsort(all.items, (size_t)all.count, sizeof *all.items, by_classes);
    int64_t kept = 1;
    for (int64_t i = 1; i < all.count; i++)
        if (by_classes(&all.items[kept - 1], &all.items[i]) == 0)
            all.items[kept - 1].count++;
        else
            all.items[kept++] = all.items[i];
    all.count = kept;
    qsort(all.items, (size_t)all.count, sizeof *all.items, by_count);
    return all;
}

/* `count` if the class is not in the matrix. */
static int64_t place_of(const matrix *self, int64_t number) {
    int64_t place = 0;
    while (place < self->count && self->classes[place] != number)
        place++;
    return place;
}

static void choose(matrix *self, int64_t number) {
    if (place_of(self, number) == self->count)
        self->classes[self->count++] = number;
}

static void choose_classes(matrix *self, const keel_scores *scores, const mix_ups *pairs) {
    for (int64_t i = 0; i < scores->class_count && !self->is_part; i++) {
        if (scores->counts[i] == 0 && scores->answer_counts[i] == 0)
            continue;
        self->is_part = self->count == MOST_CLASSES;
        if (!self->is_part)
            choose(self, i);
    }
    if (!self->is_part)
        return;
    self->count = 0;
    for (int64_t i = 0; i < pairs->count && self->count < CHOSEN_CLASSES; i++) {
        choose(self, pairs->items[i].truth);
        choose(self, pairs->items[i].answer);
    }
}

static void count_cells(matrix *self, const keel_scores *scores) {
    for (int64_t i = 0; i < scores->rows; i++) {
        int64_t row = place_of(self, scores->classes[i]);
        if (row < self->count)
            self->cells[row][place_of(self, scores->answers[i])]++;
    }
}

/* The square root gives a rare mistake a shade that still shows. */
static void add_cell(keel_html *html, int64_t count, int64_t total, bool is_right, bool is_roomy) {
    double share = count > 0 ? (double)count / (double)total : 0;
    KEEL_HTML(html, "<td%s", is_right ? " class=\"right\"" : "");
    if (count > 0)
        KEEL_HTML(html, " style=\"--share:%.2f\"", sqrt(share));
    KEEL_HTML(html, ">%s", count > 0 || is_right || is_roomy ? keel_html_count(count).text : "");
    if (is_roomy && count > 0)
        KEEL_HTML(html, "<small>%s</small>", keel_html_share(share).text);
    KEEL_HTML(html, "</td>");
}

static void add_matrix(keel_html *html, const keel_evaluation *evaluation, const matrix *self) {
    const char *const *names = evaluation->class_names;
    bool is_roomy = self->count <= FEW_CLASSES, is_turned = false;
    for (int64_t i = 0; i < self->count; i++)
        is_turned |= strlen(names[self->classes[i]]) > (is_roomy ? LONGEST_UPRIGHT : 3);
    KEEL_HTML(html,
              "<div class=\"wide\"><table id=\"confusion\" class=\"matrix%s%s\"><thead>\n"
              "<tr><th rowspan=\"2\" class=\"side\">True class</th><th colspan=\"%" PRId64
              "\" class=\"side\">Predicted class</th></tr>\n<tr>",
              is_roomy ? " few" : "", is_turned ? " turned" : "", self->count + self->is_part);
    for (int64_t i = 0; i < self->count; i++) {
        KEEL_HTML(html, "<th scope=\"col\">");
        keel_html_name(html, names[self->classes[i]], LONGEST_HEADING);
        KEEL_HTML(html, "</th>");
    }
    KEEL_HTML(html, "%s</tr></thead><tbody>\n",
              self->is_part ? "<th scope=\"col\"><i>any other</i></th>" : "");
    for (int64_t row = 0; row < self->count; row++) {
        KEEL_HTML(html, "<tr><th scope=\"row\">");
        keel_html_name(html, names[self->classes[row]], LONGEST_HEADING);
        KEEL_HTML(html, "</th>");
        for (int64_t column = 0; column < self->count + self->is_part; column++)
            add_cell(html, self->cells[row][column], evaluation->scores->counts[self->classes[row]],
                     row == column, is_roomy);
        KEEL_HTML(html, "</tr>\n");
    }
    KEEL_HTML(html, "</tbody></table></div>\n");
}

static void add_pairs(keel_html *html, const keel_evaluation *evaluation, const mix_ups *pairs) {
    KEEL_HTML(
        html,
        "<h3>The commonest mix-ups</h3>\n<div class=\"wide\"><table id=\"mix-ups\" "
        "class=\"list\"><thead><tr><th class=\"name\">True class</th>"
        "<th class=\"name\">Taken for</th><th>Times</th><th>Of the class</th><td></td></tr></thead>"
        "<tbody>\n");
    for (int64_t i = 0; i < keel_smaller(pairs->count, MOST_PAIRS); i++) {
        const mix_up *pair = &pairs->items[i];
        double share = (double)pair->count / (double)evaluation->scores->counts[pair->truth];
        KEEL_HTML(html, "<tr><td class=\"name\">");
        keel_add_class_name(html, evaluation, pair->truth);
        KEEL_HTML(html, "</td><td class=\"name\">");
        keel_add_class_name(html, evaluation, pair->answer);
        KEEL_HTML(html, "</td><td>%s</td>", keel_html_count(pair->count).text);
        keel_html_bar(html, share, keel_html_share(share).text);
        KEEL_HTML(html, "</tr>\n");
    }
    KEEL_HTML(html, "</tbody></table></div>\n");
}

void keel_add_confusion(keel_html *html, const keel_evaluation *evaluation) {
    mix_ups pairs = find_mix_ups(html->memory, evaluation->scores);
    matrix self = {0};
    choose_classes(&self, evaluation->scores, &pairs);
    count_cells(&self, evaluation->scores);
    if (self.count > 0) {
        KEEL_HTML(html, "<section><h2>Confusion matrix</h2>\n<p class=\"how\">Each row shows what "
                        "one class was taken for. The bold diagonal is right, and a stronger shade "
                        "is a larger share of the row.");
        if (self.is_part)
            KEEL_HTML(html, " Of %s classes, these are the %" PRId64 " in the commonest mix-ups.",
                      keel_html_count(evaluation->scores->class_count).text, self.count);
        KEEL_HTML(html, "</p>\n");
        add_matrix(html, evaluation, &self);
        if (self.is_part)
            add_pairs(html, evaluation, &pairs);
        KEEL_HTML(html, "</section>\n");
    }
    keel_free(html->memory, pairs.items);
}

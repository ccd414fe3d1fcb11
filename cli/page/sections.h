/* The parts of an evaluation's page, in their order. Each leaves itself out where it has nothing to
 * show. */
#ifndef KEEL_CLI_PAGE_SECTIONS_H
#define KEEL_CLI_PAGE_SECTIONS_H

#include "page/html.h"
#include "page/page.h"

enum {
    KEEL_LONGEST_NAME = 48, /* of a class or a column, in characters */
    KEEL_LONGEST_PATH = 90
};

void keel_add_style(keel_html *html);
void keel_add_summary(keel_html *html, const keel_evaluation *evaluation, bool was_trained_on);
void keel_add_confusion(keel_html *html, const keel_evaluation *evaluation);
void keel_add_classes(keel_html *html, const keel_evaluation *evaluation);
void keel_add_probabilities(keel_html *html, const keel_evaluation *evaluation);
void keel_add_values(keel_html *html, const keel_evaluation *evaluation);
void keel_add_importance(keel_html *html, const keel_evaluation *evaluation);
void keel_add_mistakes(keel_html *html, const keel_evaluation *evaluation);
void keel_add_training(keel_html *html, const char *folder);

/* An img element that holds a small copy of the mistake's picture. */
void keel_add_thumbnail(keel_html *html, const keel_mistake *mistake);

static inline void keel_add_class_name(keel_html *html, const keel_evaluation *evaluation,
                                       int64_t number) {
    keel_html_name(html, evaluation->class_names[number], KEEL_LONGEST_NAME);
}

typedef struct keel_ranked {
    double key;
    int64_t number;
} keel_ranked;

typedef KEEL_ARRAY(keel_ranked) keel_ranked_list;

/* The largest key first, and of equal ones the lowest number. */
void keel_sort_falling(keel_ranked_list *list);

typedef struct keel_interval {
    double low, high;
} keel_interval;

/* Wilson's interval of 95% for a share that was seen in `count` rows. */
keel_interval keel_likely_shares(double share, int64_t count);

#endif

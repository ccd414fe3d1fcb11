#include "page/sections.h"

#include "os/writer.h"
#include "tensor/object.h"

enum {
    FEW_CLASSES = 4,
    SHORT_NAME = 16 /* bytes */
};

static bool tables_fit_side_by_side(const keel_evaluation *evaluation) {
    bool fit = evaluation->scores->class_count <= FEW_CLASSES;
    for (int64_t i = 0; fit && i < evaluation->scores->class_count; i++)
        fit = strlen(evaluation->class_names[i]) <= SHORT_NAME;
    return fit;
}

static void add_heading(keel_html *html, const keel_evaluation *evaluation,
                        keel_page_subject subject) {
    const keel_scores *scores = evaluation->scores;
    KEEL_HTML(html, "<header><p class=\"kicker\">Model evaluation</p>\n<h1>");
    keel_html_name(html, subject.model, KEEL_LONGEST_PATH);
    KEEL_HTML(html, "</h1>\n<p>Scored on %s %s%s of ", keel_html_count(scores->rows).text,
              evaluation->unit, keel_plural(scores->rows));
    keel_html_name(html, subject.data, KEEL_LONGEST_PATH);
    KEEL_HTML(html, ". It predicts ");
    if (evaluation->target) {
        KEEL_HTML(html, "<b>");
        keel_html_name(html, evaluation->target, KEEL_LONGEST_NAME);
        KEEL_HTML(html, "</b>, ");
    }
    if (scores->class_count > 0)
        KEEL_HTML(html, "one of %s classes", keel_html_count(scores->known_count).text);
    else if (scores->output_count > 1)
        KEEL_HTML(html, "%s numbers", keel_html_count(scores->output_count).text);
    else
        KEEL_HTML(html, "a number");
    KEEL_HTML(html, ".</p></header>\n");
}

bool keel_write_page(keel_context *context, const char *file, const keel_evaluation *evaluation,
                     keel_page_subject subject) {
    if (!keel_ok(context))
        return false;
    keel_html html = {.memory = keel_context_memory(context)};
    KEEL_HTML(&html, KEEL_HTML_HEAD "<title>Evaluation of ");
    keel_html_plain(&html, subject.model, KEEL_LONGEST_PATH);
    KEEL_HTML(&html, "</title>\n");
    keel_add_style(&html);
    KEEL_HTML(&html, "</head>\n<body>\n");
    add_heading(&html, evaluation, subject);
    keel_add_summary(&html, evaluation, subject.was_trained_on);
    if (evaluation->scores->class_count > 0) {
        KEEL_HTML(&html, "<div%s>\n",
                  tables_fit_side_by_side(evaluation) ? " class=\"beside\"" : "");
        keel_add_confusion(&html, evaluation);
        keel_add_classes(&html, evaluation);
        KEEL_HTML(&html, "</div>\n");
        keel_add_probabilities(&html, evaluation);
    } else {
        keel_add_values(&html, evaluation);
    }
    keel_add_importance(&html, evaluation);
    keel_add_training(&html, subject.model);
    keel_add_mistakes(&html, evaluation);
    KEEL_HTML(&html, "<footer>Made by keel evaluate, of keel %s.</footer>\n</body>\n</html>\n",
              keel_version());
    keel_write_file(html.memory->error, file, html.text.items, (size_t)html.text.count);
    keel_free(html.memory, html.text.items);
    return keel_ok(context);
}

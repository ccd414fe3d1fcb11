#include "recipes/spans.h"

#include "data/text/tags.h"

enum {
    FIRST_TAG = 2
};

typedef struct spans {
    keel_tensor *kinds, *starts, *stops;
} spans;

static bool marks_spans(const keel_predictor_info *tagger) {
    keel_memory *memory = keel_context_memory(keel_module_context(tagger->module));
    keel_vocabulary tags = {0};
    for (int64_t i = 0; i < tagger->class_count; i++)
        keel_vocabulary_add(memory, &tags, keel_span_of(tagger->class_names[i]));
    bool does = keel_tags_mark_spans(&tags);
    keel_vocabulary_free(memory, &tags);
    return does;
}

static double share(const keel_trainer *trainer, double whole) {
    return whole > 0 ? keel_metric(trainer, "_matched") / whole : 0;
}

static double precision(const keel_trainer *trainer, void *user) {
    return share(trainer, keel_metric(trainer, "_found"));
}

static double recall(const keel_trainer *trainer, void *user) {
    return share(trainer, keel_metric(trainer, "_right"));
}

static double f1(const keel_trainer *trainer, void *user) {
    return share(trainer, (keel_metric(trainer, "_found") + keel_metric(trainer, "_right")) / 2);
}

keel_span_tags keel_score_spans(keel_trainer *trainer, const keel_predictor_info *tagger) {
    keel_context *context = keel_module_context(tagger->module);
    int64_t count = FIRST_TAG + tagger->class_count;
    if (!marks_spans(tagger))
        return (keel_span_tags){0};
    const char *device = keel_set_default_device(context, "cpu");
    keel_span_tags tags = {keel_zeros(context, KEEL_I64, 1, &count),
                           keel_zeros(context, KEEL_BOOL, 1, &count),
                           keel_zeros(context, KEEL_BOOL, 1, &count)};
    keel_set_default_device(context, device);
    int64_t *kinds = (int64_t *)keel_data(tags.kinds);
    bool *begins = (bool *)keel_data(tags.begins), *ends = (bool *)keel_data(tags.ends);
    if (!kinds || !begins || !ends)
        return tags;
    /* A tag that training lacks is a span that cannot be found. */
    kinds[0] = -1;
    keel_vocabulary names = {0};
    for (int64_t i = FIRST_TAG; i < count; i++) {
        const char *tag = tagger->class_names[i - FIRST_TAG];
        char letter = keel_span_letter(tag);
        if (letter == 'O' || !letter)
            continue;
        kinds[i] = 1 + keel_vocabulary_add(keel_context_memory(context), &names,
                                           keel_span_of(tag + (tag[1] ? 2 : 1)));
        begins[i] = strchr("BSU", letter) != NULL;
        ends[i] = strchr("ESLU", letter) != NULL;
    }
    keel_vocabulary_free(keel_context_memory(context), &names);
    keel_derive_metric(trainer, "f1", f1, NULL);
    keel_derive_metric(trainer, "precision", precision, NULL);
    keel_derive_metric(trainer, "recall", recall, NULL);
    return (keel_span_tags){keel_to_device(tags.kinds, NULL), keel_to_device(tags.begins, NULL),
                            keel_to_device(tags.ends, NULL)};
}

static keel_tensor *look_up(keel_tensor *table, keel_tensor *tags) {
    keel_tensor *places =
        keel_add(keel_flatten(tags, 0, 1), keel_integer(keel_tensor_context(tags), FIRST_TAG));
    return keel_reshape(keel_index_select(table, 0, places), 2, keel_sizes(tags));
}

static keel_tensor *before(keel_tensor *x) {
    return keel_pad(keel_slice(x, 1, 0, -1, 1), 1, 1, 0, 0);
}

static keel_tensor *after(keel_tensor *x) {
    return keel_pad(keel_slice(x, 1, 1, INT64_MAX, 1), 1, 0, 1, 0);
}

static spans find_spans(const keel_span_tags *table, keel_tensor *tags) {
    keel_tensor *kinds = look_up(table->kinds, tags), *inside = keel_cast(kinds, KEEL_BOOL);
    keel_tensor *breaks = keel_logical_or(
        keel_logical_or(look_up(table->begins, tags), before(look_up(table->ends, tags))),
        keel_ne(kinds, before(kinds)));
    return (spans){kinds, keel_logical_and(inside, breaks),
                   keel_logical_and(inside, keel_logical_not(after(keel_logical_not(breaks))))};
}

static void report(keel_trainer *trainer, const char *name, keel_tensor *count,
                   keel_tensor *tokens) {
    keel_report_metric(trainer, name, keel_div(keel_cast(count, KEEL_F64), tokens));
}

/* A right span is matched unless one of its tokens differs in kind, start or stop. */
void keel_report_spans(keel_trainer *trainer, const keel_span_tags *tags, keel_tensor *found,
                       keel_tensor *right, keel_tensor *tokens) {
    if (!tags->kinds)
        return;
    keel_context *context = keel_tensor_context(tags->kinds);
    spans ours = find_spans(tags, found), theirs = find_spans(tags, right);
    keel_tensor *differs = keel_logical_or(
        keel_ne(ours.kinds, theirs.kinds),
        keel_logical_or(keel_ne(ours.starts, theirs.starts), keel_ne(ours.stops, theirs.stops)));
    keel_tensor *faults = keel_scatter_add(
        keel_zeros(context, KEEL_I64, KEEL_SHAPE(keel_size(right, 0), keel_size(right, 1) + 1)), 1,
        keel_cumsum(theirs.starts, 1),
        keel_cast(keel_logical_and(differs, keel_cast(theirs.kinds, KEEL_BOOL)), KEEL_I64));
    keel_tensor *count = keel_sum(theirs.starts, KEEL_ALL_AXES, false);
    report(trainer, "_right", count, tokens);
    report(trainer, "_found", keel_sum(ours.starts, KEEL_ALL_AXES, false), tokens);
    report(trainer, "_matched",
           keel_sub(count, keel_sum(keel_cast(faults, KEEL_BOOL), KEEL_ALL_AXES, false)), tokens);
}

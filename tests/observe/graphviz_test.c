/* Drawings of graphs, as Graphviz's own `dot` reads them. */
#include "support/steps.h"

#include <limits.h>

/* What `dot` makes of the text, warnings included. It lasts until the next call. */
static const char *through_dot(const char *text) {
    static char result[1 << 20];
    char command[PATH_MAX + 32];
    assert_non_null(text);
    snprintf(command, sizeof command, "dot -Tsvg '%s' 2>&1",
             write_file("graph.dot", text, strlen(text)));
    FILE *output = popen(command, "r");
    result[fread(result, 1, sizeof result - 1, output)] = '\0';
    if (pclose(output) != 0 || strncmp(result, "<?xml", 5) != 0 || strstr(result, "Warning"))
        fail_msg("dot: %.500s", result);
    return result;
}

static int64_t occurrences(const char *text, const char *part) {
    int64_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void parameters_are_boxes_ops_are_nodes_and_fused_groups_are_clusters(void **state) {
    classifier job = {keel_mlp(context, KEEL_SHAPE(4, 6, 2))};
    keel_step *step = new_step(run_classifier, &job, 2, 1, false);
    assert_fails(keel_step_dot(step, false), KEEL_ERROR_STATE, "has no plan");
    keel_tensor *batch[2];
    make_batch(batch, 5, 4);
    keel_step_prepare(step, batch);

    const char *picture = through_dot(keel_step_dot(step, false));
    assert_int_equal(occurrences(picture, "<ellipse"), keel_step_describe(step)->traced_kernels);
    assert_int_equal(
        occurrences(picture, "<polygon fill=\"none\" stroke=\"black\" stroke-width=\"2\""), 4);
    assert_true(strstr(picture, ">0.weight<") && strstr(picture, ">f32 [6, 4]<") &&
                strstr(picture, ">input 1<") && strstr(picture, ">output 0<"));
    assert_true(strstr(picture, "op0&#45;&gt;op1") && !strstr(picture, "class=\"cluster\""));
    /* Each layer, and the end of the loss. */
    assert_int_equal(occurrences(through_dot(keel_step_dot(step, true)), "class=\"cluster\""), 3);

    job.optimizer = keel_adamw(job.model, NULL);
    keel_set_precision(context, KEEL_F16);
    keel_step_prepare(step, batch);
    picture = through_dot(keel_step_dot(step, true));
    assert_true(strstr(picture, ">relu (backward): gate<") && strstr(picture, ">2.bias:exp_avg<") &&
                strstr(picture, ">loss scale<"));
}

static void names_stay_text(void **state) {
    classifier job = {keel_sequential(context)};
    keel_add_module(job.model, "a\"];x->y <b> &lt; \\N é\n\xFF\\", keel_linear(context, 4, 2));
    keel_step *step = new_step(run_classifier, &job, 2, 1, false);
    keel_tensor *batch[2];
    make_batch(batch, 5, 4);
    keel_step_prepare(step, batch);
    assert_non_null(strstr(through_dot(keel_step_dot(step, true)),
                           ">a&quot;];x&#45;&gt;y &lt;b&gt; &amp;lt; \\N é??\\.weight<"));
}

RUN_TESTS(TEST(parameters_are_boxes_ops_are_nodes_and_fused_groups_are_clusters),
          TEST(names_stay_text))

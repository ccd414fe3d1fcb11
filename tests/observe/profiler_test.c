/* The profiler: its schedule, its figures, its trace, and that it changes nothing. */
#include "support/command.h"
#include "support/files.h"
#include "support/steps.h"
#include "support/traces.h"

#include <locale.h>

enum {
    ROWS = 32,
    WIDTH = 20,
    HIDDEN = 48
};

static classifier new_classifier(void) {
    keel_seed(context, 1);
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_linear(context, WIDTH, HIDDEN));
    keel_append(model, keel_activation(context, keel_relu));
    keel_append(model, keel_linear(context, HIDDEN, 2));
    return (classifier){model, keel_adamw(model, NULL)};
}

static void run_in_ranges(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    const classifier *self = user;
    keel_range_begin(context, "whole");
    keel_range_begin(context, "scores");
    *loss = keel_cross_entropy(keel_forward(self->model, batch[0]), batch[1]);
    keel_range_end(context);
    keel_minimize(self->optimizer, *loss);
    keel_range_end(context);
}

static keel_tensor *train(keel_profiler *profiler, int steps, bool eager) {
    classifier self = new_classifier();
    keel_step *step = new_step(run_in_ranges, &self, 2, 1, eager);
    for (int i = 0; i < steps; i++) {
        keel_tensor *batch[2], *loss;
        make_batch(batch, ROWS, WIDTH);
        keel_step_run(step, batch, &loss);
        keel_profiler_step(profiler);
    }
    return all_weights(self.model);
}

static keel_profiler_options schedule(int64_t wait, int64_t warmup, int64_t active,
                                      int64_t repeat) {
    keel_profiler_options options;
    keel_profiler_options_init(&options, sizeof options);
    options.wait = wait;
    options.warmup = warmup;
    options.active = active;
    options.repeat = repeat;
    return options;
}

static void list_steps(keel_profiler *profiler, void *user) {
    char *list = user;
    json_t *events = saved_events(profiler), *event;
    size_t i;
    json_array_foreach(events, i, event) {
        const char *number = strchr(text(event, "name"), '#');
        if (number)
            snprintf(list + strlen(list), 8, "%s", number);
    }
    snprintf(list + strlen(list), 2, "|");
    json_decref(events);
}

/* torch.profiler.schedule(skip_first=3, wait=1, warmup=2, active=2, repeat=2) records these. */
static void the_schedule_is_that_of_pytorch(void **state) {
    char list[256] = "";
    keel_profiler_options options = schedule(1, 2, 2, 2);
    options.skip_first = 3;
    options.on_ready = list_steps;
    options.user = list;
    keel_profiler *profiler = keel_profiler_new(context, &options);
    train(profiler, 20, false);
    assert_string_equal(list, "#6#7|#11#12|");
    assert_true(keel_profiler_done(profiler));
    keel_profiler_free(profiler);

    options = schedule(1, 0, 1, 0);
    profiler = keel_profiler_new(context, &options);
    train(profiler, 6, false);
    list[0] = '\0';
    list_steps(profiler, list);
    assert_string_equal(list, "#1#3#5|");
    assert_false(keel_profiler_done(profiler));
}

static void profiling_changes_no_weight(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        keel_tensor *expected = train(NULL, 5, eager);
        keel_profiler_options options = schedule(1, 0, 1, 0);
        keel_profiler *profiler = keel_profiler_new(context, &options);
        assert_same(train(profiler, 5, eager), expected, 0);
        keel_profiler_free(profiler);
    }
}

static keel_profile_row find_row(keel_profiler *profiler, const char *start, const char *pass,
                                 const char *module) {
    for (int64_t i = 0, count = keel_profiler_summarize(profiler, true); i < count; i++) {
        const keel_profile_row *row = keel_profiler_row(profiler, i);
        if (strncmp(row->name, start, strlen(start)) == 0 && strcmp(row->pass, pass) == 0 &&
            strcmp(row->module, module) == 0)
            return *row;
    }
    fail_msg("no %s in the %s pass of \"%s\":\n%s", start, pass, module,
             keel_profiler_table(profiler, true));
    return (keel_profile_row){.name = ""};
}

static void a_product_has_its_flops_bytes_and_shapes(void **state) {
    keel_tensor *a = keel_ones(context, KEEL_F32, KEEL_SHAPE(7, 11)),
                *b = keel_ones(context, KEEL_F32, KEEL_SHAPE(11, 13));
    keel_profiler *profiler = keel_profiler_new(context, NULL);
    keel_matmul(a, b);
    keel_profile_row row = find_row(profiler, "matmul", "forward", "");
    assert_true(row.count == 1 && row.ms > 0 && row.flops == 2 * 7 * 11 * 13);
    assert_true(row.bytes == 4 * (7 * 11 + 11 * 13 + 7 * 13));
    json_t *events = saved_events(profiler), *sizes = json_loads("[[7, 11], [11, 13]]", 0, NULL);
    assert_true(json_equal(json_object_get(arguments_of(events, "matmul"), "Input Dims"), sizes));
    assert_true(number(arguments_of(events, "[memory]"), "Bytes") == 4 * 7 * 13);
    json_decref(sizes);
    json_decref(events);
}

/* torch.utils.flop_counter gives the same for these two. */
static void convolution_and_attention_have_their_flops(void **state) {
    keel_module *layer = keel_conv2d(context, 3, 8, 3, NULL);
    keel_tensor *image = keel_ones(context, KEEL_F32, KEEL_SHAPE(2, 10, 10, 3)),
                *x = keel_ones(context, KEEL_F32, KEEL_SHAPE(2, 9, 4, 16));
    keel_profiler *profiler = keel_profiler_new(context, NULL);
    keel_forward(layer, image);
    keel_attention(x, x, x, NULL);
    assert_true(find_row(profiler, "conv", "forward", "").flops ==
                2 * (2 * 8 * 8 * 8) * (3 * 3 * 3));
    assert_true(find_row(profiler, "attention", "forward", "").flops == 4 * (2 * 4) * (9 * 9) * 16);
}

static void replays_show_their_ops_modules_and_ranges(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        keel_profiler_options options = schedule(1, 1, 3, 1);
        keel_profiler *profiler = keel_profiler_new(context, &options);
        train(profiler, 8, eager);
        keel_profile_row first = find_row(profiler, "matmul", "forward", "0");
        assert_true(first.count == 3 && first.flops >= 3 * 2 * ROWS * WIDTH * HIDDEN);
        assert_true(eager || strstr(first.name, "relu"));
        assert_true(find_row(profiler, "matmul", "backward", "2").count >= 3);
        json_t *events = saved_events(profiler);
        assert_int_equal(count_events(events, "user_annotation", "whole"), 3);
        assert_int_equal(count_events(events, "user_annotation", "scores"), 3);
        assert_int_equal(count_events(events, "phase", "capture a step"), !eager);
        assert_inside(events, "scores", "whole");
        assert_inside(events, "cross_entropy", "scores");
        assert_inside(events, "adam", "whole");
        json_decref(events);
        assert_holds(keel_profiler_table(profiler, false), "3 steps of ");
        assert_holds(keel_profiler_table(profiler, false), "GFLOP/s");
        keel_profiler_free(profiler);
    }
}

static void names_stay_text_in_any_locale(void **state) {
    use_german_locale();
    keel_profiler *profiler = keel_profiler_new(context, NULL);
    keel_range_begin(context, "a \"b\" \\ é\n\xFF</script>");
    keel_range_end(context);
    json_t *events = saved_events(profiler);
    setlocale(LC_ALL, "C");
    assert_int_equal(count_events(events, "user_annotation",
                                  "a \"b\" \\ é?"
                                  "?</script>"),
                     1);
    json_decref(events);
}

static void events_past_the_limit_are_counted(void **state) {
    keel_profiler_options options = schedule(0, 0, 0, 1);
    options.max_events = 4;
    keel_profiler *profiler = keel_profiler_new(context, &options);
    for (int i = 0; i < 40; i++)
        keel_range_begin(context, "deep");
    for (int i = 0; i < 40; i++)
        keel_range_end(context);
    assert_holds(keel_profiler_table(profiler, false), "29 more events found no room");
}

static void misuse_is_refused(void **state) {
    keel_profiler_options options = schedule(-1, 0, 1, 1);
    assert_fails(keel_profiler_new(context, &options), KEEL_ERROR_ARGUMENT, "-1 is out of range");
    assert_fails(keel_range_end(context), KEEL_ERROR_STATE, "no range is open");
    keel_phase_begin(context, "before");
    keel_profiler *profiler = keel_profiler_new(context, NULL);
    keel_range_end(context);
    assert_fails(keel_profiler_new(context, NULL), KEEL_ERROR_STATE, "has one already");
    assert_fails(keel_profiler_save(profiler, scratch_path("none/trace.json")), KEEL_ERROR_FILE,
                 "none/trace.json");
    keel_phase_begin(context, "outlasts it");
    keel_profiler_free(profiler);
    keel_range_end(context);
}

RUN_TESTS(TEST(the_schedule_is_that_of_pytorch), TEST(profiling_changes_no_weight),
          TEST(a_product_has_its_flops_bytes_and_shapes),
          TEST(convolution_and_attention_have_their_flops),
          TEST(replays_show_their_ops_modules_and_ranges), TEST(names_stay_text_in_any_locale),
          TEST(events_past_the_limit_are_counted), TEST(misuse_is_refused))

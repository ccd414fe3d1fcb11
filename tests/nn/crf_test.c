/* The CRF, against the enumeration of all paths. */
#include "support/harness.h"

enum {
    TAGS = 3,
    TIME = 5,
    BATCH = 4,
    SCORES = TAGS * TAGS + 2 * TAGS + TIME * TAGS
};

static const char *const names[] = {"transitions", "start_transitions", "end_transitions"};

/* One sequence's scores: the transitions, the starts, the ends, and its emissions. */
static keel_tensor *gather_scores(keel_module *crf, keel_tensor *emissions, bool gradients) {
    keel_tensor *parts[4];
    for (int i = 0; i < COUNT(parts); i++) {
        parts[i] = i < COUNT(names) ? keel_find_tensor(crf, names[i]) : emissions;
        parts[i] = keel_flatten(gradients ? keel_grad(parts[i]) : keel_detach(parts[i]), 0, -1);
    }
    return keel_concat(COUNT(parts), parts, 0);
}

/* Returns the path's score, and adds `weight` to the count of each score that it uses. */
static double walk(const double *scores, int path, int length, double weight, double *uses) {
    double total = 0;
    for (int t = 0, before = 0; t < length; before = path % TAGS, path /= TAGS, t++) {
        int tag = path % TAGS;
        int places[] = {t == 0 ? TAGS * TAGS + tag : before * TAGS + tag,
                        (TAGS + 2 + t) * TAGS + tag, (TAGS + 1) * TAGS + tag};
        for (int i = 0; i < 2 + (t == length - 1); i++) {
            total += scores[places[i]];
            uses[places[i]] += weight;
        }
    }
    return total;
}

/* The deviations of the scores, and what is added to them. */
typedef struct sizes {
    double moves, emissions, emission_offset, move_offset;
    double penalty; /* on some transitions and a start */
} sizes;

/* The scores are whole multiples of 2^-8, so that f64 adds them without rounding. */
static keel_tensor *draw_scores(keel_tensor *like, double deviation, double offset) {
    keel_tensor *x = keel_normal(context, 0, 256 * deviation, keel_tensor_dtype(like),
                                 keel_rank(like), keel_sizes(like));
    return keel_add_scalar(keel_div_scalar(keel_round(x), 256), offset);
}

static keel_module *draw_crf(keel_dtype dtype, sizes size) {
    keel_module *crf = keel_crf(context, TAGS);
    keel_module_cast(crf, dtype);
    for (int i = 0; i < COUNT(names); i++) {
        keel_tensor *scores = keel_find_tensor(crf, names[i]);
        keel_assign(scores, draw_scores(scores, size.moves, size.move_offset));
    }
    keel_tensor *from_first = keel_select(keel_find_tensor(crf, "transitions"), 0, 0),
                *places[] = {keel_select(from_first, 0, 2),
                             keel_select(keel_find_tensor(crf, "start_transitions"), 0, 2)};
    for (int i = 0; i < COUNT(places); i++)
        keel_assign(places[i], keel_add_scalar(keel_detach(places[i]), size.penalty));
    return crf;
}

/* The loss is that of the best path if `confident`, where it is small beside the scores. */
static void check_sequence(keel_dtype dtype, int length, sizes size, bool confident,
                           double tolerance) {
    keel_module *crf = draw_crf(dtype, size);
    keel_tensor *emissions =
        keel_set_requires_grad(draw_scores(keel_zeros(context, dtype, KEEL_SHAPE(1, TIME, TAGS)),
                                           size.emissions, size.emission_offset),
                               true);
    double *scores = values_of(gather_scores(crf, emissions, false)), slopes[SCORES] = {0}, sum = 0,
           tags[TIME], found[TIME];
    int paths = (int)pow(TAGS, length), best = 0;
    for (int path = 0; path < paths; path++)
        best = walk(scores, path, length, 0, slopes) > walk(scores, best, length, 0, slopes) ? path
                                                                                             : best;
    double top = walk(scores, best, length, 0, slopes);
    for (int path = 0; path < paths; path++)
        sum += exp(walk(scores, path, length, 0, slopes) - top);
    for (int path = 0; path < paths; path++)
        walk(scores, path, length, exp(walk(scores, path, length, 0, slopes) - top) / sum, slopes);
    int right = confident ? best : paths / 2;
    double expected = top - walk(scores, right, length, -1, slopes) + log(sum);
    free(scores);
    for (int t = 0; t < TIME; t++, right /= TAGS, best /= TAGS) {
        tags[t] = t < length ? right % TAGS : 99;
        found[t] = t < length ? best % TAGS : -1;
    }
    keel_tensor *loss = keel_crf_loss(
        crf, emissions, keel_unsqueeze(vector_of(KEEL_I64, TIME, tags), 0), INTEGERS(length));
    keel_backward(loss);
    assert_close(keel_item(loss), expected, tolerance);
    check_values(HERE, gather_scores(crf, emissions, true), tolerance, SCORES, slopes);
    check_values(HERE, keel_crf_decode(crf, emissions, INTEGERS(length)), 0, TIME, found);
}

static void the_loss_its_gradient_and_the_best_path_match_enumeration(void **state) {
    for (int trial = 0; trial < 60; trial++) {
        keel_scope scope = keel_scope_begin(context);
        keel_set_precision(context, trial % 4 == 1 ? KEEL_F16 : KEEL_F32);
        check_sequence(trial % 2 ? KEEL_F32 : KEEL_F64, trial % (TIME + 1),
                       (sizes){3, 3, .penalty = trial % 5 == 0 ? -INFINITY : 0}, false,
                       trial % 2 ? 1e-5 : 1e-12);
        keel_scope_end(scope);
    }
}

static void they_match_it_for_scores_of_any_size(void **state) {
    static const sizes kinds[] = {{1, 20, .penalty = -1e4},
                                  {1, 40, .penalty = -INFINITY},
                                  {1, 1e3, .penalty = -100},
                                  {30, 30},
                                  {1e3, 1},
                                  {1e4, 1e4, .penalty = -1e9},
                                  {2, 2, 3e4},
                                  {2, 2, -3e4},
                                  {2, 2, 0, -1e4},
                                  {2, 2, -1e4, 1e4},
                                  {1e30, 1e30},
                                  {1, 1e35, .penalty = -3e38}};
    for (int trial = 0; trial < 40 * COUNT(kinds); trial++) {
        keel_scope scope = keel_scope_begin(context);
        int round = trial / COUNT(kinds);
        check_sequence(round % 4 ? KEEL_F32 : KEEL_F64, 1 + round % TIME,
                       kinds[trial % COUNT(kinds)], round % 3 == 0, round % 4 ? 2e-5 : 1e-11);
        keel_scope_end(scope);
    }
}

static void a_forbidden_path_costs_infinity_and_its_neighbour_nothing(void **state) {
    keel_module *crf = draw_crf(KEEL_F32, (sizes){.penalty = -INFINITY});
    keel_tensor *rows = FLOATS(3e38, 0, 0, 0, 3e38, 0, 0, 0, 0, 0, 0, 0, 3e38, 0, 0, 0, 3e38, 0),
                *emissions =
                    keel_set_requires_grad(keel_reshape(rows, KEEL_SHAPE(3, 2, TAGS)), true),
                *tags = keel_reshape(INTEGERS(0, 1, 0, 1, 0, 2), KEEL_SHAPE(3, 2));
    keel_tensor *losses = keel_crf_loss(crf, emissions, tags, NULL);
    assert_values(losses, 0, log(5), INFINITY);
    keel_backward_with(losses, FLOATS(1, 1, 0));
    assert_values(keel_grad(keel_find_tensor(crf, "start_transitions")), 0.4 - 1, 0.6, 0);
}

static void each_sentence_of_a_batch_gets_the_result_that_it_gets_alone(void **state) {
    keel_recurrent_options options;
    keel_recurrent_options_init(&options, sizeof options);
    options.bidirectional = true;
    options.layers = 2;
    keel_module *lstm = keel_lstm(context, 4, 6, &options), *head = keel_linear(context, 12, TAGS),
                *crf = keel_crf(context, TAGS);
    keel_tensor *lengths = INTEGERS(2, TIME, 1, 4),
                *tags = keel_randint(context, 0, TAGS, KEEL_SHAPE(BATCH, TIME));
    keel_tensor *past =
        keel_ge(keel_arange(context, 0, TIME, 1, KEEL_I64), keel_unsqueeze(lengths, 1));
    keel_tensor *x =
        keel_masked_fill(keel_normal(context, 0, 3, KEEL_F32, KEEL_SHAPE(BATCH, TIME, 4)),
                         keel_unsqueeze(past, 2), NAN);
    keel_tensor *emissions = keel_forward(head, keel_recur(lstm, x, lengths, NULL, NULL));
    keel_tensor *losses = keel_crf_loss(crf, emissions, tags, lengths),
                *paths = keel_crf_decode(crf, emissions, lengths);
    keel_backward(keel_sum(losses, KEEL_ALL_AXES, false));
    keel_tensor *weight = keel_parameter_at(lstm, 0), *together = keel_clone(keel_grad(weight));
    keel_zero_grad(weight);
    for (int row = 0; row < BATCH; row++) {
        int64_t length = (int64_t)keel_item(keel_select(lengths, 0, row));
#define ALONE(tensor) keel_slice(keel_slice(tensor, 0, row, row + 1, 1), 1, 0, length, 1)
        emissions = keel_forward(head, keel_forward(lstm, ALONE(x)));
        keel_tensor *loss = keel_crf_loss(crf, emissions, ALONE(tags), NULL);
        keel_backward(loss);
        assert_close(keel_item(loss), keel_item(keel_select(losses, 0, row)), 1e-5);
        assert_same(keel_crf_decode(crf, emissions, NULL), ALONE(paths), 0);
    }
    assert_same(keel_grad(weight), together, 1e-5);
    assert_fails(
        keel_crf_loss(crf, emissions, keel_full(context, TAGS, KEEL_I64, KEEL_SHAPE(1, 4)), NULL),
        KEEL_ERROR_INDEX, "crf_loss: index 3");
    assert_fails(keel_crf_decode(crf, emissions, INTEGERS(5)), KEEL_ERROR_INDEX,
                 "crf_decode: index 5");
}

static void no_table_of_tags_by_tags_is_kept_for_each_token(void **state) {
    const int64_t tags = 472, batch = 2, time = 100;
    keel_module *crf = keel_crf(context, tags);
    keel_tensor *emissions = keel_set_requires_grad(
        keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(batch, time, tags)), true);
    keel_backward(
        keel_sum(keel_crf_loss(crf, emissions, keel_crf_decode(crf, emissions, NULL), NULL),
                 KEEL_ALL_AXES, false));
    assert_true(keel_memory_peak(context, "cpu") <
                (size_t)(batch * time * tags * tags) * sizeof(float) / 8);
}

RUN_TESTS(TEST(the_loss_its_gradient_and_the_best_path_match_enumeration),
          TEST(they_match_it_for_scores_of_any_size),
          TEST(a_forbidden_path_costs_infinity_and_its_neighbour_nothing),
          TEST(each_sentence_of_a_batch_gets_the_result_that_it_gets_alone),
          TEST(no_table_of_tags_by_tags_is_kept_for_each_token))

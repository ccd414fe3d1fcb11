/* Every way that the CPU has to convolve, against the plain one in f64 on operands rounded first.
 */
#include "support/harness.h"

typedef struct layout {
    int64_t pictures, height, width, inputs, outputs, groups;
    int64_t stride, kernel, dilation,
        padding; /* of the width; the first three default to 1, 3, 1 */
    int64_t row_stride;
    double spoiler; /* if not 0, it takes the place of a pixel's value and of a gradient's */
} layout;

enum {
    RESULTS = 3,
    MANY_THREADS = 64
};

static keel_tensor *drawn(keel_context *where, keel_dtype precision, keel_dtype dtype, int rank,
                          const int64_t *shape) {
    keel_tensor *exact = keel_div_scalar(keel_randint(where, -999, 1000, rank, shape), 701);
    return keel_cast(dtype == KEEL_F64 ? keel_cast(exact, precision) : exact, dtype);
}

static keel_tensor *spoilt(keel_tensor *x, double spoiler) {
    if (spoiler != 0)
        keel_assign(keel_select(keel_flatten(x, 0, -1), 0, keel_numel(x) / 2 + 5),
                    keel_scalar(keel_tensor_context(x), spoiler));
    return x;
}

static keel_window_options options_of(layout self) {
    keel_window_options options;
    keel_window_options_init(&options, sizeof options);
    options.padding[0] = 1;
    options.padding[1] = self.padding;
    options.stride[0] = self.row_stride ? self.row_stride : 1;
    options.stride[1] = self.stride ? self.stride : 1;
    options.dilation[1] = self.dilation ? self.dilation : 1;
    return options;
}

/* The output and both gradients. In f64 each group is a convolution of its own. */
static void convolve(keel_context *where, layout self, keel_dtype precision, keel_dtype dtype,
                     double **results) {
    keel_scope scope = keel_scope_begin(where);
    keel_window_options options = options_of(self);
    options.groups = dtype == KEEL_F64 ? 1 : self.groups;
    keel_seed(where, 5);
    keel_set_precision(where, dtype == KEEL_F64 ? KEEL_F32 : precision);
    int64_t inputs = self.inputs / self.groups, outputs = self.outputs / self.groups;
    keel_tensor *x = drawn(where, precision, dtype,
                           KEEL_SHAPE(self.pictures, self.height, self.width, self.inputs)),
                *weight = drawn(where, precision, dtype == KEEL_F64 ? dtype : KEEL_F32,
                                KEEL_SHAPE(self.outputs, inputs, 3, self.kernel ? self.kernel : 3)),
                *bias = keel_cast(keel_randint(where, -3, 4, 1, &self.outputs), KEEL_F32),
                *y = NULL;
    keel_set_requires_grad(spoilt(x, self.spoiler), true);
    keel_set_requires_grad(weight, true);
    for (int64_t group = 0; dtype == KEEL_F64 && group < self.groups; group++) {
        keel_tensor *part = keel_apply_conv(
            keel_slice(x, 3, group * inputs, (group + 1) * inputs, 1),
            keel_slice(weight, 0, group * outputs, (group + 1) * outputs, 1), NULL, &options);
        y = y ? keel_concat(2, (keel_tensor *[]){y, part}, 3) : part;
    }
    y = y ? keel_add(y, bias) : keel_apply_conv(x, weight, bias, &options);
    keel_backward_with(
        y, spoilt(keel_cast(keel_randint(where, -2, 3, 4, keel_sizes(y)), keel_tensor_dtype(y)),
                  self.spoiler));
    keel_tensor *tensors[RESULTS] = {y, keel_grad(x), keel_grad(weight)};
    for (int i = 0; i < RESULTS; i++) {
        results[i] = calloc((size_t)keel_numel(tensors[i]) + 1, sizeof(double));
        results[i][0] = (double)keel_numel(tensors[i]);
        assert_true(keel_read(tensors[i], results[i] + 1, KEEL_F64, keel_numel(tensors[i])));
    }
    keel_scope_end(scope);
}

/* Beside the rounding of each result, f32's sums may be off by this share of the typical one. */
static void compare(const double *actual, const double *expected, double rounding, const char *isa,
                    int result) {
    double squares = 0;
    for (int64_t i = 1; i <= (int64_t)expected[0]; i++)
        squares += isfinite(expected[i]) ? expected[i] * expected[i] : 0;
    double slack = 1e-5 * sqrt(squares / expected[0]);
    for (int64_t i = 0; i <= (int64_t)expected[0]; i++)
        if (isfinite(expected[i])
                ? !(fabs(actual[i] - expected[i]) <= slack + rounding * fabs(expected[i]))
                : !is_close(actual[i], expected[i], 0))
            fail_msg("%s, result %d, rounded by %g: %.9g is not %.9g", isa, result, rounding,
                     actual[i], expected[i]);
}

static void check_layout(layout self, keel_dtype precision, keel_dtype dtype) {
    double *expected[RESULTS], *actual[2][RESULTS];
    double rounding = precision == KEEL_BF16 ? 0x1p-8 : precision == KEEL_F16 ? 0x1p-11 : 0;
    convolve(context, self, precision, KEEL_F64, expected);
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        for (int turn = 0; turn < 2; turn++) {
            test_allocator allocator = {0};
            keel_context *own = open_context(&allocator, *isa,
                                             turn == 0           ? 1
                                             : dtype == KEEL_F32 ? MANY_THREADS
                                                                 : 3);
            convolve(own, self, precision, dtype, actual[turn]);
            close_context(&allocator, own);
        }
        for (int i = 0; i < RESULTS; i++) {
            if (self.spoiler == 0)
                assert_memory_equal(actual[0][i], actual[1][i],
                                    ((size_t)expected[i][0] + 1) * sizeof(double));
            compare(actual[1][i], expected[i], rounding, *isa, i);
            free(actual[0][i]);
            free(actual[1][i]);
        }
    }
    for (int i = 0; i < RESULTS; i++)
        free(expected[i]);
}

static void check_precisions(layout self) {
    check_layout(self, KEEL_F32, KEEL_F32);
    check_layout(self, KEEL_BF16, KEEL_F32);
    check_layout(self, KEEL_BF16, KEEL_BF16);
    check_layout(self, KEEL_F16, KEEL_F16);
}

static void depthwise_over_many_pictures_or_areas_of_one(void **state) {
    check_precisions((layout){19, 5, 5, 21, 21, 21, .stride = 2, .padding = 1});
    check_precisions((layout){1, 23, 47, 69, 69, 69, .padding = 1});
}

static void narrow_groups_with_any_window(void **state) {
    uint64_t seed = 3;
    for (int turn = 0; turn < 24; turn++) {
        int64_t groups = 2 + (int64_t)draw(&seed, 96 >> turn % 6), channels = groups << turn % 6;
        layout self = {1 + turn % 3, 1 + turn % 5, 9 + turn % 4, channels, channels, groups};
        self.stride = 1 + (int64_t)draw(&seed, 3);
        self.row_stride = 1 + (int64_t)draw(&seed, 2);
        self.kernel = 1 + (int64_t)draw(&seed, 5);
        self.dilation = 1 + (int64_t)draw(&seed, 2);
        self.padding = (int64_t)draw(&seed, 4);
        check_layout(self, turn < 18 ? KEEL_F32 : KEEL_BF16, turn < 21 ? KEEL_F32 : KEEL_BF16);
    }
}

static void strides_far_beyond_the_picture_take_no_memory(void **state) {
    check_layout((layout){1, 4, 8, 16, 16, 16, .stride = 1 << 23, .padding = 1 << 23}, KEEL_F32,
                 KEEL_F32);
}

static void a_long_row_is_converted_as_its_blocks_reach_it(void **state) {
    keel_tensor *x = drawn(context, KEEL_BF16, KEEL_BF16, KEEL_SHAPE(2, 3001, 5)),
                *weight = drawn(context, KEEL_BF16, KEEL_BF16, KEEL_SHAPE(7, 5, 4));
    keel_window_options options = options_of((layout){.row_stride = 2});
    assert_same(keel_apply_conv(x, weight, NULL, &options),
                keel_apply_conv(keel_cast(x, KEEL_F64), weight, NULL, &options), 0x1p-8);
}

static void small_pictures_in_stacks(void **state) {
    check_precisions((layout){61, 3, 3, 6, 17, 1, .padding = 1});
}

static void one_picture_in_bands_of_outputs_or_of_rows(void **state) {
    check_precisions((layout){1, 5, 5, 24, 150, 1, .kernel = 2, .padding = 1});
    check_precisions((layout){1, 61, 45, 3, 5, 1, .dilation = 2, .padding = 3});
    check_precisions((layout){1, 29, 17, 20, 34, 1, .stride = 2, .padding = 1, .row_stride = 2});
}

static void even_and_odd_channels_in_groups(void **state) {
    check_precisions((layout){2, 9, 9, 12, 10, 2, .stride = 2, .padding = 1});
    check_precisions((layout){2, 9, 9, 6, 4, 2, .padding = 1});
}

static void winograd_on_ragged_tiles_and_channels(void **state) {
    check_precisions((layout){2, 7, 10, 32, 48, 1, .padding = 1});
    check_precisions((layout){1, 8, 9, 67, 75, 1, .padding = 0});
    check_layout((layout){1, 4, 4, 30, 131, 1, .padding = 4}, KEEL_F32, KEEL_F32);
}

static void winograd_over_many_tiles(void **state) {
    check_layout((layout){11, 15, 27, 29, 32, 1, .padding = 1}, KEEL_F32, KEEL_F32);
}

static void winograd_puts_nan_and_infinity_where_they_belong(void **state) {
    const double spoilers[] = {NAN, INFINITY};
    for (int i = 0; i < COUNT(spoilers); i++) {
        layout self = {3, 8, 8, 32, 32, 1, .padding = 1, .spoiler = spoilers[i]};
        check_layout(self, KEEL_F32, KEEL_F32);
        check_layout(self, KEEL_F16, KEEL_F16);
    }
}

/* Even beside one that is NaN. The second batch has tiles enough for the filters to be kept. */
static void a_picture_has_the_same_bits_in_any_batch(void **state) {
    keel_tensor *x = drawn(context, KEEL_F32, KEEL_F32, KEEL_SHAPE(30, 8, 8, 32)),
                *weight = drawn(context, KEEL_F32, KEEL_F32, KEEL_SHAPE(32, 32, 3, 3));
    keel_assign(keel_slice(x, 0, 0, 5, 4), keel_scalar(context, NAN));
    assert_same(
        keel_apply_conv(keel_slice(x, 0, 2, 3, 1), weight, NULL,
                        (keel_window_options[]){options_of((layout){.padding = 1})}),
        keel_slice(keel_apply_conv(x, weight, NULL,
                                   (keel_window_options[]){options_of((layout){.padding = 1})}),
                   0, 2, 3, 1),
        0);
}

/* Winograd's terms are several times the size of the values. */
static void values_near_the_largest_float_stay_finite(void **state) {
    keel_tensor *x = keel_full(context, 3e38, KEEL_F32, KEEL_SHAPE(1, 10, 10, 32)),
                *weight = keel_full(context, 1.0 / 512, KEEL_F32, KEEL_SHAPE(32, 32, 3, 3));
    assert_same(keel_apply_conv(x, weight, NULL, NULL),
                keel_full(context, 3e38 * 288 / 512, KEEL_F32, KEEL_SHAPE(1, 8, 8, 32)), 1e-5);
}

static keel_tensor *normalize_and_pool(keel_context *where, keel_dtype dtype) {
    keel_window_options options = options_of((layout){.stride = 2, .padding = 1, .row_stride = 2});
    keel_tensor *x = keel_set_requires_grad(drawn(where, dtype, dtype, KEEL_SHAPE(1, 21, 13, 531)),
                                            true),
                *y = keel_forward(keel_batch_norm(where, 531, 1e-5, 0.1), x);
    y = keel_add(keel_apply_max_pool(y, 3, &options, NULL), keel_apply_avg_pool(y, 3, &options));
    keel_backward_with(y, keel_detach(y));
    return keel_grad(x);
}

static void pooling_and_batch_norm_of_one_picture_keep_their_bits_on_many_threads(void **state) {
    for (int is_half = 0; is_half < 2; is_half++) {
        test_allocator allocators[2] = {0};
        keel_context *one = open_context(&allocators[0], NULL, 1),
                     *many = open_context(&allocators[1], NULL, MANY_THREADS);
        assert_same(normalize_and_pool(many, is_half ? KEEL_BF16 : KEEL_F32),
                    normalize_and_pool(one, is_half ? KEEL_BF16 : KEEL_F32), 0);
        close_context(&allocators[0], one);
        close_context(&allocators[1], many);
    }
}

RUN_TESTS(TEST(pooling_and_batch_norm_of_one_picture_keep_their_bits_on_many_threads),
          TEST(depthwise_over_many_pictures_or_areas_of_one), TEST(narrow_groups_with_any_window),
          TEST(strides_far_beyond_the_picture_take_no_memory),
          TEST(a_long_row_is_converted_as_its_blocks_reach_it), TEST(small_pictures_in_stacks),
          TEST(one_picture_in_bands_of_outputs_or_of_rows), TEST(even_and_odd_channels_in_groups),
          TEST(winograd_on_ragged_tiles_and_channels), TEST(winograd_over_many_tiles),
          TEST(winograd_puts_nan_and_infinity_where_they_belong),
          TEST(a_picture_has_the_same_bits_in_any_batch),
          TEST(values_near_the_largest_float_stay_finite))

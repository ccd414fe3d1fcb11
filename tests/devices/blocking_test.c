/* Products and reductions large enough for every kind of block, against plain loops. The values are
 * small whole numbers, so every order of summing gives exactly the same result. */
#include "support/harness.h"

static keel_tensor *whole_numbers(keel_context *where, keel_dtype dtype, int64_t rows,
                                  int64_t columns, bool transposed) {
    if (transposed)
        return keel_transpose(whole_numbers(where, dtype, columns, rows, false), 0, 1);
    return keel_cast(keel_randint(where, -3, 4, KEEL_SHAPE(rows, columns)), dtype);
}

static void check_product(keel_context *where, keel_dtype dtype, const int64_t *sizes,
                          int64_t transposes) {
    int64_t m = sizes[0], n = sizes[1], k = sizes[2];
    keel_scope scope = keel_scope_begin(where);
    keel_tensor *a = whole_numbers(where, dtype, m, k, transposes & 1),
                *b = whole_numbers(where, dtype, k, n, transposes & 2);
    double *left = values_of(a), *right = values_of(b),
           *sums = calloc((size_t)(m * n), sizeof(double));
    for (int64_t row = 0; row < m; row++)
        for (int64_t inner = 0; inner < k; inner++)
            for (int64_t column = 0; column < n; column++)
                sums[row * n + column] += left[row * k + inner] * right[inner * n + column];
    char what[128];
    snprintf(what, sizeof what, "%d x %d x %d, transposes %d, %s on %s", (int)m, (int)n, (int)k,
             (int)transposes, keel_dtype_name(dtype), keel_context_isa(where));
    check_same(what, keel_matmul(a, b),
               keel_cast(keel_from_data(where, sums, KEEL_F64, KEEL_SHAPE(m, n)), dtype), 0);
    free(left);
    free(right);
    free(sums);
    keel_scope_end(scope);
}

static void products_match_plain_loops(void **state) {
    static const int64_t shapes[][3] = {{1, 1100, 77},  {3, 9, 8300},    {4, 70, 33},
                                        {5, 1, 600},    {53, 1030, 35},  {13, 300, 1101},
                                        {800, 5, 1090}, {100, 100, 100}, {7, 20, 2200}};
    int threads = 1, step = getenv("KEEL_TEST_EMULATED") ? 4 : 1;
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        test_allocator allocator = {0};
        keel_context *where = open_context(&allocator, *isa, threads++);
        for (keel_dtype dtype = KEEL_F32;
             dtype <= (isa == instruction_sets() ? KEEL_F64 : KEEL_F16); dtype++)
            for (int shape = 0; shape < COUNT(shapes); shape++)
                for (int transposes = step > 1 ? (shape + (int)dtype) % 4 : 0; transposes < 4;
                     transposes += step)
                    check_product(where, dtype, shapes[shape], transposes);
        close_context(&allocator, where);
    }
}

/* Such an operand is packed, unless one tile of the microkernel has all the rows. */
static void few_rows_meet_an_operand_with_a_stride_of_128(void **state) {
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        test_allocator allocator = {0};
        keel_context *where = open_context(&allocator, *isa, 2);
        for (int64_t rows = 5; rows <= 15; rows++) {
            keel_dtype dtype = rows % 2 ? KEEL_BF16 : KEEL_F64;
            check_product(where, KEEL_F32, (int64_t[]){rows, 128, 37}, 0);
            check_product(where, KEEL_F32, (int64_t[]){rows, 256, 130}, 1);
            check_product(where, dtype, (int64_t[]){rows, 128, 9}, 0);
        }
        close_context(&allocator, where);
    }
}

/* On one thread its rows take several turns; on two, the parts have slices. */
static void a_packed_left_operand_waits_for_later_blocks(void **state) {
    for (int threads = 1; threads <= 2 && !getenv("KEEL_TEST_EMULATED"); threads++) {
        test_allocator allocator = {0};
        keel_context *where = open_context(&allocator, NULL, threads);
        check_product(where, threads == 1 ? KEEL_F16 : KEEL_F32,
                      (int64_t[]){threads == 1 ? 1030 : 420, 530, 515}, 1);
        close_context(&allocator, where);
    }
}

static void check_reduction(const int64_t *shape, unsigned axes) {
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *x = keel_cast(keel_randint(context, -9999, 9999, 3, shape), KEEL_F64);
    int64_t list[3], count = 0, total = keel_numel(x), results = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (axes >> axis & 1)
            list[count++] = axis;
        else
            results *= shape[axis];
    }
    double *values = values_of(x), *sums = calloc(3 * (size_t)results, sizeof(double)),
           *largest = sums + results, *positions = largest + results;
    for (int64_t i = 0; i < total; i++) {
        int64_t index[3] = {i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]},
                place[2] = {0, 0};
        for (int axis = 0; axis < 3; axis++)
            place[axes >> axis & 1] = place[axes >> axis & 1] * shape[axis] + index[axis];
        sums[place[0]] += values[i];
        if (place[1] == 0 || values[i] > largest[place[0]]) {
            largest[place[0]] = values[i];
            positions[place[0]] = (double)place[1];
        }
    }
    static const keel_dtype dtypes[] = {KEEL_F32, KEEL_F64, KEEL_I32};
    for (int i = 0; i < COUNT(dtypes); i++) {
        keel_tensor *typed = keel_cast(x, dtypes[i]);
        check_values("sum", keel_sum(typed, (int)count, list, false), 0, results, sums);
        check_values("max", keel_max(typed, (int)count, list, false), 0, results, largest);
        check_values("argmax", keel_argmax(typed, (int)count, list, false), 0, results, positions);
    }
    free(values);
    free(sums);
    keel_scope_end(scope);
}

static void reductions_match_plain_loops(void **state) {
    static const int64_t shapes[][3] = {{3, 2, 30001}, {30001, 2, 3}, {70, 5, 600}, {2, 9001, 11}};
    for (int shape = 0; shape < COUNT(shapes); shape++)
        for (unsigned axes = 1; axes < 8; axes++)
            check_reduction(shapes[shape], axes);
}

RUN_TESTS(TEST(products_match_plain_loops), TEST(few_rows_meet_an_operand_with_a_stride_of_128),
          TEST(a_packed_left_operand_waits_for_later_blocks), TEST(reductions_match_plain_loops))

/* What every test shares: contexts that count their memory, seeded numbers, and assertions. */
#ifndef KEEL_TESTS_SUPPORT_HARNESS_H
#define KEEL_TESTS_SUPPORT_HARNESS_H

#include <keel/keel.h>

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* An allocator that counts. It refuses request number `fail_at`, and every one from number
 * `fail_from` on, where those are set. */
typedef struct test_allocator {
    int64_t requests, fail_at, fail_from;
    int64_t live_blocks, live_bytes, granted_bytes;
} test_allocator;

keel_context_options counting_options(test_allocator *allocator);

/* NULL for the default instruction set. The context may hold an error. */
keel_context *open_context(test_allocator *allocator, const char *isa, int threads);

/* From now on the context reuses no block, so its allocator sees every request. */
void stop_reusing_memory(keel_context *where);

/* Frees the context, and fails the test if any of its memory is left. */
void close_context(test_allocator *allocator, keel_context *closing);

/* A test that uses `context`, which has 3 threads and must end with no error and no leak. */
extern keel_context *context;
extern test_allocator context_allocator;
int set_up_context(void **state);
int tear_down_context(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up_context, tear_down_context)
#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0;                                     \
    }

/* The instruction sets that this processor has, scalar first, then NULL. The first call prints
 * those that it lacks. */
const char *const *instruction_sets(void);

/* Switches to a locale with decimal commas, or skips the test. */
void use_german_locale(void);

/* Seeded numbers that do not come from keel: in [0, limit), and in [0, 1). */
int64_t draw(uint64_t *seed, int64_t limit);
double draw_real(uint64_t *seed);

#define VALUES(...)                                                                                \
    (int64_t)(sizeof((const double[]){__VA_ARGS__}) / sizeof(double)),                             \
        ((const double[]){__VA_ARGS__})

/* A tensor with one axis, in `context`. */
keel_tensor *vector_of(keel_dtype dtype, int64_t count, const double *values);
#define FLOATS(...) vector_of(KEEL_F32, VALUES(__VA_ARGS__))
#define INTEGERS(...) vector_of(KEEL_I64, VALUES(__VA_ARGS__))
#define LEAF(...) keel_set_requires_grad(FLOATS(__VA_ARGS__), true)

/* The values as doubles. The caller frees them. */
double *values_of(keel_tensor *tensor);

/* Values match within tolerance * (1 + |expected|). NaN matches NaN, and an infinity itself. */
bool is_close(double actual, double expected, double tolerance);
void check_values(const char *what, keel_tensor *actual, double tolerance, int64_t count,
                  const double *expected);
void check_same(const char *what, keel_tensor *actual, keel_tensor *expected, double tolerance);
void check_error(const char *what, keel_context *where, keel_status code, const char *text);

#define TEXT_OF(value) #value
#define LINE_TEXT(line) TEXT_OF(line)
#define HERE __FILE__ ":" LINE_TEXT(__LINE__)

#define assert_values(tensor, ...) check_values(HERE, tensor, 1e-6, VALUES(__VA_ARGS__))
#define assert_same(actual, expected, tolerance) check_same(HERE, actual, expected, tolerance)
#define assert_close(actual, expected, tolerance) check_close(HERE, actual, expected, tolerance)
void check_close(const char *what, double actual, double expected, double tolerance);

/* Runs the expression, expects that error with `text` in its message, and clears it. */
#define assert_fails(expression, code, text)                                                       \
    ((void)(expression), check_error(HERE, context, code, text))

/* A new folder for the test's files, removed when the program ends; and a file in it. The path
 * lasts until the next call. */
const char *scratch_folder(void);
const char *write_file(const char *name, const void *data, size_t size);

#endif

/* Memory over long runs. */
#include "support/steps.h"

#include <dirent.h>
#include <malloc.h>

static int64_t repeats(int64_t full) {
    return getenv("KEEL_TEST_EMULATED") ? full / 100 : SANITIZED ? full / 10 : full;
}

/* What the C library has handed out, which also counts what Jansson, PCRE2 and zlib take. */
static int64_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

static int entries_in(const char *path) {
    DIR *folder = opendir(path);
    assert_non_null(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void train_until(keel_trainer *trainer, keel_loader *loader, int64_t steps) {
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = steps;
    options.valid = loader;
    assert_true(keel_train(trainer, loader, &options));
}

static void check_flat(int64_t steps, bool eager) {
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_dropout(context, 0.1));
    keel_append(model, keel_linear(context, 2, 2));
    keel_trainer *trainer = keel_trainer_new(model, keel_adamw(model, NULL), classifier_loss, NULL);
    keel_trainer_set_eager(trainer, eager);
    keel_tensor *data[2];
    make_batch(data, 99, 2);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 2;
    keel_loader *loader = keel_loader_new(2, data, &options);
    train_until(trainer, loader, 150);
    test_allocator early = context_allocator;
    size_t used = keel_memory_used(context, "cpu");
    train_until(trainer, loader, 150 + steps);
    assert_int_equal(context_allocator.requests, early.requests);
    assert_int_equal(keel_memory_used(context, "cpu"), used);
}

static void memory_stays_flat_over_100000_captured_steps(void **state) {
    check_flat(repeats(100000), false);
}

static void memory_stays_flat_over_eager_steps(void **state) {
    check_flat(repeats(2000), true);
}

static void use_a_context(void) {
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.threads = 2;
    keel_context *own = keel_context_new(&options);
    keel_predictor *run = keel_open_run(own, KEEL_SOURCE_FOLDER "/tests/fixtures/run-1");
    assert_non_null(run);
    keel_module *model = keel_predictor_describe(run)->module;
    keel_tensor *x =
        keel_ones(own, KEEL_F32, KEEL_SHAPE(2, keel_size(keel_parameter_at(model, 0), 1)));
    keel_minimize(keel_adam(model, NULL), keel_sum(keel_forward(model, x), KEEL_ALL_AXES, false));
    /* Large enough to start the second thread. */
    keel_retain(keel_ones(own, KEEL_F32, KEEL_SHAPE(1 << 17)));
    assert_true(keel_ok(own));
    keel_context_free(own);
}

/* The C library counts the small blocks that it keeps for reuse, up to 240 kB, as handed out. Leaks
 * below that are LeakSanitizer's to find. */
static void a_thousand_contexts_leave_no_memory_file_or_thread(void **state) {
    for (int i = 0; i < 20; i++)
        use_a_context();
    int64_t heap = heap_bytes(), resident = (int64_t)keel_process_memory_used();
    int files = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
    for (int64_t i = 0; i < repeats(1000); i++)
        use_a_context();
    assert_int_equal(entries_in("/proc/self/fd"), files);
    /* A thread that has been joined may stay listed for a moment. */
    assert_true(entries_in("/proc/self/task") <= threads + 2);
    if (!SANITIZED && !getenv("KEEL_TEST_EMULATED")) {
        assert_in_range(heap_bytes(), 0, heap + 250000);
        assert_in_range(keel_process_memory_used(), 0, resident + (3 << 20));
    }
}

RUN_TESTS(TEST(memory_stays_flat_over_100000_captured_steps),
          TEST(memory_stays_flat_over_eager_steps),
          cmocka_unit_test(a_thousand_contexts_leave_no_memory_file_or_thread))

/* Using a GPU: moving, errors, kernels of one's own, the cache, divergence and threads. */
#include "support/devices.h"
#include "support/steps.h"
#include "support/traces.h"

#include <glob.h>
#include <locale.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

static keel_tensor *on_gpu(keel_tensor *x) {
    return keel_to_device(x, test_device());
}

static void use_gpu_beside_cpu(void) {
    use_gpu();
    keel_set_default_device(context, "cpu");
}

static void tensors_move_and_gradients_follow(void **state) {
    use_gpu_beside_cpu();
    keel_tensor *x = LEAF(1, 2, 3), *moved = on_gpu(x);
    assert_string_not_equal(keel_tensor_device(moved), "cpu");
    assert_ptr_equal(on_gpu(moved), moved);
    keel_backward(keel_sum(keel_mul(moved, moved), KEEL_ALL_AXES, false));
    assert_string_equal(keel_tensor_device(keel_grad(x)), "cpu");
    assert_values(keel_grad(x), 2, 4, 6);
    keel_tensor *target = on_gpu(FLOATS(0, 0, 0, 0));
    keel_assign(keel_slice(target, 0, 1, 4, 2), FLOATS(5, 6));
    assert_values(target, 0, 5, 0, 6);
    /* More than the staging memory holds. */
    keel_tensor *large = keel_arange(context, 0, 2500000, 1, KEEL_I64);
    assert_true(keel_item(keel_sum(keel_ne(keel_to_device(on_gpu(large), "cpu"), large),
                                   KEEL_ALL_AXES, false)) == 0);
}

static void run_on_both(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    outputs[0] = keel_neg(inputs[0]);
    outputs[1] = user ? keel_to_device(inputs[1], "cpu") : keel_neg(inputs[1]);
}

static void mixing_devices_is_an_error_that_names_both(void **state) {
    use_gpu_beside_cpu();
    keel_tensor *pair[] = {FLOATS(1), on_gpu(FLOATS(1))}, *outputs[2];
    char both[96];
    snprintf(both, sizeof both, "one tensor is on cpu and another on %s",
             keel_tensor_device(pair[1]));
    assert_fails(keel_add(pair[0], pair[1]), KEEL_ERROR_DEVICE, both);
    assert_fails(keel_matmul(pair[0], pair[1]), KEEL_ERROR_DEVICE, both);
    assert_fails(keel_data(pair[1]), KEEL_ERROR_DEVICE, "use keel_read");
    assert_fails(keel_to_device(pair[0], "opencl:77"), KEEL_ERROR_DEVICE, "needs another context");
    assert_fails(keel_step_run(new_step(run_on_both, NULL, 2, 2, false), pair, outputs),
                 KEEL_ERROR_DEVICE, "a step runs on one device");
    assert_fails(keel_step_run(new_step(run_on_both, pair, 2, 2, false), pair, outputs),
                 KEEL_ERROR_CAPTURE, "cannot move a tensor");
}

static void failures_leave_the_context_usable(void **state) {
    use_gpu();
    keel_tensor *x = on_gpu(FLOATS(1, 2, 3));
    assert_fails(keel_zeros(context, KEEL_F32, KEEL_SHAPE((int64_t)1 << 42)), KEEL_ERROR_MEMORY,
                 "17592186044416 bytes were asked for, and this context holds");
    assert_fails(keel_item(keel_index_select(
                     x, 0, keel_from_data(context, (int64_t[]){3}, KEEL_I64, KEEL_SHAPE(1)))),
                 KEEL_ERROR_INDEX, "3 is out of range for 3");
    assert_fails(keel_item(keel_cross_entropy(
                     keel_reshape(x, KEEL_SHAPE(1, 3)),
                     keel_from_data(context, (int64_t[]){-7}, KEEL_I64, KEEL_SHAPE(1)))),
                 KEEL_ERROR_INDEX, "target -7 is out of range for 3 classes");
    assert_values(keel_mul(x, x), 1, 4, 9);
}

static const char *negate(void *output, int64_t count, const void *const *inputs,
                          const int64_t *counts, void *user) {
    for (int64_t i = 0; i < count; i++)
        ((float *)output)[i] = -((const float *)inputs[0])[i];
    return NULL;
}

/* The inputs are an index, a count of the runs, and a leaf if it is to get a gradient. */
static void count_and_select(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    keel_assign(inputs[1], keel_add_scalar(inputs[1], 1));
    *outputs = keel_index_select(keel_mul(inputs[2], inputs[1]), 0, inputs[0]);
    if (keel_requires_grad(inputs[2]))
        keel_backward(*outputs);
}

static void a_step_with_a_bad_index_changes_nothing(void **state) {
    use_gpu();
    keel_tensor *good = on_gpu(INTEGERS(0)), *bad = on_gpu(INTEGERS(5)), *output;
    for (int trains = 0; trains < 2; trains++) {
        keel_tensor *runs = on_gpu(FLOATS(0)),
                    *x = keel_set_requires_grad(on_gpu(FLOATS(3)), trains);
        keel_step *step = new_step(count_and_select, NULL, 3, 1, false);
        keel_step_run(step, (keel_tensor *[]){bad, runs, x}, &output);
        assert_fails(keel_synchronize(context), KEEL_ERROR_INDEX, "5 is out of range");
        assert_null(keel_grad(x));
        assert_true(keel_step_run(step, (keel_tensor *[]){good, runs, x}, &output));
        assert_values(output, 3);
        keel_index_select(runs, 0, bad);
        keel_step_run(step, (keel_tensor *[]){good, runs, x}, &output);
        assert_fails(keel_synchronize(context), KEEL_ERROR_INDEX, "5 is out of range");
        assert_values(runs, 1);
    }
}

static void run_own_kernels(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    keel_tensor *x =
        user ? keel_run_kernel("negate", negate, NULL, 1, inputs, KEEL_F32, KEEL_SHAPE(3))
             : inputs[0];
    outputs[0] = keel_run_device_kernel(
        "reverse", "EACH(i, output_count) STORE(output, i, LOAD(input0, input0_count - 1 - i));", 1,
        &x, KEEL_F16, KEEL_SHAPE(3));
}

static int64_t kernel_count(void) {
    int64_t count = 0;
    while (keel_kernel_source(context, count))
        count++;
    return count;
}

static void kernels_of_ones_own_run_and_can_be_printed(void **state) {
    use_gpu_beside_cpu();
    for (int with_host = 0; with_host < 2; with_host++) {
        keel_step *step = new_step(run_own_kernels, with_host ? context : NULL, 1, 1, false);
        keel_tensor *outputs[2];
        keel_step_run(step, (keel_tensor *[]){on_gpu(FLOATS(1, 2, 3))}, outputs);
        keel_step_run(step, (keel_tensor *[]){keel_slice(on_gpu(FLOATS(0, 4, 5, 6)), 0, 1, 4, 1)},
                      outputs + 1);
        double sign = with_host ? -1 : 1;
        assert_values(outputs[0], 3 * sign, 2 * sign, sign);
        assert_values(outputs[1], 6 * sign, 5 * sign, 4 * sign);
    }
    assert_non_null(
        strstr(keel_kernel_source(context, kernel_count() - 1), "input0_count - 1 - i"));
    keel_tensor *x = FLOATS(1), *moved = on_gpu(x);
    assert_fails(keel_run_device_kernel("mine", "", 1, &x, KEEL_F32, KEEL_SHAPE(1)),
                 KEEL_ERROR_DEVICE, "needs tensors on a GPU");
    keel_run_device_kernel("mine", "output[0] = no_such_name;", 1, &moved, KEEL_F32, KEEL_SHAPE(1));
    assert_non_null(strstr(keel_error_message(context), "no_such_name"));
    check_error(HERE, context, KEEL_ERROR_DEVICE, "failed for the kernel own of mine");
    assert_values(keel_mul(moved, moved), 1);
}

static double square_in_new_context(void) {
    keel_context *own = keel_context_new(NULL);
    keel_tensor *x = on_gpu(keel_full(own, 3, KEEL_F32, KEEL_SHAPE(1)));
    double square = keel_item(keel_mul(x, x));
    keel_context_free(own);
    return square;
}

static ino_t inode_of(const char *path) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_ino;
}

static void kernels_are_cached_and_damage_is_mended(void **state) {
    use_gpu_beside_cpu();
    char earlier[4096], pattern[4096];
    snprintf(earlier, sizeof earlier, "%s",
             getenv("KEEL_KERNEL_CACHE") ? getenv("KEEL_KERNEL_CACHE") : "");
    snprintf(pattern, sizeof pattern, "%s/map-*", scratch_folder());
    setenv("KEEL_KERNEL_CACHE", scratch_folder(), true);
    assert_true(square_in_new_context() == 9);
    glob_t files;
    assert_true(glob(pattern, 0, NULL, &files) == 0 && files.gl_pathc == 1);
    ino_t first = inode_of(files.gl_pathv[0]);
    assert_true(square_in_new_context() == 9 && inode_of(files.gl_pathv[0]) == first);
    FILE *file = fopen(files.gl_pathv[0], "r+");
    assert_true(file && fseek(file, -40, SEEK_END) == 0 && fputs("damage", file) >= 0 &&
                fclose(file) == 0);
    assert_true(square_in_new_context() == 9 && inode_of(files.gl_pathv[0]) != first);
    globfree(&files);
    setenv("KEEL_KERNEL_CACHE", earlier, true);
}

/* Made on the CPU and moved, while the default device stays the CPU. */
static classifier moved_classifier(keel_context *where) {
    keel_seed(where, 1);
    keel_module *model = keel_sequential(where);
    keel_append(model, keel_linear(where, 5, 9));
    keel_append(model, keel_linear(where, 9, 2));
    keel_module_to_device(model, test_device());
    return (classifier){model, keel_adam(model, NULL)};
}

static bool train_on(keel_context *where, keel_step *step, int64_t rows, double scale,
                     keel_tensor **loss) {
    keel_tensor *x = keel_normal(where, 0, 1, KEEL_F32, KEEL_SHAPE(rows, 5));
    keel_tensor *batch[] = {on_gpu(keel_mul_scalar(x, scale)),
                            on_gpu(keel_argmax(keel_slice(x, 1, 0, 2, 1), KEEL_AXES(1), false))};
    return keel_step_run(step, batch, loss);
}

static void a_new_batch_size_compiles_nothing(void **state) {
    use_gpu_beside_cpu();
    classifier self = moved_classifier(context);
    keel_step *step = new_step(run_classifier, &self, 2, 1, false);
    keel_tensor *loss;
    train_on(context, step, 32, 1, &loss);
    int64_t kernels = kernel_count();
    for (int64_t rows = 9; rows < 100; rows += 30)
        train_on(context, step, rows, 1, &loss);
    assert_true(isfinite(keel_item(loss)) && kernels > 0);
    assert_int_equal(kernel_count(), kernels);
}

/* On CUDA, the captured step has branches, and rounds each operand once. Its 18 layers make more
 * launches than lie between two joins. */
static void a_captured_step_in_half_precision_has_the_eager_losses(void **state) {
    use_gpu_beside_cpu();
    keel_set_precision(context, KEEL_BF16);
    double losses[2][4];
    for (int eager = 0; eager < 2; eager++) {
        keel_seed(context, 1);
        keel_module *model = keel_sequential(context);
        for (int layer = 0; layer < 18; layer++)
            keel_append(model, keel_linear(context, layer == 0 ? 5 : 9, 9));
        keel_module_to_device(model, test_device());
        classifier self = {model, keel_adam(model, NULL)};
        keel_step *step = new_step(run_classifier, &self, 2, 1, eager);
        for (int i = 0; i < COUNT(losses[0]); i++) {
            keel_tensor *loss;
            train_on(context, step, 32, 1, &loss);
            losses[eager][i] = keel_item(loss);
        }
    }
    for (int i = 0; i < COUNT(losses[0]); i++)
        assert_close(losses[0][i], losses[1][i], 1e-3);
}

/* Of -1, 0 and 1, so that the sums are exact in half precision. */
static keel_tensor *signs(int64_t rows, int64_t columns) {
    const char *device = keel_set_default_device(context, "cpu");
    keel_tensor *x = keel_cast(keel_randint(context, -1, 2, KEEL_SHAPE(rows, columns)), KEEL_F32);
    keel_set_default_device(context, device);
    x = keel_to_device(x, NULL);
    keel_set_requires_grad(x, true);
    return x;
}

/* Large enough to be worth aligning, and with a rest on every axis. */
static void ragged_product(const void *unused) {
    keel_tensor *a = signs(821, 803), *b = signs(803, 827);
    show_with_gradients(keel_matmul(keel_cast(a, keel_precision(context)), b), LEAVES(a, b));
}

/* As a language model's head is: only the vocabulary is odd. */
static void product_with_an_odd_width(const void *unused) {
    keel_tensor *a = signs(256, 768), *b = signs(2737, 768);
    show_with_gradients(keel_matmul(a, keel_transpose(b, 0, 1)), LEAVES(a, b));
}

static void cublas_gets_unaligned_products_in_parts(void **state) {
    if (strncmp(test_device(), "cuda", 4) != 0)
        skip();
    use_gpu();
    keel_set_precision(context, KEEL_BF16);
    check_on_both("a ragged product", ragged_product, NULL, 0x1p-9);
    keel_set_precision(context, KEEL_F16);
    check_on_both("a product with an odd width", product_with_an_odd_width, NULL, 0x1p-12);
}

static keel_tensor *last_bias(const classifier *self) {
    return keel_to_device(keel_detach(keel_parameter_at(self->model, 3)), "cpu");
}

/* A replay returns before the device knows, so the next step or read brings the error. */
static void divergence_is_diagnosed_and_changes_nothing(void **state) {
    use_gpu_beside_cpu();
    for (int eager = 0; eager < 2; eager += case_step(2)) {
        classifier self = moved_classifier(context);
        keel_step *step = new_step(run_classifier, &self, 2, 1, eager);
        keel_tensor *loss;
        assert_true(train_on(context, step, 32, 1, &loss));
        keel_tensor *before = last_bias(&self);
        assert_int_equal(train_on(context, step, 32, INFINITY, &loss), !eager);
        assert_false(train_on(context, step, 32, 1, &loss));
        const keel_divergence *report = keel_divergence_report(context);
        assert_true(report && report->step == 2 && report->cause == KEEL_CAUSE_BAD_DATA);
        keel_clear_error(context);
        assert_same(last_bias(&self), before, 0);
        assert_true(train_on(context, step, 32, 1, &loss) && isfinite(keel_item(loss)));
    }
}

static void the_profiler_has_the_times_of_kernels_and_copies(void **state) {
    use_gpu_beside_cpu();
    double losses[2];
    for (int is_profiled = 0; is_profiled < 2; is_profiled++) {
        classifier self = moved_classifier(context);
        keel_step *step = new_step(run_classifier, &self, 2, 1, false);
        keel_tensor *loss;
        train_on(context, step, 32, 1, &loss);
        keel_profiler *profiler = is_profiled ? keel_profiler_new(context, NULL) : NULL;
        train_on(context, step, 32, 1, &loss);
        if (profiler) {
            json_t *events = saved_events(profiler);
            assert_int_equal(count_events(events, "kernel", "cross_entropy"), 1);
            assert_int_equal(count_events(events, "gpu_memcpy", "Memcpy HtoD") >= 2, true);
            assert_true(number(arguments_of(events, "Memcpy HtoD"), "bytes") == 32 * 5 * 4);
            json_decref(events);
            assert_true(keel_profiler_summarize(profiler, false) > 3 &&
                        keel_profiler_row(profiler, 0)->ms > 0);
        }
        keel_profiler_free(profiler);
        train_on(context, step, 32, 1, &loss);
        losses[is_profiled] = keel_item(loss);
    }
    assert_true(losses[0] == losses[1]);
}

static void memory_is_counted_for_each_device(void **state) {
    use_gpu_beside_cpu();
    size_t before = keel_memory_used(context, test_device());
    keel_scope scope = keel_scope_begin(context);
    on_gpu(keel_zeros(context, KEEL_F32, KEEL_SHAPE(1 << 18)));
    assert_int_equal(keel_memory_used(context, test_device()), before + (1 << 20));
    keel_scope_end(scope);
    assert_int_equal(keel_memory_used(context, test_device()), before);
    assert_int_equal(keel_memory_peak(context, test_device()), before + (1 << 20));
}

static void *train_alone(void *last_loss) {
    keel_context *own = keel_context_new(NULL);
    classifier self = moved_classifier(own);
    keel_step *step = keel_step_new(own, run_classifier, &self, 2, 1, NULL);
    keel_tensor *loss = NULL;
    for (int i = 0; i < 30; i++)
        train_on(own, step, 32, 1, &loss);
    *(double *)last_loss = keel_item(loss);
    keel_context_free(own);
    return NULL;
}

static void four_threads_train_at_once(void **state) {
    use_gpu_beside_cpu();
    double alone, losses[4];
    pthread_t threads[COUNT(losses)];
    train_alone(&alone);
    for (int i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, train_alone, &losses[i]), 0);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < COUNT(threads); i++)
        assert_true(losses[i] == alone);
}

static void kernels_compile_in_a_locale_with_decimal_commas(void **state) {
    use_gpu();
    use_german_locale();
    keel_tensor *y = keel_leaky_relu(on_gpu(FLOATS(-2, 1.5)), 0.25);
    setlocale(LC_ALL, "C");
    assert_values(y, -0.5, 1.5);
}

static void a_predictor_works_after_its_model_has_moved(void **state) {
    use_gpu_beside_cpu();
    keel_predictor *run =
        keel_open_run(context, KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0/mlp/run");
    const keel_predictor_info *info = keel_predictor_describe(run);
    keel_tensor *rows = keel_zeros(context, KEEL_F32, KEEL_SHAPE(1, info->shape[0])),
                *expected = keel_predict(run, rows);
    keel_module_to_device(info->module, test_device());
    assert_same(keel_predict(run, rows), expected, 1e-5);
}

RUN_TESTS(TEST(a_predictor_works_after_its_model_has_moved),
          TEST(tensors_move_and_gradients_follow), TEST(a_step_with_a_bad_index_changes_nothing),
          TEST(mixing_devices_is_an_error_that_names_both), TEST(failures_leave_the_context_usable),
          TEST(kernels_of_ones_own_run_and_can_be_printed),
          TEST(kernels_compile_in_a_locale_with_decimal_commas),
          TEST(kernels_are_cached_and_damage_is_mended), TEST(a_new_batch_size_compiles_nothing),
          TEST(a_captured_step_in_half_precision_has_the_eager_losses),
          TEST(cublas_gets_unaligned_products_in_parts),
          TEST(divergence_is_diagnosed_and_changes_nothing),
          TEST(the_profiler_has_the_times_of_kernels_and_copies),
          TEST(memory_is_counted_for_each_device), TEST(four_threads_train_at_once))

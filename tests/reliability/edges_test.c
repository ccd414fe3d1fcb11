/* Inputs and hosts at which training libraries are known to go wrong. */
#include "support/files.h"
#include "support/steps.h"

#include <float.h>
#include <locale.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void a_last_batch_of_one_row_trains_through_batch_norm(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        keel_module *model = keel_sequential(context);
        keel_append(model, keel_batch_norm(context, 2, 1e-5, 0.1));
        keel_append(model, keel_linear(context, 2, 2));
        keel_trainer *trainer =
            keel_trainer_new(model, keel_adam(model, NULL), classifier_loss, NULL);
        keel_trainer_set_eager(trainer, eager);
        keel_tensor *data[2];
        make_batch(data, 101, 2);
        keel_train_options options;
        keel_train_options_init(&options, sizeof options);
        options.epochs = 3;
        assert_true(keel_train(trainer, keel_loader_new(2, data, NULL), &options));
        assert_int_equal(keel_trainer_progress(trainer)->samples, 3 * 101);
        check_values(HERE, keel_find_tensor(model, "0.running_mean"), 0.1, VALUES(0, 0));
        check_values(HERE, keel_find_tensor(model, "0.running_var"), 0.1, VALUES(1, 1));
    }
}

static void assert_no_denormal(keel_tensor *tensor) {
    const float *values = keel_data(tensor);
    for (int64_t i = 0; i < keel_numel(tensor); i++)
        assert_int_not_equal(fpclassify(values[i]), FP_SUBNORMAL);
}

static void follow_gradient(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const classifier *job = user;
    keel_minimize(job->optimizer, keel_sum(keel_mul(keel_parameter_at(job->model, 0), *inputs),
                                           KEEL_ALL_AXES, false));
}

/* A step is slow when it computes with denormals, which the moments would hold from then on. Those
 * of gradients from 1 down to 1e-37 decay through that range at different steps. */
static void moments_that_decay_never_become_denormal(void **state) {
    keel_sgd_options momentum;
    keel_sgd_options_init(&momentum, sizeof momentum);
    momentum.momentum = 0.9;
    keel_tensor *gradient = keel_exp(keel_linspace(context, 0, -85, 40003, KEEL_F32)),
                *none = keel_zeros_like(gradient);
    for (int kind = 0; kind < 4; kind++) {
        classifier job = {keel_module_new(context, NULL, 0)};
        keel_add_parameter(job.model, "weight", keel_ones_like(gradient));
        job.optimizer = kind < 2 ? keel_adamw(job.model, NULL) : keel_sgd(job.model, &momentum);
        keel_step *step = new_step(follow_gradient, &job, 1, 0, kind % 2);
        for (int i = 0; i < 20; i++)
            keel_step_run(step, i == 0 ? &gradient : &none, NULL);
        keel_checkpoint *checkpoint = keel_checkpoint_new(context);
        keel_checkpoint_add_optimizer(checkpoint, "o", job.optimizer);
        keel_checkpoint_save(checkpoint, scratch_path("moments"));
        keel_dictionary *saved = keel_load_safetensors(context, scratch_path("moments"));
        keel_tensor *moment =
            keel_dictionary_get(saved, kind < 2 ? "o/weight:exp_avg" : "o/weight:momentum_buffer");
        assert_true(keel_item(keel_select(moment, 0, 0)) > 0);
        assert_true(keel_item(keel_select(moment, 0, -1)) < 2 * FLT_MIN);
        assert_no_denormal(moment);
        if (kind < 2)
            assert_no_denormal(keel_dictionary_get(saved, "o/weight:exp_avg_sq"));
    }
}

#define FAR (((int64_t)1 << 31) + 64)
#define FAR_BYTES ((size_t)(FAR + 64) * sizeof(float))

static void unmap(void *values) {
    munmap(values, FAR_BYTES);
}

/* Two rows that lie more than 2^31 elements apart take two pages, and show an index of 32 bits. */
static void kernels_reach_elements_past_two_to_the_31(void **state) {
    float *values = mmap(NULL, FAR_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(values, MAP_FAILED);
    keel_tensor *far = keel_wrap(context, values, KEEL_F32, KEEL_SHAPE(2, 32), (int64_t[]){FAR, 1},
                                 unmap, values),
                *near = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(2, 32));
    keel_assign(far, near);
    assert_true(values[FAR + 31] == ((const float *)keel_data(near))[63]);
    keel_tensor *results[2][10];
    for (int i = 0; i < 2; i++) {
        keel_tensor *x = i ? far : near, *columns = keel_transpose(x, 0, 1),
                    *heads = keel_unsqueeze(keel_unsqueeze(x, 1), 0);
        keel_tensor *found[] = {keel_add(x, x),
                                keel_matmul(x, columns),
                                keel_matmul(columns, x),
                                keel_sum(x, KEEL_AXES(0), false),
                                keel_softmax(x, 0),
                                keel_cumsum(x, 0),
                                keel_argsort(x, 0, false),
                                keel_index_select(x, 0, INTEGERS(1, 0)),
                                keel_apply_layer_norm(x, NULL, NULL, 1e-5),
                                keel_attention(heads, heads, heads, NULL)};
        memcpy(results[i], found, sizeof found);
    }
    for (int i = 0; i < COUNT(results[0]); i++)
        assert_same(results[1][i], results[0][i], 1e-5);
}

static keel_tensor *write_files_and_predict(const char *folder) {
    keel_seed(context, 1);
    keel_save_language_model(
        keel_language_model_new(context,
                                "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_head\": 1, "
                                "\"n_embd\": 4, \"n_positions\": 4, \"initializer_range\": 0.25}",
                                "ab", NULL),
        scratch_path(folder), true);
    return keel_predict_rows(keel_open_run(context, KEEL_SOURCE_FOLDER "/tests/fixtures/run-1"), 3,
                             (const char *[]){"height", "weight", "soil"}, 1,
                             (const char *[]){"1.75", "2.5e3", "sand"}, NULL);
}

static void files_are_the_same_in_a_locale_with_decimal_commas(void **state) {
    use_german_locale();
    keel_tensor *german = write_files_and_predict("german");
    setlocale(LC_ALL, "C");
    assert_same(german, write_files_and_predict("plain"), 0);
    assert_same_files("german/config.json", "plain/config.json");
    assert_same_files("german/model.safetensors", "plain/model.safetensors");
}

#define REGRESSION                                                                                 \
    "{\"inputs\": {\"shape\": [1], \"mean\": [0], \"deviation\": [1]}, "                           \
    "\"outputs\": {\"mean\": [1, 2], \"deviation\": [1, 2]}}"

static keel_module *one_output(keel_context *where, const keel_predictor_info *info, void *user) {
    return keel_linear(where, info->feature_count, 1);
}

static void a_predictor_broadcasts_neither_outputs_nor_targets(void **state) {
    keel_predictor *own = keel_predictor_new_with(context, REGRESSION, one_output, NULL);
    keel_tensor *column = keel_unsqueeze(FLOATS(3, 6), 1);
    assert_fails(keel_predict(own, column), KEEL_ERROR_SHAPE, "must give [rows, output_count]");
    assert_fails(keel_prepare_targets(own, column), KEEL_ERROR_SHAPE, "[rows, 2], not [2, 1]");
    assert_fails(keel_prepare_targets(own, NULL), KEEL_ERROR_ARGUMENT, "targets are NULL");
    assert_values(keel_prepare_targets(own, keel_transpose(column, 0, 1)), 2, 2);
    assert_fails(keel_predictor_new_with(context, "{}", one_output, NULL), KEEL_ERROR_FORMAT,
                 "has no transforms");
}

static void saving_a_predictor_replaces_no_other_model(void **state) {
    keel_predictor *own = keel_predictor_new_with(context, REGRESSION, one_output, NULL);
    assert_int_equal(mkdir(scratch_path("other"), 0777), 0);
    write_text("other/model.safetensors", "weights");
    write_text("copy", "weights");
    assert_fails(keel_save_predictor(own, scratch_path("other")), KEEL_ERROR_FILE, "another model");
    write_text("other/run.json", "{}");
    assert_fails(keel_save_predictor(own, scratch_path("other")), KEEL_ERROR_FORMAT, "not keel's");
    /* As in a run's folder "best", which has no checkpoint. */
    write_text("other/run.json", "{\"format_version\": 2, \"recipe\": \"mlp\"}");
    assert_fails(keel_save_predictor(own, scratch_path("other")), KEEL_ERROR_FILE, "training run");
    assert_same_files("other/model.safetensors", "copy");
}

RUN_TESTS(TEST(a_predictor_broadcasts_neither_outputs_nor_targets),
          TEST(saving_a_predictor_replaces_no_other_model),
          TEST(a_last_batch_of_one_row_trains_through_batch_norm),
          TEST(moments_that_decay_never_become_denormal),
          TEST(kernels_reach_elements_past_two_to_the_31),
          TEST(files_are_the_same_in_a_locale_with_decimal_commas))

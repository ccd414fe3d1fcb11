/* Loading, predicting and generating while memory runs out. */
#include "support/files.h"
#include "support/shortage.h"
#include "support/steps.h"

static classifier job;
static keel_checkpoint *checkpoint;
static keel_tensor *batch[2];
static uint64_t found;

static uint64_t weights(void) {
    return digest_weights(0, job.model);
}

static uint64_t what_was_found(void) {
    return found;
}

static void make_job(void) {
    job.model = keel_linear(context, 2, 2);
    job.optimizer = keel_adam(job.model, NULL);
    checkpoint = keel_checkpoint_new(context);
    keel_checkpoint_add_module(checkpoint, "model", job.model);
    keel_checkpoint_add_optimizer(checkpoint, "adam", job.optimizer);
    make_batch(batch, 4, 2);
    keel_checkpoint_add_loader(checkpoint, "data", keel_loader_new(2, batch, NULL));
}

static uint64_t weights_a_step_later(void) {
    keel_tensor *loss;
    run_classifier(batch, &loss, &job);
    return weights();
}

static void make_trained_job(void) {
    make_job();
    weights_a_step_later();
}

/* One checkpoint is from before the optimizer has moments, and one from after. */
static void save_files(void) {
    assert_int_equal(set_up_context(NULL), 0);
    keel_seed(context, 5);
    make_job();
    keel_checkpoint_save(checkpoint, scratch_path("early"));
    weights_a_step_later();
    keel_checkpoint_save(checkpoint, scratch_path("late"));
    keel_save_module(job.model, scratch_path("module"));
    assert_int_equal(tear_down_context(NULL), 0);
}

static void load_module(void) {
    keel_load_module(job.model, scratch_path("module"));
}

static float own_values[6];

static void make_wrapped_model(void) {
    memset(own_values, 0, sizeof own_values);
    job.model = keel_module_new(context, NULL, 0);
    keel_add_parameter(
        job.model, "weight",
        keel_wrap(context, own_values, KEEL_F32, KEEL_SHAPE(2, 2), NULL, NULL, NULL));
    keel_add_parameter(
        job.model, "bias",
        keel_wrap(context, own_values + 4, KEEL_F32, KEEL_SHAPE(2), NULL, NULL, NULL));
}

static void fill_and_wrap(void) {
    keel_module *model = keel_sequential(context);
    keel_set_skip_init(context, true);
    keel_module *layer = keel_linear(context, 2, 2);
    keel_set_skip_init(context, false);
    keel_module *wrapper = keel_sequential(context);
    keel_load_module(layer, scratch_path("module"));
    keel_append(model, layer);
    keel_append(wrapper, layer);
    keel_replace_module(model, "0", wrapper);
    keel_tensor *weight = keel_find_tensor(model, "0.0.weight");
    found = weight ? digest_tensor(0, weight) : 0;
    keel_module_free(layer);
    keel_module_free(wrapper);
    keel_module_free(model);
}

static void a_module_is_filled_and_wrapped_after_a_failure(void **state) {
    save_files();
    refuse_each_request((shortage){"filled", NULL, fill_and_wrap, NULL, what_was_found});
}

static void a_module_loads_whole_or_not_at_all(void **state) {
    save_files();
    refuse_each_request((shortage){"module", make_job, load_module, weights, weights});
    refuse_each_request((shortage){"wrapped", make_wrapped_model, load_module, weights, weights});
}

static void load_early(void) {
    keel_checkpoint_load(checkpoint, scratch_path("early"), NULL);
}

static void load_late(void) {
    keel_checkpoint_load(checkpoint, scratch_path("late"), NULL);
}

static void a_checkpoint_loads_whole_or_not_at_all(void **state) {
    save_files();
    refuse_each_request((shortage){"late", make_job, load_late, weights, weights_a_step_later});
    refuse_each_request(
        (shortage){"early", make_trained_job, load_early, weights, weights_a_step_later});
}

static void open_run_and_predict(void) {
    keel_predictor *predictor = keel_open_run(context, KEEL_SOURCE_FOLDER "/tests/fixtures/run-1");
    keel_tensor *odds =
        keel_predict_rows(predictor, 3, (const char *[]){"height", "weight", "soil"}, 1,
                          (const char *[]){"1.5", NULL, "sand"}, NULL);
    found = odds ? digest_tensor(0, odds) : 0;
    keel_predictor_free(predictor);
}

static void read_run_info(void) {
    const keel_run_info *run =
        keel_read_run_info(context, KEEL_SOURCE_FOLDER "/tests/fixtures/run-1");
    found = run ? digest_bytes(0, run->recipe, strlen(run->recipe)) : 0;
}

static void a_run_opens_and_predicts_after_a_failure(void **state) {
    refuse_each_request((shortage){"run", NULL, open_run_and_predict, NULL, what_was_found});
    refuse_each_request(
        (shortage){.name = "info", .attempt = read_run_info, .result = what_was_found});
}

static const char *description;

static void make_predictor(void) {
    keel_seed(context, 1);
    const keel_predictor_info *info =
        keel_predictor_describe(keel_predictor_new(context, description));
    job.model = info ? info->module : NULL;
}

static void a_model_that_cannot_be_built_leaves_no_layer(void **state) {
    description = "{\"inputs\": {}, \"outputs\": {\"classes\": [\"a\", \"b\"]}, \"model\": "
                  "{\"architecture\": \"lstm\", \"width\": 2, \"layers\": 1, \"dropout\": 0}}";
    refuse_each_request((shortage){"lstm", NULL, make_predictor, NULL, weights});
}

static void load_tokenizer_and_encode(void) {
    keel_tokenizer *tokenizer = keel_load_tokenizer(context, scratch_path("tokenizer"));
    keel_tensor *ids = keel_encode(tokenizer, "abab ba<|endoftext|>", 20, NULL);
    keel_decoder *decoder = keel_decoder_new(tokenizer);
    const char *text = keel_decode(decoder, keel_numel(ids), keel_data(ids), true, NULL);
    found = text ? digest_bytes(digest_tensor(0, ids), text, strlen(text)) : 0;
    keel_decoder_free(decoder);
    keel_tokenizer_free(tokenizer);
}

static void a_tokenizer_loads_and_encodes_after_a_failure(void **state) {
    write_text("tokenizer/vocab.json", "{\"a\": 0, \"b\": 1, \"Ġ\": 2, \"ab\": 3, \"abab\": 4, "
                                       "\"Ġb\": 5, \"<|endoftext|>\": 6}");
    write_text("tokenizer/merges.txt", "#version: 0.2\na b\nab ab\nĠ b\n");
    refuse_each_request((shortage){"tokenizer", NULL, load_tokenizer_and_encode, NULL,
                                   what_was_found, .may_succeed = true});
}

static keel_language_model *model;
static keel_generate_options options;
static keel_tensor *prompt;

static void make_language_model(void) {
    model = keel_language_model_new(
        context,
        "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_head\": 1, \"n_embd\": 4, "
        "\"n_positions\": 8, \"initializer_range\": 0.5}",
        "abcd", NULL);
    job.model = keel_language_model_describe(model)->module;
}

static void open_language_model(void) {
    model = keel_open_language_model(context, scratch_path("language"), NULL);
    job.model = model ? keel_language_model_describe(model)->module : NULL;
}

static void a_language_model_opens_after_a_failure(void **state) {
    assert_int_equal(set_up_context(NULL), 0);
    make_language_model();
    keel_save_language_model(model, scratch_path("language"), true);
    assert_int_equal(tear_down_context(NULL), 0);
    refuse_each_request((shortage){"language model", NULL, open_language_model, NULL, weights});
}

static const char *family_config;

static void make_family(void) {
    model = keel_language_model_new(context, family_config, "abcd", NULL);
}

/* The first sequence is longer than the window, and than LongRoPE's original context. */
static void find_packed_states(void) {
    keel_tensor *states = keel_hidden_states(model, keel_unsqueeze(INTEGERS(3, 1, 2, 1), 0),
                                             keel_unsqueeze(INTEGERS(0, 1, 2, 0), 0));
    found = states ? digest_tensor(0, states) : 0;
}

#define SMALL_SIZES                                                                                \
    "\"num_hidden_layers\": 1, \"hidden_size\": 4, \"num_attention_heads\": 1, \"head_dim\": 4, "  \
    "\"num_key_value_heads\": 1, \"intermediate_size\": 2, \"sliding_window\": 2"

static void packed_states_are_found_after_a_failure(void **state) {
    static const char *const configs[] = {
        "{\"model_type\": \"gemma3_text\", " SMALL_SIZES "}",
        "{\"model_type\": \"phi3\", " SMALL_SIZES ", \"partial_rotary_factor\": 0.5, "
        "\"original_max_position_embeddings\": 2, "
        "\"rope_scaling\": {\"type\": \"su\", \"short_factor\": [1], \"long_factor\": [3]}}"};
    for (int i = 0; i < COUNT(configs); i++) {
        family_config = configs[i];
        refuse_each_request((shortage){.name = "packed states",
                                       .prepare = make_family,
                                       .attempt = find_packed_states,
                                       .result = what_was_found});
    }
}

static keel_constraint *new_constraint(void) {
    return keel_constraint_regex(keel_language_model_describe(model)->tokenizer, "(?i)[A-C]d+|bb");
}

static void prepare_to_generate(void) {
    make_language_model();
    prompt = INTEGERS(0, 1);
    keel_generate_options_init(&options, sizeof options);
    options.max_tokens = 2;
    options.top_k = 2;
    options.constraint = new_constraint();
}

static void generate(void) {
    keel_seed(context, 3);
    const keel_generation *written = keel_generate(model, prompt, &options);
    found = written ? digest_bytes(0, written->text, written->size) : 0;
}

static void constrain(void) {
    keel_constraint *constraint = new_constraint();
    keel_constraint_advance(constraint, 1);
    const uint64_t *mask = keel_constraint_mask(constraint);
    found = mask ? *mask : 0;
    keel_constraint_free(constraint);
}

static void generating_under_a_constraint_gives_the_same_text_after_a_failure(void **state) {
    refuse_each_request(
        (shortage){"constraint", make_language_model, constrain, NULL, what_was_found});
    refuse_each_request(
        (shortage){"generate", prepare_to_generate, generate, weights, what_was_found});
}

RUN_TESTS(cmocka_unit_test(a_module_loads_whole_or_not_at_all),
          cmocka_unit_test(a_module_is_filled_and_wrapped_after_a_failure),
          cmocka_unit_test(a_checkpoint_loads_whole_or_not_at_all),
          cmocka_unit_test(a_run_opens_and_predicts_after_a_failure),
          cmocka_unit_test(a_model_that_cannot_be_built_leaves_no_layer),
          cmocka_unit_test(a_tokenizer_loads_and_encodes_after_a_failure),
          cmocka_unit_test(a_language_model_opens_after_a_failure),
          cmocka_unit_test(packed_states_are_found_after_a_failure),
          cmocka_unit_test(generating_under_a_constraint_gives_the_same_text_after_a_failure))

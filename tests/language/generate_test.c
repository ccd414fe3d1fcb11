/* Generating: the cache, sampling, stops, filters and constraints. */
#include "support/files.h"

#define GPT2                                                                                       \
    "{\"model_type\": \"gpt2\", \"n_layer\": 2, \"n_head\": 2, \"n_embd\": 8, \"n_positions\": "   \
    "12, \"initializer_range\": 0.5}"
#define LLAMA LLAMA_WITH("")
#define LLAMA_WITH(keys)                                                                           \
    "{" keys "\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"num_attention_heads\": 2, "   \
    "\"num_key_value_heads\": 1, \"hidden_size\": 8, \"intermediate_size\": 8, "                   \
    "\"initializer_range\": 0.5}"

static keel_language_model *model;
static const keel_language_info *info;
static keel_generate_options options;

static void begin(const char *config) {
    model = keel_language_model_new(context, config, "abcd", NULL);
    info = keel_language_model_describe(model);
    keel_generate_options_init(&options, sizeof options);
}

static const keel_generation *generate(void) {
    return keel_generate(model, keel_encode(info->tokenizer, "ab", 2, NULL), &options);
}

static void check_next(int64_t count, const int64_t *ids, double tolerance) {
    keel_set_training(info->module, true);
    keel_tensor *cached = keel_next_logits(model, count, ids);
    keel_set_training(info->module, false);
    keel_tensor *all =
        keel_forward(info->module, keel_from_data(context, ids, KEEL_I64, KEEL_SHAPE(1, count)));
    assert_same(cached, keel_cast(keel_select(keel_select(all, 0, 0), 0, -1), KEEL_F32), tolerance);
}

static void the_cache_follows_the_ids_the_weights_and_the_precision(void **state) {
    for (int kind = 0; kind < 2; kind++) {
        begin(kind ? LLAMA : GPT2);
        check_next(KEEL_SHAPE(0, 1, 2), 1e-5);
        check_next(KEEL_SHAPE(0, 1, 2, 3), 1e-5);
        check_next(KEEL_SHAPE(0, 3, 2, 3, 1), 1e-5);
        keel_tensor *table = keel_parameter_at(info->module, 0);
        keel_assign(table, keel_sin(keel_mul_scalar(table, 3)));
        check_next(KEEL_SHAPE(0, 3, 2, 3, 1, 1), 1e-5);
        assert_fails(keel_next_logits(model, KEEL_SHAPE(0, 3, 4)), KEEL_ERROR_INDEX,
                     "4 is out of range");
        check_next(KEEL_SHAPE(0, 3, 1, 1), 1e-5);
        keel_set_precision(context, KEEL_F16);
        check_next(KEEL_SHAPE(0, 3, 1, 1, 2), 0.01);
        keel_set_precision(context, KEEL_F32);
    }
}

/* LoRA, as a user would write it. */
static keel_tensor *run_adapter(keel_module *self, keel_tensor *x) {
    keel_tensor *low = keel_apply_linear(x, keel_find_tensor(self, "down"), NULL);
    return keel_add(keel_forward(keel_find_module(self, "base"), x),
                    keel_apply_linear(low, keel_find_tensor(self, "up"), NULL));
}

static void adapt(keel_module *root, const char *path, keel_module *layer, void *count) {
    keel_tensor *weight = keel_linear_weight(layer);
    if (!weight)
        return;
    keel_module *adapter = keel_module_new(context, run_adapter, 0);
    keel_add_module(adapter, "base", layer);
    keel_add_parameter(adapter, "down",
                       keel_normal(context, 0, 0.3, KEEL_F32, KEEL_SHAPE(2, keel_size(weight, 1))));
    keel_add_parameter(adapter, "up",
                       keel_zeros(context, KEEL_F32, KEEL_SHAPE(keel_size(weight, 0), 2)));
    keel_replace_module(root, path, adapter);
    ++*(int *)count;
}

static void merge(keel_module *root, const char *path, keel_module *layer, void *user) {
    char adapter_path[64];
    snprintf(adapter_path, sizeof adapter_path, "%.*s", (int)(strrchr(path, '.') - path), path);
    keel_module *adapter = keel_find_module(root, adapter_path);
    keel_tensor *weight = keel_linear_weight(layer);
    keel_assign(weight, keel_add(weight, keel_matmul(keel_find_tensor(adapter, "up"),
                                                     keel_find_tensor(adapter, "down"))));
    keel_module_free(keel_replace_module(root, adapter_path, layer));
}

static keel_tensor *imitate(keel_trainer *trainer, keel_module *module, keel_tensor *const *batch,
                            void *user) {
    return keel_cross_entropy(keel_forward(module, batch[0]), batch[1]);
}

/* Returns how many layers it adapted. */
static int train_adapters(keel_module *module, const char *pattern, keel_tensor *x,
                          keel_tensor *targets) {
    keel_tensor *first = keel_parameter_at(module, 0), *frozen = keel_clone(first),
                *before = keel_forward(module, x);
    int count = 0;
    keel_freeze(module, "*", true);
    keel_visit_modules(module, pattern, adapt, &count);
    assert_same(keel_forward(module, x), before, 0);
    keel_adam_options adam;
    keel_adam_options_init(&adam, sizeof adam);
    adam.learning_rate = 0.03;
    keel_trainer *trainer = keel_trainer_new(module, keel_adam(module, &adam), imitate, NULL);
    keel_train_options epochs;
    keel_train_options_init(&epochs, sizeof epochs);
    epochs.epochs = 30;
    keel_train(trainer, keel_loader_new(2, (keel_tensor *[]){x, targets}, NULL), &epochs);
    keel_set_training(module, false);
    assert_true(keel_item(keel_cross_entropy(keel_forward(module, x), targets)) <
                0.5 * keel_item(keel_cross_entropy(before, targets)));
    assert_same(first, frozen, 0);
    return count;
}

static void the_linear_layers_of_any_model_can_be_adapted_and_merged(void **state) {
    keel_module *mlp = keel_mlp(context, KEEL_SHAPE(2, 8, 2));
    assert_int_equal(train_adapters(mlp, "*", keel_eye(context, 2, KEEL_F32), INTEGERS(1, 0)), 2);
    keel_tensor *tokens = keel_unsqueeze(INTEGERS(0, 1, 2, 3), 0),
                *targets = keel_unsqueeze(INTEGERS(3, 2, 0, 1), 0);
    for (int kind = 0; kind < 2; kind++) {
        begin(kind ? LLAMA : GPT2);
        keel_set_training(info->module, false);
        check_next(KEEL_SHAPE(0, 1), 1e-5);
        /* Llama's head too; GPT-2's is tied, so merging there would change the embedding. */
        assert_int_equal(train_adapters(info->module, kind ? "*" : "*.h.*", tokens, targets), 8);
        check_next(KEEL_SHAPE(0, 1, 2), 1e-5);
        check_next(KEEL_SHAPE(0, 1, 2, 3), 1e-5);
        assert_fails(keel_save_language_model(model, scratch_path("merged"), true),
                     KEEL_ERROR_STATE, "is now a module of another kind");
        keel_tensor *adapted = keel_forward(info->module, tokens);
        keel_visit_modules(info->module, "*.base", merge, NULL);
        assert_true(keel_save_language_model(model, scratch_path("merged"), true));
        info = keel_language_model_describe(
            keel_open_language_model(context, scratch_path("merged"), NULL));
        assert_same(keel_forward(info->module, tokens), adapted, 1e-4);
    }
}

static void the_cache_follows_a_replacement_that_has_no_weights(void **state) {
    begin(GPT2);
    check_next(KEEL_SHAPE(0, 1, 2), 1e-5);
    keel_module_free(keel_replace_module(info->module, "transformer.h.0.mlp",
                                         keel_activation(context, keel_sin)));
    check_next(KEEL_SHAPE(0, 1, 2, 3), 1e-5);
    keel_replace_module(info->module, "transformer.h.0.mlp", keel_activation(context, keel_cos));
    check_next(KEEL_SHAPE(0, 1, 2, 3, 0), 1e-5);
    assert_fails(keel_replace_module(info->module, "transformer.h.0", keel_sequential(context)),
                 KEEL_ERROR_ARGUMENT, "need a forward function");
}

static void a_tied_head_is_a_linear_layer_that_is_saved_only_once_untied(void **state) {
    begin(GPT2);
    assert_ptr_equal(keel_linear_weight(keel_find_module(info->module, "lm_head")),
                     keel_find_tensor(info->module, "transformer.wte.weight"));
    assert_false(keel_dictionary_has(keel_state_dict(info->module), "lm_head.weight"));
    keel_replace_module(info->module, "transformer.wte", keel_embedding(context, 4, 8));
    assert_true(keel_dictionary_has(keel_state_dict(info->module), "lm_head.weight"));
    keel_set_training(info->module, false);
    keel_tensor *tokens = keel_unsqueeze(INTEGERS(0, 1), 0),
                *logits = keel_forward(info->module, tokens);
    assert_true(keel_save_language_model(model, scratch_path("untied"), true));
    info = keel_language_model_describe(
        keel_open_language_model(context, scratch_path("untied"), NULL));
    assert_non_null(info);
    assert_same(keel_forward(info->module, tokens), logits, 0);
}

static void a_layer_is_not_saved_in_the_wrong_layout_or_with_a_new_bias(void **state) {
    begin(GPT2);
    keel_replace_module(info->module, "transformer.h.1.attn.c_proj", keel_linear(context, 8, 8));
    assert_fails(keel_save_language_model(model, scratch_path("model"), true), KEEL_ERROR_STATE,
                 "\"transformer.h.1.attn.c_proj\" is now a module of another kind");
    begin(LLAMA);
    keel_replace_module(info->module, "lm_head", keel_linear(context, 8, 4));
    assert_fails(keel_save_language_model(model, scratch_path("model"), true), KEEL_ERROR_STATE,
                 "\"lm_head\" is now a module of another kind");
}

static void biases_do_not_decay_unless_a_run_of_format_1_began_so(void **state) {
    static const struct {
        const char *config;
        int64_t run_format, count;
    } cases[] = {{GPT2, 0, 2},
                 {GPT2, 1, 2},
                 {LLAMA, 0, 1},
                 {LLAMA_WITH("\"mlp_bias\": true, "), 0, 2},
                 {LLAMA_WITH("\"attention_bias\": true, "), 0, 2},
                 {LLAMA_WITH("\"mlp_bias\": true, "), 1, 1}};
    for (int i = 0; i < COUNT(cases); i++) {
        keel_language_options given;
        keel_language_options_init(&given, sizeof given);
        given.run_format = cases[i].run_format;
        info = keel_language_model_describe(
            keel_language_model_new(context, cases[i].config, "abcd", &given));
        assert_int_equal(info->no_decay_count, cases[i].count);
        keel_optimizer *optimizer = keel_adamw(info->module, NULL);
        for (int64_t j = 0; j < info->no_decay_count; j++)
            assert_int_equal(keel_optimizer_add_group(optimizer, info->no_decay[j], 1, 0), j + 1);
    }
}

static void set_odds(int64_t vocabulary, float *logits, int64_t count, const int64_t *ids,
                     void *user) {
    static const float odds[] = {0.15f, 0.5f, 0.05f, 0.3f};
    for (int i = 0; i < COUNT(odds); i++)
        logits[i] = logf(odds[i]);
}

static void check_shares(double temperature, int64_t top_k, double top_p,
                         const double expected[4]) {
    options.temperature = temperature;
    options.top_k = top_k;
    options.top_p = top_p;
    const keel_generation *written = generate();
    double shares[4] = {0};
    for (int64_t i = 0; i < written->count; i++)
        shares[written->tokens[i]] += 1.0 / (double)written->count;
    for (int i = 0; i < 4; i++)
        assert_true(expected[i] == 0 ? shares[i] == 0 : fabs(shares[i] - expected[i]) < 0.035);
}

static void tokens_are_drawn_by_their_probabilities(void **state) {
    begin(GPT2);
    options.filter = set_odds;
    options.max_tokens = 2000;
    check_shares(1, 0, 1, (double[]){0.15, 0.5, 0.05, 0.3});
    check_shares(0.5, 0, 1, (double[]){0.062, 0.685, 0.007, 0.247});
    check_shares(1, 3, 1, (double[]){0.158, 0.526, 0, 0.316});
    check_shares(1, 0, 0.82, (double[]){0.158, 0.526, 0, 0.316});
    check_shares(1, 3, 0.82, (double[]){0, 0.625, 0, 0.375});
    check_shares(1, 0, 0, (double[]){0, 1, 0, 0});
    check_shares(1e-300, 0, 1, (double[]){0, 1, 0, 0});
}

static void the_constraint_comes_before_top_k_and_top_p(void **state) {
    begin(GPT2);
    options.filter = set_odds;
    options.constraint = keel_constraint_regex(info->tokenizer, "[ac]*");
    check_shares(1, 1, 1, (double[]){1, 0, 0, 0});
    check_shares(1, 0, 0.4, (double[]){1, 0, 0, 0});
}

typedef struct script {
    const char *text;
    char shown[64];
    int64_t calls, cancels_at;
} script;

static void follow_script(int64_t vocabulary, float *logits, int64_t count, const int64_t *ids,
                          void *user) {
    for (int64_t id = 0; id < vocabulary; id++)
        logits[id] = 'a' + id == ((script *)user)->text[count - 2] ? 0 : -INFINITY;
}

static bool note_piece(const char *text, size_t size, int64_t id, void *user) {
    script *self = user;
    snprintf(self->shown + strlen(self->shown), sizeof self->shown - strlen(self->shown), "%s|",
             text);
    return ++self->calls != self->cancels_at;
}

static void check_script(script self, const char *text, const char *shown, keel_finish finish) {
    options.filter = follow_script;
    options.callback = note_piece;
    options.user = &self;
    const keel_generation *written = generate();
    assert_string_equal(written->text, text);
    assert_string_equal(self.shown, shown);
    assert_int_equal(written->finish, finish);
    options.user = NULL;
}

static void it_ends_for_each_reason(void **state) {
    begin(GPT2);
    options.stop_count = 2;
    options.stops = (const char *[]){"ccd", "dd"};
    check_script((script){"acbcccda"}, "acbc", "a||cb|||c||", KEEL_FINISH_STOP);
    check_script((script){"acc"}, "acc", "a|||cc|", KEEL_FINISH_BLOCKED);
    check_script((script){"aaaa", .cancels_at = 2}, "aa", "a|a|", KEEL_FINISH_CANCELLED);
    options.max_tokens = 2;
    check_script((script){"abab"}, "ab", "a|b|", KEEL_FINISH_LENGTH);
    options.constraint = keel_constraint_choices(info->tokenizer, 2, (const char *[]){"ab", "bé"});
    check_script((script){"abab"}, "ab", "a|b|", KEEL_FINISH_STOP);
    check_script((script){"baba"}, "b", "b|", KEEL_FINISH_BLOCKED);
    options.temperature = -1;
    assert_fails(generate(), KEEL_ERROR_ARGUMENT, "temperature");
}

static bool load_and_generate(keel_context *own) {
    keel_language_model *loaded = keel_open_language_model(own, scratch_path("model"), NULL);
    const keel_language_info *about = keel_language_model_describe(loaded);
    keel_generate_options_init(&options, sizeof options);
    options.max_tokens = 3;
    options.constraint = keel_constraint_regex(about ? about->tokenizer : NULL, "(?i)[A-C]+");
    return keel_generate(loaded, keel_encode(about ? about->tokenizer : NULL, "abc", 3, NULL),
                         &options) != NULL;
}

static void every_allocation_may_fail(void **state) {
    begin(LLAMA);
    assert_true(keel_save_language_model(model, scratch_path("model"), true));
    bool done = false;
    for (int64_t limit = 1; !done; limit += getenv("KEEL_TEST_EMULATED") ? 17 : 1) {
        test_allocator allocator = {0};
        keel_context *own = open_context(&allocator, NULL, 1);
        allocator.fail_from = allocator.requests + limit;
        done = load_and_generate(own);
        assert_int_equal(keel_error_code(own), done ? KEEL_OK : KEEL_ERROR_MEMORY);
        close_context(&allocator, own);
    }
}

RUN_TESTS(TEST(the_cache_follows_the_ids_the_weights_and_the_precision),
          TEST(the_linear_layers_of_any_model_can_be_adapted_and_merged),
          TEST(the_cache_follows_a_replacement_that_has_no_weights),
          TEST(a_tied_head_is_a_linear_layer_that_is_saved_only_once_untied),
          TEST(a_layer_is_not_saved_in_the_wrong_layout_or_with_a_new_bias),
          TEST(biases_do_not_decay_unless_a_run_of_format_1_began_so),
          TEST(tokens_are_drawn_by_their_probabilities),
          TEST(the_constraint_comes_before_top_k_and_top_p), TEST(it_ends_for_each_reason),
          TEST(every_allocation_may_fail))

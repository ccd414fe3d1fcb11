/* LoRA's layer: adding it to a model, and merging it. */
#include "nn/lora.h"

#include "base/options.h"
#include "nn/layers.h"
#include "ops/low_rank.h"

#include <keel/keel.h>

#include <math.h>

/* The members of an adapted layer, in order. */
enum {
    BASE,
    DOWN,
    UP
};

static const keel_lora_options defaults = {.rank = 16};

void keel_lora_options_init(keel_lora_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

static keel_tensor *factor_of(const keel_module *layer, int which) {
    return keel_own_tensor(layer->members.items[which].child, 0);
}

static double scale_of(const keel_lora_settings *settings) {
    double rank = (double)settings->rank;
    return settings->alpha / (settings->is_stabilized ? sqrt(rank) : rank);
}

/* Both scales go on the narrow result. The base runs between the two thin products, so that in each
 * pass a thin one comes last, and capture fuses the sum into that. */
static keel_tensor *run_adapted(keel_module *self, keel_tensor *x) {
    const keel_lora_settings *settings = keel_module_state(self);
    keel_context *context = self->object.context;
    keel_module *base = self->members.items[BASE].child;
    keel_tensor *down = factor_of(self, DOWN);
    if (keel_rank(x) == 0 || keel_size(x, -1) != keel_size(down, 1) ||
        !keel_is_float(x->view.dtype))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "lora: the input %s must be floats [..., %" PRId64 "]",
                         KEEL_SHOW(&x->view.shape), keel_size(down, 1));
    double dropout = keel_is_training(self) ? settings->dropout : 0;
    keel_tensor *kept =
        dropout > 0 ? keel_bernoulli(context, 1 - dropout, keel_rank(x), keel_sizes(x)) : NULL;
    keel_tensor *narrow =
        keel_mul_scalar(keel_low_rank_product(x, down, kept), scale_of(settings) / (1 - dropout));
    keel_tensor *result = keel_forward(base, x);
    keel_tensor *update = keel_low_rank_product(narrow, factor_of(self, UP), NULL);
    return keel_cast(keel_add(result, update), keel_tensor_dtype(result));
}

const keel_lora_settings *keel_lora_settings_of(keel_module *module) {
    return module && module->forward == run_adapted ? keel_module_state(module) : NULL;
}

keel_module *keel_lora_base(keel_module *layer) {
    return keel_lora_settings_of(layer) ? layer->members.items[BASE].child : layer;
}

static void add_factor(keel_module *layer, const char *name, keel_tensor *values,
                       const keel_tensor *like) {
    keel_module *holder = keel_module_new(layer->object.context, NULL, 0);
    keel_dtype dtype = like->view.dtype == KEEL_F64 ? KEEL_F64 : KEEL_F32;
    keel_add_parameter(keel_add_module(layer, name, holder), "weight",
                       keel_to_device(keel_cast(values, dtype), keel_tensor_device(like)));
    keel_module_free(holder);
}

/* It has the path of the layer from the start, so that taking its place asks for no memory. */
static keel_module *wrap(keel_module *layer, const keel_adaptation *wanted) {
    keel_context *context = layer->object.context;
    int64_t inputs = keel_linear_inputs(layer), rank = wanted->settings.rank;
    double bound = inputs > 0 ? 1 / sqrt((double)inputs) : 0;
    keel_scope scope = keel_scope_begin(context);
    keel_module *adapted =
        keel_layer_new(context, run_adapted, &wanted->settings, sizeof wanted->settings);
    if (adapted) {
        adapted->path = layer->path;
        keel_add_module(adapted, KEEL_LORA_BASE, layer);
        add_factor(adapted, KEEL_LORA_A,
                   wanted->a
                       ? wanted->a
                       : keel_uniform(context, -bound, bound, KEEL_F32, KEEL_SHAPE(rank, inputs)),
                   keel_own_tensor(layer, 0));
        add_factor(
            adapted, KEEL_LORA_B,
            wanted->b ? wanted->b
                      : keel_zeros(context, KEEL_F32, KEEL_SHAPE(keel_linear_outputs(layer), rank)),
            keel_own_tensor(layer, 0));
    }
    keel_scope_end(scope);
    return adapted;
}

static bool is_listed_before(const keel_adaptations *list, int64_t index) {
    for (int64_t i = 0; i < index; i++)
        if (list->items[i].place == list->items[index].place)
            return true;
    return false;
}

static bool is_factor(const char *name) {
    return keel_pattern_matches("*." KEEL_LORA_A ".weight", name) ||
           keel_pattern_matches("*." KEEL_LORA_B ".weight", name);
}

int64_t keel_adapt(keel_module *module, keel_adaptations *list) {
    keel_context *context = module->object.context;
    keel_members members = {0};
    keel_list_members(module, &members);
    for (int64_t i = 0; i < list->count && keel_usable(context); i++) {
        keel_adaptation *each = &list->items[i];
        each->place = keel_find_member(module, each->path, &each->parent);
        each->adapted = is_listed_before(list, i) ? NULL : wrap(each->place->child, each);
    }
    int64_t count = 0;
    for (int64_t i = 0; i < list->count; i++) {
        const keel_adaptation *each = &list->items[i];
        if (each->adapted && keel_usable(context)) {
            keel_put_child(each->parent, each->place, each->adapted);
            count++;
        } else if (each->adapted) {
            each->place->child->path = each->adapted->path;
            keel_module_free(each->adapted);
        }
    }
    for (int64_t i = 0; i < members.count; i++)
        if (members.items[i].is_parameter && !is_factor(members.items[i].name))
            keel_set_requires_grad(members.items[i].tensor, false);
    keel_free(&context->memory, members.items);
    return count;
}

static bool is_free_linear(keel_module *module, const keel_member *member) {
    keel_module *parent = NULL;
    return keel_linear_inputs(member->child) >= 0 &&
           keel_find_member(module, member->name, &parent) && !keel_lora_settings_of(parent);
}

static bool is_target(const keel_lora_options *options, const char *path) {
    for (int64_t i = 0; i < options->target_count; i++)
        if (keel_pattern_matches(options->targets[i], path))
            return true;
    return options->target_count == 0 && strcmp(path, "lm_head") != 0;
}

static void check_patterns(keel_context *context, const keel_lora_options *options,
                           const keel_adaptations *list, const char *example) {
    for (int64_t i = 0; i < options->target_count; i++) {
        bool matches = false;
        for (int64_t j = 0; j < list->count && !matches; j++)
            matches = keel_pattern_matches(options->targets[i], list->items[j].path);
        if (!matches && example)
            keel_raise(context, KEEL_ERROR_ARGUMENT,
                       "add_lora: \"%s\" matches no linear layer that lacks an adapter. A pattern "
                       "must match a whole path, such as \"%s\".",
                       options->targets[i], example);
    }
    if (list->count == 0)
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "add_lora: no linear layer below the module lacks an adapter");
}

static bool check_options(keel_context *context, const keel_lora_options *options) {
    bool has_patterns = options->target_count >= 0;
    for (int64_t i = 0; i < options->target_count; i++)
        has_patterns = has_patterns && options->targets && options->targets[i];
    if (!has_patterns)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "add_lora: a pattern is NULL, or their count is negative");
    return (options->rank >= 1 && options->rank <= KEEL_LARGEST_LORA_RANK && options->alpha >= 0 &&
            isfinite(options->alpha) && options->dropout >= 0 && options->dropout < 1) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       "add_lora: takes a rank from 1 to %d, a finite alpha of 0 or more, and a "
                       "dropout from 0 to below 1",
                       KEEL_LARGEST_LORA_RANK);
}

int64_t keel_add_lora(keel_module *module, const keel_lora_options *options) {
    keel_context *context = keel_usable_module(module);
    keel_lora_options given = defaults;
    if (!keel_check_not_tracing(context, "add_lora", "Change the model between steps.") ||
        !keel_options_read(&context->error, "keel_lora_options", &given, sizeof given, options) ||
        !check_options(context, &given))
        return 0;
    keel_lora_settings settings = {.rank = given.rank,
                                   .alpha = given.alpha > 0 ? given.alpha : 2 * (double)given.rank,
                                   .dropout = given.dropout,
                                   .is_stabilized = given.rslora != 0};
    keel_members members = {0};
    keel_adaptations list = {0};
    const char *example = NULL;
    keel_list_members(module, &members);
    for (int64_t i = 0; i < members.count; i++) {
        const char *path = members.items[i].name;
        if (!is_free_linear(module, &members.items[i]))
            continue;
        example = example ? example : path;
        if (is_target(&given, path))
            (void)KEEL_PUSH(&context->memory, &list,
                            (keel_adaptation){.path = path, .settings = settings});
    }
    check_patterns(context, &given, &list, example);
    int64_t count = keel_adapt(module, &list);
    keel_free(&context->memory, members.items);
    keel_free(&context->memory, list.items);
    return count;
}

keel_tensor *keel_merged_weight(keel_module *layer) {
    keel_context *context = keel_usable_module(layer);
    keel_module *base = keel_lora_base(layer);
    if (!context || keel_linear_inputs(base) < 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "merged_weight: the module is no linear layer");
    keel_scope scope = keel_scope_begin(context);
    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_dtype precision = keel_set_precision(context, KEEL_F32);
    keel_tensor *weight =
        keel_is_quantized_layer(base)
            ? keel_to_device(keel_dequantize(keel_layer_blocks(base),
                                             (keel_quantization)keel_layer_weights(base)),
                             keel_tensor_device(keel_own_tensor(base, 0)))
            : keel_detach(keel_linear_weight(base));
    weight = keel_cast(weight, keel_compute_dtype(keel_tensor_dtype(weight)));
    if (base != layer) {
        keel_dtype dtype = keel_tensor_dtype(weight);
        keel_tensor *up = keel_mul_scalar(keel_cast(factor_of(layer, UP), dtype),
                                          scale_of(keel_lora_settings_of(layer)));
        weight = keel_add(weight, keel_matmul(up, keel_cast(factor_of(layer, DOWN), dtype)));
    }
    keel_set_precision(context, precision);
    keel_set_grad_enabled(context, was_enabled);
    return keel_scope_escape(scope, weight);
}

/* A new layer, since the old one or its weight may be in use elsewhere. */
static void merge_layer(keel_module *root, const char *path, keel_module *layer, void *count) {
    keel_context *context = root->object.context;
    keel_module *base = keel_lora_base(layer);
    if (base == layer || keel_is_quantized_layer(base))
        return;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *stored = keel_own_tensor(base, 0), *bias = keel_linear_bias(base),
                *weight = keel_cast(keel_merged_weight(layer), stored->view.dtype);
    bool is_transposed = keel_is_transposed(base);
    bool skipped_init = keel_set_skip_init(context, true);
    keel_module *merged = keel_linear_new(context, keel_linear_inputs(base),
                                          keel_linear_outputs(base), bias != NULL, is_transposed);
    keel_set_skip_init(context, skipped_init);
    keel_add_parameter(merged, "weight",
                       keel_contiguous(is_transposed ? keel_transpose(weight, 0, 1) : weight));
    if (bias)
        keel_add_parameter(merged, "bias", keel_clone(keel_detach(bias)));
    keel_freeze(merged, "*", true);
    keel_module_free(keel_replace_module(root, path, merged));
    keel_module_free(merged);
    keel_scope_end(scope);
    ++*(int64_t *)count;
}

int64_t keel_merge_lora(keel_module *module) {
    int64_t count = 0;
    if (keel_check_not_tracing(keel_usable_module(module), "merge_lora",
                               "Change the model between steps."))
        keel_visit_modules(module, "*", merge_layer, &count);
    return keel_usable_module(module) ? count : 0;
}

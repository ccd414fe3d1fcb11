/* Embedding bags, from ordinary ops. */
#include "base/options.h"
#include "nn/layers.h"
#include "ops/index.h"

#include <math.h>

enum {
    INDICES,
    WEIGHT,
    OFFSETS,
    SAMPLE_WEIGHTS
};

typedef struct bag_attributes {
    int64_t mode, padding_index;
} bag_attributes;

static const keel_bag_options default_options = {.mode = KEEL_BAG_MEAN, .padding_index = -1};

void keel_bag_options_init(keel_bag_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static bool read_settings(keel_context *context, const keel_bag_options *options,
                          keel_bag_options *settings) {
    *settings = default_options;
    if (!keel_usable(context) || !keel_options_read(&context->error, "keel_bag_options", settings,
                                                    sizeof *settings, options))
        return false;
    bool is_max = settings->mode == KEEL_BAG_MAX;
    return (settings->mode >= KEEL_BAG_SUM && settings->mode <= KEEL_BAG_MAX &&
            !(is_max && settings->offsets) &&
            (!settings->weights || settings->mode == KEEL_BAG_SUM)) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       "embedding_bag: takes a keel_bag_mode, with weights only for a sum, and no "
                       "offsets for a maximum");
}

/* An offset or a bag's length lies from 0 to the count of the indices. */
static void check_offsets(keel_tensor *indices, keel_tensor *offsets) {
    keel_scope scope = keel_scope_begin(indices->context);
    keel_tensor *starts = keel_cast(offsets, KEEL_I64),
                *places = keel_expand(keel_filled(indices, KEEL_BOOL, &(keel_shape){0}, 0),
                                      KEEL_SHAPE(keel_numel(indices) + 1));
    keel_check_entries("embedding_bag: an offset", places, 0, starts);
    keel_check_entries(
        "embedding_bag: the offsets fall, so a bag's length", places, 0,
        keel_sub(keel_slice(starts, 0, 1, INT64_MAX, 1), keel_slice(starts, 0, 0, -1, 1)));
    keel_scope_end(scope);
}

/* Over each bag, of values with one more axis than the indices. */
static keel_tensor *sum_bags(keel_tensor *values, keel_tensor *offsets) {
    if (!offsets)
        return keel_sum(values, KEEL_AXES(-2), false);
    keel_context *context = keel_tensor_context(values);
    keel_tensor *bags = keel_sub(
        keel_searchsorted(offsets, keel_arange_like(values, 0, keel_size(values, 0)), true),
        keel_integer_literal(context, 1));
    return keel_index_add(keel_filled(values, keel_tensor_dtype(values),
                                      &(keel_shape){2, {keel_numel(offsets), keel_size(values, 1)}},
                                      0),
                          0, bags, values);
}

static keel_tensor *reduce_bags(const keel_call *call) {
    const bag_attributes *settings = call->attributes;
    keel_tensor *indices = call->inputs[INDICES], *weight = call->inputs[WEIGHT],
                *offsets = call->inputs[OFFSETS];
    keel_context *context = weight->context;
    keel_tensor *zero = keel_literal(context, 0);
    keel_tensor *counts = keel_ne(keel_cast(indices, KEEL_I64),
                                  keel_integer_literal(context, settings->padding_index));
    keel_tensor *rows =
        keel_apply_embedding(keel_where(counts, indices, keel_integer_literal(context, 0)), weight);
    counts = keel_unsqueeze(counts, -1);
    if (settings->mode == KEEL_BAG_MAX) {
        keel_tensor *winners = keel_argmax(
            keel_where(counts, rows, keel_literal(context, -INFINITY)), KEEL_AXES(-2), true);
        return keel_where(keel_max(counts, KEEL_AXES(-2), false),
                          keel_squeeze(keel_gather(rows, -2, winners), -2), zero);
    }
    if (call->inputs[SAMPLE_WEIGHTS])
        rows = keel_mul(rows, keel_unsqueeze(call->inputs[SAMPLE_WEIGHTS], -1));
    keel_tensor *sums = sum_bags(keel_where(counts, rows, zero), offsets);
    if (settings->mode == KEEL_BAG_SUM)
        return sums;
    keel_tensor *sizes = sum_bags(keel_cast(counts, KEEL_I64), offsets);
    return keel_div(sums, keel_maximum(sizes, keel_integer_literal(context, 1)));
}

keel_tensor *keel_apply_embedding_bag(keel_tensor *indices, keel_tensor *weight,
                                      const keel_bag_options *options) {
    static const keel_op bag_op = {.name = "embedding_bag", .forward = reduce_bags};
    const char *op = bag_op.name;
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(indices, weight));
    keel_bag_options settings;
    if (!read_settings(context, options, &settings) ||
        (settings.weights && !keel_check_same_shape(op, indices, settings.weights)))
        return NULL;
    if (keel_rank(indices) == 0 ||
        (settings.offsets && (keel_rank(indices) != 1 || keel_rank(settings.offsets) != 1)))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the indices %s need an axis; with offsets, both have just one", op,
                         KEEL_SHOW(&indices->view.shape));
    if (settings.offsets)
        check_offsets(indices, settings.offsets);
    bag_attributes attributes = {.mode = settings.mode, .padding_index = settings.padding_index};
    return KEEL_APPLY(context, &bag_op,
                      KEEL_INPUTS(indices, weight, settings.offsets, settings.weights),
                      KEEL_ATTRIBUTES(attributes));
}

static keel_tensor *run_bag(keel_module *self, keel_tensor *indices) {
    return keel_apply_embedding_bag(indices, keel_own_tensor(self, 0), keel_module_state(self));
}

keel_module *keel_embedding_bag(keel_context *context, int64_t count, int64_t width,
                                keel_bag_mode mode) {
    keel_bag_options options, checked;
    keel_bag_options_init(&options, sizeof options);
    options.mode = mode;
    if (!read_settings(context, &options, &checked))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_layer_new(context, run_bag, &options, sizeof options);
    keel_add_parameter(module, "weight",
                       keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(count, width)));
    return keel_finish_layer(scope, module);
}

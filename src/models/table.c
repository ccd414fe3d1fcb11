/* The model of a table: an ensemble of small residual networks over embedded features, which run
 * together as batched products.
 *
 * The networks share no weight, so each is a fair judge of the rows that it held out. Their logits
 * are averaged, and then scaled by the buffer "sharpness". Values stay within the buffer "range".
 */
#include "models/table.h"

#include "nn/module.h"

#include <float.h>
#include <math.h>

/* The deviations of new weights, times the root of a layer's inputs; and of its biases. */
#define HIDDEN_GAIN 1.4
#define HEAD_GAIN 0.3
#define BIAS_DEVIATION 0.1

typedef struct ensemble {
    int64_t networks, features;
    bool classifies;
} ensemble;

static keel_tensor *run_layer(keel_module *self, keel_tensor *x) {
    return keel_add(keel_matmul(x, keel_find_tensor(self, "weight")),
                    keel_find_tensor(self, "bias"));
}

/* keel_apply_dropout takes a C number, which a replayed step could not change. */
static keel_tensor *drop(keel_tensor *x, keel_tensor *probability) {
    keel_tensor *kept =
        keel_ge(keel_uniform(keel_tensor_context(x), 0, 1, KEEL_F32, keel_rank(x), keel_sizes(x)),
                probability);
    return keel_mul(keel_mul(x, kept), keel_reciprocal(keel_rsub_scalar(probability, 1)));
}

static keel_tensor *run_networks(keel_module *self, int count, keel_tensor *const *inputs) {
    const ensemble *own = keel_module_state(self);
    keel_tensor *dropout = inputs[1], *rows = keel_expand(keel_transpose(inputs[0], 0, 1),
                                                          KEEL_SHAPE(own->networks, -1, -1));
    keel_tensor *x = keel_transpose(keel_forward(keel_find_module(self, "inputs"), rows), 1, 2);
    int64_t batch = keel_size(x, 1);
    if (!dropout && batch < KEEL_FEWEST_ROWS)
        x = keel_pad(x, 1, 0, KEEL_FEWEST_ROWS - batch, 0);
    const keel_module *layers = keel_find_module(self, "layers");
    for (int64_t i = 0; layers && i < layers->members.count; i++) {
        keel_tensor *y = keel_silu(keel_forward(layers->members.items[i].child, x));
        y = dropout ? drop(y, dropout) : y;
        x = i > 0 && keel_size(x, 2) == keel_size(y, 2) ? keel_add(x, y) : y;
    }
    x = keel_cast(keel_slice(keel_forward(keel_find_module(self, "head"), x), 1, 0, batch, 1),
                  KEEL_F32);
    if (!own->classifies && !dropout) {
        keel_tensor *range = keel_find_tensor(self, "range");
        x = keel_minimum(keel_maximum(x, keel_select(range, 0, 0)), keel_select(range, 0, 1));
    }
    return keel_transpose(x, 0, 1);
}

static keel_tensor *run_ensemble(keel_module *self, keel_tensor *rows) {
    const ensemble *own = keel_module_state(self);
    if (keel_rank(rows) != 2 || keel_size(rows, 1) != own->features)
        return KEEL_FAIL(rows->context, KEEL_ERROR_SHAPE,
                         "a table's model takes [batch, %" PRId64 "], not %s", own->features,
                         KEEL_SHOW(&rows->view.shape));
    keel_tensor *outputs = run_networks(self, 2, (keel_tensor *[]){keel_unsqueeze(rows, 1), NULL});
    /* A running sum adds in one order, however many rows there are. */
    keel_tensor *mean =
        keel_div_scalar(keel_select(keel_cumsum(outputs, 1), 1, -1), (double)own->networks);
    return own->classifies ? keel_mul(mean, keel_find_tensor(self, "sharpness")) : mean;
}

static const ensemble *ensemble_of(const char *call, keel_module *model, keel_tensor *rows) {
    keel_context *context = keel_check_module(call, model, keel_tensor_context(rows));
    if (!context)
        return NULL;
    if (model->forward != run_ensemble || keel_tensor_context(rows) != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: needs the model of a table run, and rows of its context", call);
    return keel_module_state(model);
}

keel_tensor *keel_table_outputs(keel_module *model, keel_tensor *rows, keel_tensor *dropout) {
    const ensemble *own = ensemble_of("table_outputs", model, rows);
    if (!own)
        return NULL;
    if (keel_rank(rows) != 3 || keel_size(rows, 2) != own->features ||
        (keel_size(rows, 1) != 1 && keel_size(rows, 1) != own->networks))
        return KEEL_FAIL(rows->context, KEEL_ERROR_SHAPE,
                         "table_outputs: takes [batch, 1 or %" PRId64 ", %" PRId64 "], not %s",
                         own->networks, own->features, KEEL_SHOW(&rows->view.shape));
    if (dropout && keel_rank(dropout) != 0)
        return KEEL_FAIL(rows->context, KEEL_ERROR_SHAPE,
                         "table_outputs: the dropout must have the shape [], not %s",
                         KEEL_SHOW(&dropout->view.shape));
    return keel_forward_with(model, run_networks, 2, (keel_tensor *[]){rows, dropout});
}

bool keel_suit_table_model(keel_module *model, keel_tensor *rows, keel_tensor *targets) {
    const ensemble *own = ensemble_of("suit_table_model", model, rows);
    if (!own)
        return false;
    keel_context *context = rows->context;
    if (keel_rank(rows) != 2 || keel_size(rows, 1) != own->features || keel_size(rows, 0) == 0 ||
        keel_tensor_context(targets) != context || keel_numel(targets) != keel_size(rows, 0))
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           "suit_table_model: takes rows [count, %" PRId64
                           "], not %s, and a target for each",
                           own->features, KEEL_SHOW(&rows->view.shape));
    keel_scope scope = keel_scope_begin(context);
    keel_fit_table_gains(model, rows, targets, own->classifies);
    if (!own->classifies) {
        keel_tensor *ends[] = {keel_min(targets, KEEL_ALL_AXES, false),
                               keel_max(targets, KEEL_ALL_AXES, false)};
        keel_assign(keel_find_tensor(model, "range"),
                    keel_to_device(keel_stack(2, ends, 0), keel_module_device(model)));
    }
    keel_scope_end(scope);
    return keel_usable(context);
}

static keel_module *new_layer(keel_context *context, const int64_t shape[3], double gain,
                              double bias_deviation) {
    keel_module *layer = keel_module_new(context, run_layer, 0);
    keel_add_parameter(layer, "weight",
                       keel_normal(context, 0, gain / sqrt((double)shape[1]), KEEL_F32, 3, shape));
    keel_add_parameter(
        layer, "bias",
        keel_normal(context, 0, bias_deviation, KEEL_F32, KEEL_SHAPE(shape[0], 1, shape[2])));
    return layer;
}

keel_module *keel_build_table(const keel_blueprint *blueprint) {
    keel_context *context = blueprint->context;
    int64_t hidden[KEEL_MOST_LAYERS], networks = keel_blueprint_size(blueprint, "networks"), width;
    int count = keel_blueprint_sizes(blueprint, "hidden", hidden);
    keel_module *model = keel_module_new(context, run_ensemble, sizeof(ensemble));
    ensemble *own = keel_module_state(model);
    if (!own)
        return NULL;
    *own = (ensemble){.networks = networks,
                      .features = blueprint->features,
                      .classifies = blueprint->info->class_count > 0};
    keel_scope scope = keel_scope_begin(context);
    keel_add_module(model, "inputs", keel_table_inputs(blueprint, networks, &width));
    keel_module *layers = keel_add_module(model, "layers", keel_module_new(context, NULL, 0));
    for (int i = 0; i < count; width = hidden[i++])
        keel_append(layers, new_layer(context, (int64_t[]){networks, width, hidden[i]}, HIDDEN_GAIN,
                                      BIAS_DEVIATION));
    keel_add_module(model, "head",
                    new_layer(context, (int64_t[]){networks, width, blueprint->info->output_count},
                              HEAD_GAIN, 0));
    if (own->classifies)
        keel_add_buffer(model, "sharpness", keel_ones(context, KEEL_F32, KEEL_SCALAR_SHAPE));
    else
        keel_add_buffer(
            model, "range",
            keel_from_data(context, (float[]){-FLT_MAX, FLT_MAX}, KEEL_F32, KEEL_SHAPE(2)));
    keel_scope_end(scope);
    return model;
}

/* The LSTM and GRU modules. */
#include "ops/recurrent.h"
#include "base/number.h"
#include "base/options.h"
#include "nn/layers.h"
#include "ops/index.h"

#include <math.h>

enum {
    MOST_LAYERS = 64
};

typedef struct recurrent {
    keel_recurrent_options settings;
    int64_t inputs, hidden, directions;
    bool is_lstm;
} recurrent;

static const keel_recurrent_options default_options = {.layers = 1, .bias = 1};

void keel_recurrent_options_init(keel_recurrent_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static keel_tensor *run_from_zeros(keel_module *self, keel_tensor *x) {
    return keel_recur(self, x, NULL, NULL, NULL);
}

static void add_direction(keel_module *module, const recurrent *self, int64_t layer,
                          int64_t direction) {
    static const char *const kinds[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    double bound = 1 / sqrt((double)self->hidden);
    for (int i = 0; i < (self->settings.bias ? 4 : 2); i++) {
        char name[48];
        keel_format(name, sizeof name, "%s_l%" PRId64 "%s", kinds[i], layer,
                    direction ? "_reverse" : "");
        int64_t shape[] = {(self->is_lstm ? 4 : 3) * self->hidden,
                           i == 1       ? self->hidden
                           : layer == 0 ? self->inputs
                                        : self->directions * self->hidden};
        keel_add_parameter(module, name,
                           keel_uniform(keel_module_context(module), -bound, bound, KEEL_F32,
                                        i < 2 ? 2 : 1, shape));
    }
}

static keel_module *new_recurrent(keel_context *context, recurrent self,
                                  const keel_recurrent_options *options) {
    const keel_recurrent_options *settings = &self.settings;
    if (!keel_usable(context) || !keel_options_read(&context->error, "keel_recurrent_options",
                                                    &self.settings, sizeof self.settings, options))
        return NULL;
    if (self.inputs < 1 || self.hidden < 1 || self.hidden > INT32_MAX || settings->layers < 1 ||
        settings->layers > MOST_LAYERS || !(settings->dropout >= 0 && settings->dropout <= 1))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: needs sizes of 1 or more, 1 to %d layers, and a dropout from 0 to 1",
                         self.is_lstm ? "lstm" : "gru", MOST_LAYERS);
    self.directions = settings->bidirectional ? 2 : 1;
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_layer_new(context, run_from_zeros, &self, sizeof self);
    for (int64_t i = 0; i < settings->layers * self.directions; i++)
        add_direction(module, &self, i / self.directions, i % self.directions);
    return keel_finish_layer(scope, module);
}

keel_module *keel_lstm(keel_context *context, int64_t inputs, int64_t hidden,
                       const keel_recurrent_options *options) {
    return new_recurrent(context, (recurrent){default_options, inputs, hidden, .is_lstm = true},
                         options);
}

keel_module *keel_gru(keel_context *context, int64_t inputs, int64_t hidden,
                      const keel_recurrent_options *options) {
    return new_recurrent(context, (recurrent){default_options, inputs, hidden}, options);
}

static bool check_arguments(const recurrent *self, keel_tensor *x, keel_tensor *lengths,
                            keel_tensor *const *states) {
    const char *op = self->is_lstm ? "lstm" : "gru";
    if (!keel_check_tensors(op, 1, &x) || !keel_check_float(op, x))
        return false;
    if (keel_rank(x) != 3 || keel_size(x, 2) != self->inputs)
        return KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                           "%s: the input %s must be [batch, time, %" PRId64 "]", op,
                           KEEL_SHOW(&x->view.shape), self->inputs);
    keel_shape expected = {
        3, {self->settings.layers * self->directions, keel_size(x, 0), self->hidden}};
    for (int i = 0; i < 2; i++)
        if (states[i] && keel_check_tensors(op, KEEL_TENSORS(x, states[i])) &&
            !keel_shape_equal(&states[i]->view.shape, &expected))
            return KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE, "%s: the state %s must be %s", op,
                               KEEL_SHOW(&states[i]->view.shape), KEEL_SHOW(&expected));
    return keel_check_lengths(op, lengths, x);
}

/* `states` holds the first state and cell, and `last` gets each direction's last. */
static keel_tensor *run_layer(keel_module *module, int64_t layer, keel_tensor *x,
                              keel_tensor *lengths, keel_tensor *const *states,
                              keel_tensor *last[2][2 * MOST_LAYERS]) {
    const recurrent *self = keel_module_state(module);
    keel_tensor *outputs[2] = {0};
    for (int64_t direction = 0; direction < self->directions; direction++) {
        int index = (int)(layer * self->directions + direction),
            first = index * (self->settings.bias ? 4 : 2);
        keel_tensor *bias = self->settings.bias ? keel_own_tensor(module, first + 2) : NULL;
        keel_recurrence part = {keel_own_tensor(module, first + 1),
                                lengths,
                                keel_apply_linear(x, keel_own_tensor(module, first), bias),
                                bias ? keel_own_tensor(module, first + 3) : NULL,
                                states[0] ? keel_select(states[0], 0, index) : NULL,
                                states[1] ? keel_select(states[1], 0, index) : NULL};
        outputs[direction] = keel_run_recurrence(&part, self->is_lstm, direction == 1);
        last[0][index] = part.state;
        last[1][index] = part.cell;
    }
    return self->directions == 2 ? keel_concat(2, outputs, 2) : outputs[0];
}

keel_tensor *keel_recur(keel_module *module, keel_tensor *x, keel_tensor *lengths,
                        keel_tensor **hidden, keel_tensor **cell) {
    keel_context *context = keel_check_module("recur", module, keel_tensor_context(x));
    if (!context || module->forward != run_from_zeros)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "recur: the module is neither an LSTM nor a GRU");
    const recurrent *self = keel_module_state(module);
    cell = self->is_lstm ? cell : NULL;
    keel_tensor *states[] = {hidden ? *hidden : NULL, cell ? *cell : NULL},
                *last[2][2 * MOST_LAYERS] = {0};
    if (!check_arguments(self, x, lengths, states))
        return NULL;
    const char *outer = keel_enter_module(module);
    /* In mixed precision that is f32, which the results then stay in. */
    keel_dtype dtype = keel_promote(x->view.dtype, keel_own_tensor(module, 0)->view.dtype);
    if (lengths) {
        lengths = keel_contiguous(keel_cast(lengths, KEEL_I64));
        /* What pads a sequence may be anything, even NaN, which a product would pass to the
         * weights. */
        x = keel_where(keel_unsqueeze(keel_within_lengths(lengths, keel_size(x, 1)), 2), x,
                       keel_literal(context, 0));
    }
    for (int64_t layer = 0; layer < self->settings.layers; layer++) {
        if (layer > 0 && keel_is_training(module))
            x = keel_apply_dropout(x, self->settings.dropout);
        x = keel_cast(run_layer(module, layer, x, lengths, states, last), dtype);
    }
    int count = (int)(self->settings.layers * self->directions);
    if (hidden)
        *hidden = keel_cast(keel_stack(count, last[0], 0), dtype);
    if (cell)
        *cell = keel_cast(keel_stack(count, last[1], 0), dtype);
    keel_leave_module(module, outer);
    return x;
}

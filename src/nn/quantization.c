/* Quantizing the weights of a tree's layers. A layer stays the module that it was, so whatever
 * points to it, a user's own state too, goes on working. */
#include "nn/layers.h"

#include <keel/keel.h>

static bool is_weight_of_layer(const keel_module *module, int64_t index) {
    return index == 0 && keel_has_weight_matrix(module);
}

typedef struct holders {
    bool plain, transposed, other;
} holders;

static void find_holders(const keel_module *module, const keel_tensor *weight, holders *found) {
    for (int64_t i = 0; i < module->members.count; i++) {
        const keel_member *member = &module->members.items[i];
        if (member->child)
            find_holders(member->child, weight, found);
        else if (member->tensor == weight && !is_weight_of_layer(module, i))
            found->other = true;
        else if (member->tensor == weight)
            *(keel_is_transposed(module) ? &found->transposed : &found->plain) = true;
    }
}

bool keel_can_quantize(keel_module *root, keel_module *layer, const keel_block_format *format) {
    if (!keel_has_weight_matrix(layer) || keel_layer_quantized(layer).format)
        return false;
    keel_tensor *weight = keel_own_tensor(layer, 0);
    holders found = {0};
    find_holders(root, weight, &found);
    return keel_rank(weight) == 2 && !found.other && found.plain != found.transposed &&
           keel_size(weight, found.transposed ? 0 : 1) % format->values == 0;
}

static void hand_over(keel_module *module, const keel_tensor *old, keel_tensor *heir,
                      const keel_block_format *format) {
    for (int64_t i = 0; i < module->members.count; i++) {
        keel_member *member = &module->members.items[i];
        if (member->child) {
            hand_over(member->child, old, heir, format);
        } else if (member->tensor == old && is_weight_of_layer(module, i)) {
            keel_replace(&member->tensor, heir);
            member->format = format;
            member->is_parameter = !format;
        }
    }
}

/* Any other holder of the old tensor, such as an optimizer, keeps it as it is. If there is none,
 * the handle stays, so that a pointer which was only borrowed does not dangle. */
void keel_replace_weight(keel_module *root, keel_module *layer, keel_tensor *values,
                         const keel_block_format *format) {
    keel_tensor *old = keel_own_tensor(layer, 0),
                *heir = keel_tensor_over(old->context, &old->view);
    values = keel_to_device(values, keel_tensor_device(old));
    if (!heir || !values)
        return;
    hand_over(root, keel_hold(old), heir, format);
    if (old->references == 1) {
        hand_over(root, heir, old, format);
        heir = keel_set_requires_grad(old, false);
    }
    keel_take_values(heir, values);
    keel_release(old);
}

typedef struct walk {
    const char *call;
    keel_module *root;
    void (*change)(struct walk *self, keel_module *layer);
    const keel_block_format *format;
    keel_dtype dtype;
    int64_t matched, quantized;
} walk;

static void visit_layer(keel_module *root, const char *path, keel_module *layer, void *user) {
    walk *self = user;
    if (!keel_has_weight_matrix(layer))
        return;
    self->matched++;
    const char *outer = keel_enter_module(layer);
    keel_scope scope = keel_scope_begin(root->object.context);
    self->change(self, layer);
    keel_scope_end(scope);
    keel_leave_module(layer, outer);
}

static void change_layers(walk *self, const char *pattern) {
    keel_context *context = self->root->object.context;
    if (context->skips_init)
        keel_raise(context, KEEL_ERROR_STATE, "%s: cannot work under keel_set_skip_init",
                   self->call);
    if (pattern && keel_usable(context) && keel_pattern_matches(pattern, ""))
        visit_layer(self->root, "", self->root, self);
    if (pattern)
        keel_visit_modules(self->root, pattern, visit_layer, self);
    if (self->matched == 0)
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "%s: no linear layer or embedding matches \"%s\". A pattern must match a "
                   "module's whole path.",
                   self->call, pattern ? pattern : "");
}

static void quantize_layer(walk *self, keel_module *layer) {
    keel_tensor *weight = keel_own_tensor(layer, 0);
    if (keel_can_quantize(self->root, layer, self->format)) {
        keel_tensor *blocks = keel_quantize_as(
            self->call, keel_is_transposed(layer) ? keel_transpose(weight, 0, 1) : weight,
            self->format->id);
        keel_replace_weight(self->root, layer, keel_interleave_blocks(blocks, self->format),
                            self->format);
    } else {
        keel_set_requires_grad(weight, false);
    }
}

static void count_quantized(walk *self, keel_module *layer) {
    self->quantized += keel_layer_quantized(layer).format != NULL;
}

int64_t keel_quantize_module(keel_module *module, const char *pattern, keel_quantization format) {
    walk self = {.call = "quantize_module",
                 .root = module,
                 .change = quantize_layer,
                 .format = keel_block_format_of(format)};
    keel_context *context = keel_usable_module(module);
    if (!keel_check_not_tracing(context, self.call, "Call it before the step.") ||
        !keel_check_packs(context, self.call, format))
        return 0;
    change_layers(&self, pattern);
    self.change = count_quantized;
    change_layers(&self, pattern);
    return keel_usable(context) ? self.quantized : 0;
}

static void dequantize_layer(walk *self, keel_module *layer) {
    const keel_block_format *format = keel_layer_quantized(layer).format;
    if (!format)
        return;
    keel_tensor *values =
        keel_cast(keel_dequantize(keel_layer_blocks(layer), format->id), self->dtype);
    keel_replace_weight(
        self->root, layer,
        keel_is_transposed(layer) ? keel_contiguous(keel_transpose(values, 0, 1)) : values, NULL);
}

void keel_dequantize_module(keel_module *module, const char *pattern, keel_dtype dtype) {
    walk self = {
        .call = "dequantize_module", .root = module, .change = dequantize_layer, .dtype = dtype};
    keel_context *context = keel_usable_module(module);
    if (!keel_check_not_tracing(context, self.call, "Call it before the step."))
        return;
    if (!keel_is_float(dtype))
        keel_raise(context, KEEL_ERROR_DTYPE, "%s: needs a float dtype", self.call);
    change_layers(&self, pattern);
}

int64_t keel_layer_weights(keel_module *layer) {
    const keel_block_format *format = keel_layer_quantized(layer).format;
    return format                          ? (int64_t)format->id
           : keel_has_weight_matrix(layer) ? (int64_t)keel_own_tensor(layer, 0)->view.dtype
                                           : -1;
}

keel_tensor *keel_layer_blocks(keel_module *layer) {
    keel_quantized weight = keel_layer_quantized(layer);
    if (!weight.format || !keel_check_readable("layer_blocks", weight.blocks))
        return NULL;
    keel_scope scope = keel_scope_begin(layer->object.context);
    return keel_scope_escape(scope, keel_flatten(keel_plain_blocks(weight), 1, 2));
}

/* Ops on a quantized weight, in the layout that kernels read. */
#ifndef KEEL_OPS_QUANTIZED_H
#define KEEL_OPS_QUANTIZED_H

#include "tensor/blocks.h"
#include "tensor/tensor.h"

typedef struct keel_quantized {
    keel_tensor *blocks; /* u8 [rows, blocks, bytes of a block], interleaved */
    const keel_block_format *format;
} keel_quantized;

static inline int64_t keel_quantized_width(keel_quantized weight) {
    return keel_size(weight.blocks, 1) * weight.format->values;
}

/* keel_apply_linear and keel_apply_embedding. The bias may be NULL. */
keel_tensor *keel_quantized_linear(keel_tensor *x, keel_quantized weight, keel_tensor *bias);
keel_tensor *keel_quantized_embedding(keel_tensor *indices, keel_quantized weight);

/* A gradient [count, rows] times the weight, as f32 [count, width], with both rounded to
 * `precision`. It is not recorded. */
keel_tensor *keel_quantized_input_gradient(keel_tensor *gradient, keel_quantized weight,
                                           keel_dtype precision);

/* Raises an error unless keel can quantize to that format. */
bool keel_check_packs(keel_context *context, const char *subject, int64_t format);

/* keel_quantize, whose errors start with `subject`. */
keel_tensor *keel_quantize_as(const char *subject, keel_tensor *x, keel_quantization format);

/* From GGUF's layout, u8 [rows, ...], to the kernels', and back; both results are [rows, blocks,
 * bytes of a block] on the CPU. The first works in place if only the scope holds the tensor. */
keel_tensor *keel_interleave_blocks(keel_tensor *plain, const keel_block_format *format);
keel_tensor *keel_plain_blocks(keel_quantized weight);

#endif

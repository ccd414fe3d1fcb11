#include "ops/sums.h"

void keel_sum_channels(const char *op, keel_channel_terms terms, keel_tensor **sums) {
    sums[0] = sums[1] = NULL;
    if (!terms.a || !terms.b || !terms.b_centre)
        return;
    for (int i = 0; i < 2; i++)
        sums[i] = keel_tensor_new(terms.a->context, keel_device_of(terms.a),
                                  terms.b_centre->view.dtype, &terms.b_centre->view.shape);
    keel_tensor *inputs[] = {terms.a, terms.b, terms.a_centre, terms.b_centre, terms.units};
    keel_submit_tensors(op, terms.units ? KEEL_KERNEL_RESCALED_SUMS : KEEL_KERNEL_CHANNEL_SUMS,
                        (keel_attributes){0}, terms.units ? 5 : 4, inputs, 2, sums);
}

keel_tensor *keel_shrunk_unless(keel_tensor *fits, keel_tensor *units) {
    double shrinking = keel_shrinking_unit(keel_tensor_dtype(units));
    return keel_where(fits, units, keel_literal(keel_tensor_context(units), shrinking));
}

keel_tensor *keel_follow_square(keel_tensor *kept, keel_tensor *x, double rate) {
    static const keel_map_op op = {
        {"follow_square", NULL, KEEL_WIDEST}, KEEL_CODE_FOLLOW_SQUARE, KEEL_GIVES_FLOAT};
    return keel_map(&op, kept, x, keel_literal(keel_tensor_context(kept), rate));
}

keel_tensor *keel_root_of_kept(keel_tensor *kept) {
    return keel_maximum(keel_sqrt(keel_relu(kept)), keel_neg(kept));
}

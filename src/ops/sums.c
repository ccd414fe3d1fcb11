#include "ops/sums.h"

void keel_sum_channels(keel_channel_terms terms, keel_tensor **sums) {
    static const keel_op plain_op = {.name = "channel_sums", .kernel = KEEL_KERNEL_CHANNEL_SUMS};
    static const keel_op rescaled_op = {.name = "rescaled_sums",
                                        .kernel = KEEL_KERNEL_RESCALED_SUMS};
    sums[0] = sums[1] = NULL;
    if (!terms.a || !terms.b || !terms.b_centre)
        return;
    keel_tensor *inputs[] = {terms.a, terms.b, terms.a_centre, terms.b_centre, terms.units};
    keel_tensor_type type = {terms.b_centre->view.dtype, &terms.b_centre->view.shape},
                     types[] = {type, type};
    KEEL_APPLY(terms.a->context, terms.units ? &rescaled_op : &plain_op,
               .input_count = terms.units ? 5 : 4, .inputs = inputs, .output_count = 2,
               .types = types, .outputs = sums);
}

keel_tensor *keel_shrunk_unless(keel_tensor *fits, keel_tensor *units) {
    double shrinking = keel_shrinking_unit(keel_tensor_dtype(units));
    return keel_where(fits, units, keel_literal(keel_tensor_context(units), shrinking));
}

keel_tensor *keel_follow_square(keel_tensor *kept, keel_tensor *x, double rate) {
    static const keel_map_op op =
        KEEL_MAP_OP("follow_square", FOLLOW_SQUARE, KEEL_GIVES_FLOAT, KEEL_WIDEST, NULL);
    return keel_map(&op, kept, x, keel_literal(keel_tensor_context(kept), rate));
}

keel_tensor *keel_root_of_kept(keel_tensor *kept) {
    return keel_maximum(keel_sqrt(keel_relu(kept)), keel_neg(kept));
}

#include "generate/decoder.h"

#include "nn/module.h"

enum {
    PREFILL_TOKENS = 384 /* at once */
};

void keel_decoder_cache_clear(keel_context *context, keel_decoder_cache *cache) {
    keel_object_release(cache->step);
    for (int i = 0; i < KEEL_COUNT(cache->tensors); i++)
        keel_release(cache->tensors[i]);
    keel_free(&context->memory, cache->ids.items);
    *cache = (keel_decoder_cache){0};
}

/* The last id is always read again, for its logits. */
static void keep_common_prefix(const keel_decoder_interface *decoder, keel_module *model,
                               keel_decoder_cache *cache, int64_t count, const int64_t *ids) {
    keel_context *context = keel_module_context(model);
    uint64_t version = keel_module_version(model);
    int64_t common = 0;
    while (common < keel_smaller(cache->ids.count, count - 1) &&
           cache->ids.items[common] == ids[common])
        common++;
    if (version != cache->module_version || context->precision != cache->precision ||
        (!decoder->can_rewind && common < cache->ids.count)) {
        keel_decoder_cache_clear(context, cache);
        common = 0;
    }
    cache->ids.count = common;
    cache->module_version = version;
    cache->precision = context->precision;
}

static keel_tensor *read_rest(const keel_decoder_interface *decoder, keel_module *model,
                              keel_decoder_cache *cache, int64_t count, const int64_t *ids) {
    keel_context *context = keel_module_context(model);
    keel_ids *known = &cache->ids;
    keel_tensor *logits = NULL;
    while (known->count < count && keel_usable(context) &&
           KEEL_RESERVE(&context->memory, known, count)) {
        bool is_last = known->count == count - 1;
        int64_t taken = is_last ? 1 : keel_smaller(count - 1 - known->count, PREFILL_TOKENS);
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *tokens =
            keel_from_data(context, ids + known->count, KEEL_I64, KEEL_SHAPE(1, taken));
        logits = decoder->decode(model, cache, tokens, is_last);
        logits = keel_scope_escape(scope, is_last ? keel_flatten(logits, 0, -1) : NULL);
        memcpy(known->items + known->count, ids + known->count, (size_t)taken * sizeof *ids);
        known->count += taken;
    }
    return logits;
}

keel_tensor *keel_decode_next(const keel_decoder_interface *decoder, keel_module *model,
                              keel_decoder_cache *cache, int64_t count, const int64_t *ids) {
    keel_context *context = keel_module_context(model);
    keel_scope scope = keel_scope_begin(context);
    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_module *suspended = keel_any_training(model) ? model : NULL;
    keel_suspend_training(suspended, true);
    keep_common_prefix(decoder, model, cache, count, ids);
    if (decoder->reserve)
        decoder->reserve(model, cache, count);
    keel_tensor *logits = read_rest(decoder, model, cache, count, ids);
    if (!keel_usable(context))
        keel_decoder_cache_clear(context, cache);
    keel_suspend_training(suspended, false);
    keel_set_grad_enabled(context, was_enabled);
    return keel_scope_escape(scope, logits);
}

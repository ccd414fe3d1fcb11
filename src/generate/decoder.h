/* All that generating needs of a model: to read more tokens, given what it kept of earlier ones. */
#ifndef KEEL_GENERATE_DECODER_H
#define KEEL_GENERATE_DECODER_H

#include "text/tokenizer.h"

#include <keel/keel.h>

/* A zeroed one is empty. */
typedef struct keel_decoder_cache {
    keel_ids ids; /* that the model has read */
    /* The decoder's own, which it holds; each may be NULL. */
    keel_tensor *tensors[2];
    keel_step *step;
    bool is_long; /* a transformer's keys were turned by the long table of frequencies */
    /* With any others, it is out of date. */
    uint64_t module_version;
    keel_dtype precision;
} keel_decoder_cache;

typedef struct keel_decoder_interface {
    bool can_rewind;        /* its cache also serves for any start of the ids */
    bool needs_start_token; /* before every prompt, and not only in place of an empty one */
    /* Makes the cache ready for `count` ids in all, which may empty it; or NULL. */
    void (*reserve)(keel_module *model, keel_decoder_cache *cache, int64_t count);
    /* Reads tokens [1, time] that follow the cache's ids. If `wants_logits`, there is one, and the
     * result is the f32 logits of the next. It is called in evaluate mode, with gradients off. */
    keel_tensor *(*decode)(keel_module *model, keel_decoder_cache *cache, keel_tensor *tokens,
                           bool wants_logits);
} keel_decoder_interface;

extern const keel_decoder_interface keel_transformer_decoder, keel_lstm_decoder;

/* f32 [vocabulary], for the token after 1 or more ids. Only those that the cache lacks are read. */
keel_tensor *keel_decode_next(const keel_decoder_interface *decoder, keel_module *model,
                              keel_decoder_cache *cache, int64_t count, const int64_t *ids);

void keel_decoder_cache_clear(keel_context *context, keel_decoder_cache *cache);

#endif

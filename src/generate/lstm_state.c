/* An LSTM as a decoder, which keeps its last hidden state and cell. */
#include "generate/decoder.h"

static keel_tensor *decode(keel_module *model, keel_decoder_cache *cache, keel_tensor *tokens,
                           bool wants_logits) {
    keel_tensor *hidden = cache->tensors[0], *cell = cache->tensors[1];
    keel_tensor *logits = keel_cast(keel_lstm_logits(model, tokens, &hidden, &cell), KEEL_F32);
    if (logits) {
        keel_replace(&cache->tensors[0], hidden);
        keel_replace(&cache->tensors[1], cell);
    }
    return logits;
}

const keel_decoder_interface keel_lstm_decoder = {.needs_start_token = true, .decode = decode};

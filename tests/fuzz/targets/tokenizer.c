/* A text to encode and decode, and then the files of a tokenizer. */
#include "base/escape.h"
#include "fuzz.h"

static const char *const files[] = {
    "tokenizer.json",    "tokenizer_config.json",   "vocab.json", "merges.txt",
    "added_tokens.json", "special_tokens_map.json", NULL};

static void decode(keel_decoder *decoder, int64_t count, const int64_t *ids) {
    for (int64_t i = 0; i < count; i++) {
        const char *piece = keel_decode(decoder, 1, ids + i, i + 1 == count, NULL);
        FUZZ_REQUIRE(!piece || keel_is_utf8(piece));
    }
}

bool fuzz_tokenizer(keel_context *context, const fuzz_input *input) {
    fuzz_write_parts(input->parts + 1, files);
    keel_tokenizer *tokenizer = keel_load_tokenizer(context, ".");
    if (!tokenizer)
        return false;
    keel_decoder *decoder = keel_decoder_new(tokenizer);
    /* The text's bytes as ids give sequences that no encoding would. */
    keel_span text = input->parts[0];
    int64_t ids[32], count = 0, size = keel_tokenizer_size(tokenizer);
    for (; count < KEEL_COUNT(ids) && (size_t)count < text.length; count++)
        ids[count] = (unsigned char)text.text[count] % size;
    decode(decoder, count, ids);
    keel_constraint_mask(keel_constraint_regex(tokenizer, "[a-z ]*"));

    keel_encode_options options;
    keel_encode_options_init(&options, sizeof options);
    options.frame = input->variant % 2 == 0;
    options.special = input->variant / 2 % 2 == 0;
    keel_tensor *tokens = keel_encode(tokenizer, text.text, text.length, &options);
    const int64_t *encoded = keel_data(tokens);
    for (int64_t i = 0; encoded && i < keel_numel(tokens); i++)
        FUZZ_REQUIRE(encoded[i] >= 0 && encoded[i] < size);
    if (encoded)
        decode(decoder, keel_numel(tokens), encoded);
    return true;
}

/* A JSON Schema, and then bytes that choose among the tokens that its masks allow. The text must
 * never reach a dead end, and once it matches it must be JSON with no key twice. */
#include "fuzz.h"
#include "text/tokenizer.h"

enum {
    MOST_STEPS = 64,
    LONGEST_TOKEN = 16
};

static keel_tokenizer *make_tokenizer(keel_context *context) {
    static const char *const runs[] = {"\":",  "\", \"",     "{\"",     "\"}",     "ab",
                                       " the", "12",         "\\u00e9", "\\ud83d", "\xC3\xA9",
                                       "\n  ", "\":0,\"\":", "[[",      "}]"};
    keel_tokenizer *tokenizer = keel_tokenizer_new(context);
    for (int byte = 0; byte < KEEL_BYTE_VALUES; byte++)
        FUZZ_REQUIRE(keel_set_token(tokenizer, byte, (keel_span){&(char){(char)byte}, 1}, true));
    for (int i = 0; i < KEEL_COUNT(runs); i++)
        FUZZ_REQUIRE(keel_set_token(tokenizer, KEEL_BYTE_VALUES + i, keel_span_of(runs[i]), true));
    return tokenizer;
}

/* Jansson takes no zero in a key. */
static void check_json(const char *text, size_t size) {
    json_error_t problem;
    json_t *value = json_loadb(text, size,
                               JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL |
                                   JSON_ALLOW_NUL,
                               &problem);
    FUZZ_REQUIRE(value || json_error_code(&problem) == json_error_null_byte_in_key);
    json_decref(value);
}

bool fuzz_schema(keel_context *context, const fuzz_input *input) {
    keel_tokenizer *tokenizer = make_tokenizer(context);
    keel_constraint *constraint = keel_constraint_schema(tokenizer, input->parts[0].text);
    keel_span steps = input->parts[1];
    char text[MOST_STEPS * LONGEST_TOKEN];
    size_t size = 0;
    for (size_t i = 0; i < steps.length && i < MOST_STEPS; i++) {
        const uint64_t *mask = keel_constraint_mask(constraint);
        if (!mask)
            break;
        int64_t count = keel_tokenizer_size(tokenizer), tried = 0,
                id = (unsigned char)steps.text[i];
        for (; tried < count && !(mask[id / 64] >> id % 64 & 1); tried++)
            id = (id + count - 1) % count;
        FUZZ_REQUIRE(tried < count || keel_constraint_matched(constraint));
        FUZZ_REQUIRE(keel_constraint_advance(constraint, id) == (tried < count) ||
                     !keel_ok(context));
        if (tried == count || !keel_ok(context))
            break;
        keel_span bytes = keel_token_span(tokenizer, id);
        memcpy(text + size, bytes.text, bytes.length);
        size += bytes.length;
        if (keel_constraint_matched(constraint))
            check_json(text, size);
    }
    return constraint != NULL;
}

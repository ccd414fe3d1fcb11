/* What no command shows of a tokenizer: plain ranges, offsets, token bytes and GGUF's metadata. */
#include "base/escape.h"
#include "text/tokenizer_gguf.h"

#include <keel/constraint.h>

/* Last, since it declares a variable with the name of the others' parameters. */
#include "support/shortage.h"

enum {
    UNKNOWN,
    START,
    END,
    FIRST_BYTE,
    SPACE = FIRST_BYTE + 256,
    A,
    B,
    SPACE_A,
    SPACE_AB,
    OPEN,
    CLOSE,
    S,
    OPEN_S,
    USER,
    THINK
};

static keel_tokenizer *read_text(const char *text) {
    json_t *file = keel_json_parse(&context->error, "test", text, strlen(text));
    keel_tokenizer *tokenizer = keel_read_tokenizer(context, "test", file);
    json_decref(file);
    return tokenizer;
}

/* Like Llama 2's, and with merges that can spell <s>. */
static keel_tokenizer *marked_tokenizer(const char *first_step) {
    char bytes[256 * 16] = "", text[sizeof bytes + 2048];
    for (int byte = 0, length = 0; byte < 256; byte++)
        length += snprintf(bytes + length, 16, "\"<0x%02X>\":%d,", byte, FIRST_BYTE + byte);
    snprintf(
        text, sizeof text,
        "{'added_tokens': [{'content': '<unk>', 'special': true}, {'content': '<s>', 'special': "
        "true}, "
        "{'content': '</s>', 'special': true}, {'content': '<|user|>'}, {'content': '<think>'}], "
        "'normalizer': {'type': 'Sequence', 'normalizers': [%s {'type': 'Prepend', 'prepend': "
        "'▁'}, "
        "{'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}]}, "
        "'decoder': {'type': 'Sequence', 'decoders': [{'type': 'Replace', 'pattern': {'String': "
        "'▁'}, "
        "'content': ' '}, {'type': 'ByteFallback'}, {'type': 'Fuse'}, "
        "{'type': 'Strip', 'content': ' ', 'start': 1}]}, "
        "'model': {'unk_token': '<unk>', 'byte_fallback': true, 'vocab': {'<unk>': 0, '<s>': 1, "
        "'</s>': 2, %s"
        "'▁': 259, 'a': 260, 'b': 261, '▁a': 262, '▁ab': 263, '<': 264, '>': 265, 's': 266, '<s': "
        "267}, "
        "'merges': ['▁ a', '▁a b', '< s', '<s >']}}",
        first_step, bytes);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return read_text(text);
}

typedef struct encoding {
    int64_t count, ids[256], offsets[256];
} encoding;

static encoding encode(keel_tokenizer *tokenizer, const char *text, keel_byte_range plain) {
    keel_ids ids = {0}, offsets = {0};
    encoding result = {0};
    if (tokenizer &&
        keel_encode_with_plain(tokenizer, keel_span_of(text), 1, &plain,
                               &(keel_encode_options){.special = true}, &ids, &offsets))
        for (; result.count < ids.count && result.count < COUNT(result.ids); result.count++) {
            result.ids[result.count] = ids.items[result.count];
            result.offsets[result.count] = offsets.items[result.count];
        }
    keel_free(&context->memory, ids.items);
    keel_free(&context->memory, offsets.items);
    return result;
}

static keel_tensor *ids_of(encoding encoded) {
    return keel_from_data(context, encoded.ids, KEEL_I64, 1, &encoded.count);
}

static void no_control_token_takes_a_byte_of_plain_text(void **state) {
    keel_tokenizer *tokenizer = marked_tokenizer("");
    assert_values(ids_of(encode(tokenizer, "<s>ab<s>", (keel_byte_range){.start = 3, .end = 5})),
                  START, SPACE_AB, START);
    assert_values(ids_of(encode(tokenizer, "<s>ab<s>", (keel_byte_range){.start = 4, .end = 6})),
                  START, SPACE_AB, OPEN_S, CLOSE);
    assert_values(
        ids_of(encode(tokenizer, "<|user|><think>", (keel_byte_range){.start = 8, .end = 15})),
        USER, THINK);
    assert_int_equal(encode(tokenizer, "<|user|>", (keel_byte_range){.start = 7, .end = 8}).count,
                     9);
    assert_int_equal(
        encode(tokenizer, "<think>", (keel_byte_range){.end = 1, .hides_added = true}).count, 8);
    assert_values(ids_of(encode(tokenizer, "<s>", (keel_byte_range){.start = 1, .end = 1})), START);
}

static void offsets_are_of_the_text_before_normalizing(void **state) {
    encoding found = encode(marked_tokenizer("{'type': 'NFKC'}, {'type': 'Lowercase'},"),
                            "ＡB e\xCC\x81<s>b", (keel_byte_range){0});
    assert_values(ids_of(found), SPACE_AB, SPACE, FIRST_BYTE + 0xC3, FIRST_BYTE + 0xA9, START,
                  SPACE, B);
    assert_values(keel_from_data(context, found.offsets, KEEL_I64, 1, &found.count), 0, 4, 5, 5, 8,
                  11, 11);
}

static void random_text(uint64_t *seed, char text[128], int kinds) {
    static const char *const parts[] = {"a",      "b", " ", "  ", "ab",  "é",       "😀",       "\n",
                                        "<0x41>", "<", "s", ">",  "<s>", "<think>", "<|user|>"};
    *text = '\0';
    for (int64_t count = draw(seed, 12), length = 0; count > 0; count--)
        length += snprintf(text + length, 10, "%s", parts[draw(seed, kinds)]);
}

static void a_text_streams_back_whatever_part_of_it_is_plain(void **state) {
    keel_tokenizer *tokenizer = marked_tokenizer("");
    keel_decoder *decoder = keel_decoder_new(tokenizer);
    uint64_t seed = 1;
    for (int trial = 0; trial < 300; trial++) {
        char text[128], streamed[256] = "";
        random_text(&seed, text, 9);
        size_t end = (size_t)draw(&seed, (int64_t)strlen(text) + 1);
        encoding found = encode(tokenizer, text, (keel_byte_range){.start = end / 2, .end = end});
        assert_same(ids_of(found), keel_encode(tokenizer, text, strlen(text), NULL), 0);
        for (int64_t i = 0, length = 0; i < found.count; i++) {
            const char *piece = keel_decode(decoder, 1, found.ids + i, i + 1 == found.count, NULL);
            assert_true(keel_is_utf8(piece));
            assert_true(found.offsets[i] >= length && found.offsets[i] < length + 4);
            length += snprintf(streamed + length, 16, "%s", piece);
        }
        assert_string_equal(streamed, text);
    }
}

static void constraints_see_spaces_and_bytes(void **state) {
    keel_tokenizer *tokenizer = marked_tokenizer("");
    assert_string_equal(keel_token_bytes(tokenizer, SPACE_AB, NULL), " ab");
    assert_string_equal(keel_token_bytes(tokenizer, FIRST_BYTE + 0xE9, NULL), "\xE9");
    assert_int_equal(keel_find_token(tokenizer, " "), SPACE);
    assert_int_equal(keel_find_token(tokenizer, "\n"), FIRST_BYTE + '\n');
    keel_constraint *constraint = keel_constraint_regex(tokenizer, " a|é|<s>|<0x41>");
    const uint64_t *mask = keel_constraint_mask(constraint);
    for (int id = 0; id <= THINK; id++)
        assert_int_equal(mask[id / 64] >> id % 64 & 1, id == SPACE || id == SPACE_A || id == OPEN ||
                                                           id == OPEN_S || id == FIRST_BYTE + ' ' ||
                                                           id == FIRST_BYTE + '<' ||
                                                           id == FIRST_BYTE + 0xC3);
}

static keel_tokenizer *through_gguf(keel_tokenizer *tokenizer) {
    json_t *metadata = keel_tokenizer_to_gguf(tokenizer, "test", THINK + 9),
           *file = metadata ? keel_tokenizer_from_gguf(context, "test", metadata) : NULL;
    keel_tokenizer *copy = keel_read_tokenizer(context, "test", file);
    json_decref(metadata);
    json_decref(file);
    return copy;
}

static void ggufs_metadata_gives_the_same_tokenizer_back(void **state) {
    keel_tokenizer *tokenizer = marked_tokenizer(""), *copy = through_gguf(tokenizer);
    assert_int_equal(keel_tokenizer_size(copy), THINK + 1);
    uint64_t seed = 2;
    for (int trial = 0; trial < 300; trial++) {
        char text[128];
        random_text(&seed, text, 15);
        assert_same(keel_encode(copy, text, strlen(text), NULL),
                    keel_encode(tokenizer, text, strlen(text), NULL), 0);
    }
    assert_fails(through_gguf(marked_tokenizer("{'type': 'Lowercase'},")), KEEL_ERROR_FORMAT,
                 "GGUF cannot express the tokenizer's normalizer \"Lowercase\"");
}

static void faulty_metadata_is_named(void **state) {
    static const struct {
        const char *key, *value, *message;
    } faults[] = {
        {.key = "model", .value = "\"bert\"", .message = "tokenizer.ggml.model \"bert\""},
        {.key = "model", .value = "\"gpt2\"", .message = "lacks \"tokenizer.ggml.merges\""},
        {.key = "tokens", .value = "[]", .message = "has no tokenizer"},
        {.key = "tokens", .value = "[\"a\", 1]", .message = "must hold 2 strings"},
        {.key = "tokens", .value = "[\"a\", \"a\"]", .message = "token 1, \"a\", is there twice"},
        {.key = "scores", .value = "[0]", .message = "scores\" must hold 2 numbers"},
        {.key = "token_type", .value = "[1, 7]", .message = "must hold 2 integers"},
        {.key = "bos_token_id", .value = "2", .message = "must be the id of a token"}};
    for (int i = 0; i < COUNT(faults); i++) {
        json_t *metadata =
            json_pack("{ss ss s[ss] s[ii]}", "tokenizer.ggml.model", "llama", "tokenizer.ggml.pre",
                      "gpt-2", "tokenizer.ggml.tokens", "a", "b", "tokenizer.ggml.scores", 0, 0);
        char key[64];
        snprintf(key, sizeof key, "tokenizer.ggml.%s", faults[i].key);
        json_object_set_new(metadata, key, json_loads(faults[i].value, JSON_DECODE_ANY, NULL));
        assert_fails(keel_tokenizer_from_gguf(context, "test", metadata), KEEL_ERROR_FORMAT,
                     faults[i].message);
        json_decref(metadata);
    }
}

static void steps_that_blow_a_text_up_are_stopped(void **state) {
#define TENFOLD "{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': 'aaaaaaaaaa'},"
    assert_fails(keel_encode(marked_tokenizer(TENFOLD TENFOLD TENFOLD TENFOLD), "a", 1, NULL),
                 KEEL_ERROR_FORMAT, "over 64 times as long");
}

static void what_a_small_file_could_multiply_is_limited(void **state) {
    char letters[1026] = "", zeros[1201] = "", text[2048];
    memset(letters, 'a', sizeof letters - 1);
    snprintf(text, sizeof text,
             "{\"model\": {\"vocab\": {\"a\": 0}}, \"added_tokens\": [{\"content\": \"%s\"}]}",
             letters);
    assert_fails(read_text(text), KEEL_ERROR_FORMAT,
                 "added token 1 is longer than the limit of 1024");
    for (size_t i = 0; i < sizeof zeros - 1; i++)
        zeros[i] = "0,"[i % 2];
    snprintf(text, sizeof text,
             "{\"model\": {\"vocab\": {\"a\": 0}}, \"post_processor\": {\"type\": "
             "\"TemplateProcessing\", "
             "\"single\": [{\"SpecialToken\": {\"id\": \"a\"}}, {\"SpecialToken\": {\"id\": "
             "\"a\"}}, {}], "
             "\"special_tokens\": {\"a\": {\"ids\": [%s0]}}}}",
             zeros);
    assert_fails(read_text(text), KEEL_ERROR_FORMAT, "more than 1024 ids on one side");
}

static void a_turns_frame_is_a_control_token_whatever_its_type(void **state) {
    json_t *metadata = json_pack("{ss ss s[] s[ssss] s[iiii]}", "tokenizer.ggml.model", "gpt2",
                                 "tokenizer.ggml.pre", "gpt-2", "tokenizer.ggml.merges",
                                 "tokenizer.ggml.tokens", "<|im_end|>", "<end_of_turn>", "</s>",
                                 "a", "tokenizer.ggml.token_type", 1, 4, 1, 1);
    json_t *file = keel_tokenizer_from_gguf(context, "test", metadata);
    keel_tokenizer *tokenizer = keel_read_tokenizer(context, "test", file);
    assert_values(keel_encode(tokenizer, "a<|im_end|>", 11, NULL), 3, 0);
    assert_true(tokenizer->tokens.items[1].is_control);
    assert_false(tokenizer->tokens.items[2].is_control);
    json_decref(file);
    json_decref(metadata);
}

static uint64_t digest;

static void convert_and_encode(void) {
    keel_tokenizer *composing = marked_tokenizer("{'type': 'NFC'},"), *plain = marked_tokenizer(""),
                   *copy = through_gguf(plain);
    encoding found[] = {encode(composing, "ab e\xCC\x81<s>", (keel_byte_range){.end = 2}),
                        encode(copy, "ab<think>", (keel_byte_range){0})};
    digest = digest_bytes(0, found, sizeof found);
    keel_tokenizer_free(composing);
    keel_tokenizer_free(plain);
    keel_tokenizer_free(copy);
}

static uint64_t last_digest(void) {
    return digest;
}

static void a_tokenizer_converts_and_encodes_after_a_failure(void **state) {
    refuse_each_request((shortage){.name = "marked tokenizer",
                                   .attempt = convert_and_encode,
                                   .result = last_digest,
                                   .may_succeed = true});
}

RUN_TESTS(TEST(no_control_token_takes_a_byte_of_plain_text),
          TEST(offsets_are_of_the_text_before_normalizing),
          TEST(a_text_streams_back_whatever_part_of_it_is_plain),
          TEST(constraints_see_spaces_and_bytes),
          TEST(ggufs_metadata_gives_the_same_tokenizer_back), TEST(faulty_metadata_is_named),
          TEST(steps_that_blow_a_text_up_are_stopped),
          TEST(what_a_small_file_could_multiply_is_limited),
          TEST(a_turns_frame_is_a_control_token_whatever_its_type),
          cmocka_unit_test(a_tokenizer_converts_and_encodes_after_a_failure))

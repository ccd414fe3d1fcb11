/* A chat template, and then the JSON of the messages, the tools and the variables. */
#include "base/escape.h"
#include "fuzz.h"
#include "text/chat_template.h"

bool fuzz_template(keel_context *context, const fuzz_input *input) {
    const keel_span *parts = input->parts;
    json_t *file = json_loads(
        "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, \"model\": "
        "{\"vocab\": {\"a\": 0, \"\\u0120\": 1, \"\\u010a\": 2}}, \"added_tokens\": ["
        "{\"id\": 3, \"content\": \"<|a|>\", \"special\": true, \"rstrip\": true}, "
        "{\"id\": 4, \"content\": \"</s>\", \"special\": true, \"lstrip\": true}, "
        "{\"id\": 5, \"content\": \"<think>\"}]}",
        0, NULL);
    json_t *settings =
        json_pack("{so ss}", "chat_template", json_stringn_nocheck(parts[0].text, parts[0].length),
                  "eos_token", "</s>");
    keel_chat_template *made = keel_chat_template_new(
        keel_read_tokenizer(context, "the tokenizer", file), "the input", settings);
    json_decref(file);
    json_decref(settings);
    keel_conversation_options options;
    keel_conversation_options_init(&options, sizeof options);
    options.generation_prompt = input->variant % 2;
    options.tools = parts[2].length > 0 ? parts[2].text : NULL;
    options.variables = parts[3].length > 0 ? parts[3].text : NULL;
    options.date = "2025-01-31";
    const keel_conversation *result = keel_apply_chat_template(made, parts[1].text, &options);
    if (!result)
        return false;
    FUZZ_REQUIRE(keel_is_utf8(result->text) && result->counted_count <= result->count);
    FUZZ_REQUIRE(result->offsets[result->count] == (int64_t)result->size);
    for (int64_t i = 0; i < result->count; i++)
        FUZZ_REQUIRE(result->offsets[i] <= result->offsets[i + 1]);
    return true;
}

/* Conversations to train on, and conversations to hold out. The variant is the context, less 1. */
#include "fuzz.h"

static const char *const files[] = {"config.json", "tokenizer.json", "chat_template.jinja", NULL};

static const char config[] =
    "{\"model_type\": \"llama\", \"vocab_size\": 5, \"max_position_embeddings\": 256, "
    "\"num_hidden_layers\": 1, \"hidden_size\": 2, \"num_attention_heads\": 1, "
    "\"intermediate_size\": 2, \"eos_token_id\": 4, \"bos_token_id\": 4}";
static const char tokenizer[] =
    "{\"added_tokens\": [{\"id\": 4, \"content\": \"<end>\", \"special\": true}], "
    "\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, "
    "\"model\": {\"vocab\": {\"a\": 0, \"b\": 1, \"e\": 2, \":\": 3}, \"merges\": []}}";
static const char chat_template[] =
    "{{ tools | tojson if tools }}{% for m in messages %}{{ m.role }}:{{ m.content }}"
    "{{ m.tool_calls | tojson if m.tool_calls }}<end>{% endfor %}"
    "{{ 'assistant:' if add_generation_prompt }}";

static keel_language_model *make_model(keel_context *context) {
    fuzz_write_parts(
        (keel_span[]){keel_span_of(config), keel_span_of(tokenizer), keel_span_of(chat_template)},
        files);
    const keel_language_info *info =
        keel_language_model_describe(keel_language_model_new(context, config, NULL, NULL));
    return info && fuzz_save_weights(info->module, 0, "model.safetensors")
               ? keel_open_language_model(context, ".", NULL)
               : NULL;
}

bool fuzz_conversations(keel_context *context, const fuzz_input *input) {
    keel_dataset_options options = fuzz_dataset_options();
    options.kind = KEEL_DATA_CONVERSATIONS;
    options.valid = input->parts[1].length > 0 ? fuzz_write("valid.json", input->parts[1]) : NULL;
    keel_dataset *data =
        keel_open_dataset(context, fuzz_write("train.json", input->parts[0]), &options);
    if (!data || !keel_dataset_apply_template(data, make_model(context), input->variant % 256 + 1))
        return false;
    fuzz_take_batches(keel_dataset_loader(data, KEEL_SPLIT_TRAIN, NULL));
    fuzz_take_batches(keel_dataset_loader(data, KEEL_SPLIT_VALID, NULL));
    return keel_ok(context);
}

/* ChatML, in which each turn is <|im_start|>ROLE\nTEXT<|im_end|>\n. */
#include "generate/language_model.h"

#define START "<|im_start|>"
#define END "<|im_end|>"

/* A template is a Jinja program. Its default system message is the turn that it spells out in full.
 */
static void find_system_message(keel_language_model *model, const char *text) {
    keel_memory *memory = &model->object.context->memory;
    for (const char *at = text, *end = text; (at = strstr(at, START "system"));) {
        at += strlen(START "system");
        at += *at == '\n' ? 1 : strncmp(at, "\\n", 2) == 0 ? 2 : 0;
        if (end < at && !(end = strstr(at, END)))
            return;
        const char *code = at + strcspn(at, "{}+");
        if (code < end) {
            at = code;
            continue;
        }
        for (; at < end; at++) {
            bool escaped = *at == '\\';
            at += escaped;
            keel_text_add(memory, &model->system_message, escaped && *at == 'n' ? "\n" : at, 1);
        }
        return;
    }
}

void keel_read_chat_template(keel_language_model *model, const char *text) {
    keel_language_info *info = &model->info;
    int64_t end = keel_find_token(info->tokenizer, END);
    info->chats = strstr(text, START) && end >= 0 && end < info->vocabulary &&
                  keel_find_token(info->tokenizer, START) >= 0;
    if (!info->chats)
        return;
    find_system_message(model, text);
    if (!keel_is_end_token(info, end))
        keel_add_end_token(model, end);
}

bool keel_holds_turn(const keel_language_model *model, const keel_ids *ids) {
    int64_t start = model->info.chats ? keel_find_token(model->info.tokenizer, START) : -1;
    for (int64_t i = 0; i < ids->count; i++)
        if (ids->items[i] == start)
            return true;
    return false;
}

/* With no message, the turn is left open. */
static void add_turn(keel_tokenizer *tokenizer, keel_ids *ids, const char *role,
                     const char *message) {
    keel_context *context = tokenizer->object.context;
    const keel_encode_options plain = {.special = false};
    keel_text text = {0};
    if (keel_text_append(&context->memory, &text, "%s\n%s", role, message ? message : "") &&
        keel_check_utf8(context, "encode_chat: a message", keel_span_of(text.items)) &&
        KEEL_PUSH(&context->memory, ids, keel_find_token(tokenizer, START)) &&
        keel_encode_into(tokenizer, keel_span_of(text.items), &plain, ids) && message &&
        KEEL_PUSH(&context->memory, ids, keel_find_token(tokenizer, END)))
        keel_encode_into(tokenizer, keel_span_of("\n"), &plain, ids);
    keel_free(&context->memory, text.items);
}

keel_tensor *keel_encode_chat(keel_language_model *model, int64_t count, const char *const *roles,
                              const char *const *messages) {
    keel_context *context = keel_usable_language_model(model);
    if (!context || !model->info.chats)
        return KEEL_FAIL(
            context, KEEL_ERROR_ARGUMENT,
            "this model has no chat template of the kind ChatML, which is the one that keel knows");
    for (int64_t i = 0; i == 0 || i < count; i++)
        if (count < 1 || !roles || !messages || !roles[i] || !messages[i])
            return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                             "encode_chat: takes 1 or more roles and messages, none NULL");
    keel_ids ids = {0};
    if (model->system_message.count > 0 && strcmp(roles[0], "system") != 0)
        add_turn(model->info.tokenizer, &ids, "system", model->system_message.items);
    for (int64_t i = 0; i < count; i++)
        add_turn(model->info.tokenizer, &ids, roles[i], messages[i]);
    add_turn(model->info.tokenizer, &ids, "assistant", NULL);
    keel_tensor *result = keel_from_data(context, ids.items, KEEL_I64, 1, &ids.count);
    keel_free(&context->memory, ids.items);
    return result;
}

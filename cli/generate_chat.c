#include "generate_chat.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TOKENS_FOR_ANSWER = 512 /* that are kept free, or a quarter of the context if that is less */
};

static void add_message(keel_context *context, json_t *messages, const char *role, const char *text,
                        size_t size) {
    json_error_t problem;
    json_t *message = json_pack_ex(&problem, 0, "{ss ss%}", "role", role, "content", text, size);
    if (!message && json_error_code(&problem) == json_error_invalid_utf8)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT, "the %s message is not UTF-8", role);
    else if (json_array_append_new(messages, message) != 0)
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for JSON");
}

static json_t *begin_messages(keel_context *context, const keel_text_request *request) {
    json_t *messages = json_array();
    if (request->system)
        add_message(context, messages, "system", request->system, strlen(request->system));
    return messages;
}

static const keel_conversation *encode(keel_context *context, keel_language_model *model,
                                       const json_t *messages,
                                       const keel_conversation_options *options) {
    char *text = json_dumps(messages, 0);
    if (!text)
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for JSON");
    const keel_conversation *conversation = keel_encode_conversation(model, text, options);
    free(text);
    return conversation;
}

keel_tensor *keel_encode_chat_request(keel_context *context, keel_language_model *model,
                                      const keel_text_request *request) {
    const keel_conversation_request *files = &request->conversation;
    keel_conversation_options options = keel_prompt_options(context, files);
    if (files->messages) {
        const char *text = keel_read_text_file(context, files->messages, files->encoding);
        return keel_conversation_tokens(context, keel_encode_conversation(model, text, &options));
    }
    json_t *messages = begin_messages(context, request);
    add_message(context, messages, "user", request->prompt, strlen(request->prompt));
    const keel_conversation *conversation = encode(context, model, messages, &options);
    json_decref(messages);
    return keel_conversation_tokens(context, conversation);
}

/* Drops the oldest questions and their answers until there is room for another answer. `first` is
 * the index of the first question. */
static const keel_conversation *encode_to_fit(keel_context *context, keel_language_model *model,
                                              json_t *messages, size_t first,
                                              const keel_conversation_options *options) {
    int64_t size = keel_language_model_describe(model)->context,
            most = size - (size / 4 < TOKENS_FOR_ANSWER ? size / 4 : TOKENS_FOR_ANSWER);
    const keel_conversation *conversation;
    size_t dropped = 0;
    for (; (conversation = encode(context, model, messages, options)) &&
           conversation->count > most && json_array_size(messages) > first + 1;
         dropped += 2) {
        json_array_remove(messages, first);
        json_array_remove(messages, first);
    }
    if (dropped > 0 && conversation && conversation->count <= size)
        keel_note(context,
                  "the context is nearly full, so the model forgets the oldest %zu messages",
                  dropped);
    return conversation;
}

/* A question that fails, such as one that is too long, leaves the conversation as it was. The model
 * keeps its keys and values, so it reads only what is new. */
static void take_turn(keel_context *context, keel_language_model *model, keel_text_request *request,
                      const keel_conversation_options *options, json_t *history, const char *line) {
    json_t *messages = json_copy(history);
    add_message(context, messages, "user", line, strlen(line));
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *prompt = keel_conversation_tokens(
        context, encode_to_fit(context, model, messages, request->system ? 1 : 0, options));
    const keel_generation *answer = keel_print_continuation(context, model, prompt, request);
    if (answer)
        add_message(context, messages, "assistant", answer->text, answer->size);
    keel_scope_end(scope);
    if (keel_ok(context) &&
        (json_array_clear(history) != 0 || json_array_extend(history, messages) != 0))
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for JSON");
    json_decref(messages);
    if (keel_error_code(context) == KEEL_ERROR_ARGUMENT) {
        fprintf(stderr, "%s\n", keel_error_message(context));
        keel_clear_error(context);
    }
}

void keel_hold_conversation(keel_context *context, keel_language_model *model,
                            keel_text_request *request) {
    keel_conversation_options options = keel_prompt_options(context, &request->conversation);
    /* What would fail at every turn fails before anything is typed. */
    if (!keel_encode_chat_request(context, model, request))
        return;
    json_t *history = begin_messages(context, request);
    char *line = NULL;
    size_t capacity = 0;
    fputs("Type a message, and press Enter. Ctrl-D ends the conversation.\n", stderr);
    while (keel_ok(context) && !ferror(stdout)) {
        fputs("> ", stderr);
        if (getline(&line, &capacity, stdin) < 0)
            break;
        line[strcspn(line, "\r\n")] = '\0';
        if (*line)
            take_turn(context, model, request, &options, history, line);
    }
    fputc('\n', stderr);
    free(line);
    json_decref(history);
}

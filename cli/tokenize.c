/* keel tokenize: a text's ids. */
#include "app/flags.h"
#include "commands.h"
#include "data/hub/locate.h"
#include "data/text/tokens.h"

#include <inttypes.h>
#include <stdio.h>

#define COMMAND "keel tokenize"

typedef struct request {
    const char *model, *text;
    keel_decoding decoding;
    bool json;
} request;

static const keel_flag flags[] = {
    {"--text", "TEXT", KEEL_FLAG_FREE_TEXT, offsetof(request, text), "default: standard input"},
    KEEL_ENCODING_FLAG(offsetof(request, decoding.encoding)),
    {"--json", NULL, KEEL_FLAG_SWITCH, offsetof(request, json), "print one JSON array"},
    {0},
};

/* An lstm run keeps its words with its model. */
static keel_tokenizer *open_tokenizer(keel_context *context, const char *folder) {
    if (!keel_exists(KEEL_PATH(folder, "run.json")) ||
        keel_exists(KEEL_PATH(folder, "config.json")))
        return keel_load_tokenizer(context, folder);
    const keel_language_info *info =
        keel_language_model_describe(keel_open_language_model(context, folder, NULL));
    return info ? info->tokenizer : NULL;
}

keel_command keel_tokenize_syntax(void *fields) {
    return (keel_command){COMMAND,
                          "MODEL [flags]",
                          "Prints a text's ids. MODEL is a run, a model's folder, a "
                          "tokenizer.json or a name on the hub.",
                          COMMAND " openai-community/gpt2 --text \"Hello world\"",
                          {{flags, fields}}};
}

int keel_tokenize_command(int count, char **arguments) {
    request self = {0};
    keel_command command = keel_tokenize_syntax(&self);
    command.operand = &self.model;
    int status;
    if (!keel_parse_flags(&command, count, arguments, &status))
        return status;
    if (!self.model)
        return keel_usage_error(COMMAND, "a model is needed");
    keel_context *context = keel_context_new(NULL);
    keel_print_notes(context);
    keel_tokenizer *tokenizer =
        open_tokenizer(context, keel_locate_model(context, self.model, false).text);
    if (!tokenizer)
        return keel_end_command(context);
    keel_text input = {0};
    if (!self.text)
        keel_read_whole_text(keel_context_memory(context), "/dev/stdin", &self.decoding, &input);
    keel_tensor *tokens = keel_encode_and_remark(context, tokenizer, "the text",
                                                 self.text ? self.text : input.items, true);
    const int64_t *ids = keel_data(tokens);
    if (keel_ok(context)) {
        fputs(self.json ? "[" : "", stdout);
        for (int64_t i = 0; i < keel_numel(tokens); i++)
            printf("%s%" PRId64, i == 0 ? "" : self.json ? ", " : " ", ids[i]);
        puts(self.json ? "]" : "");
    }
    keel_free(keel_context_memory(context), input.items);
    return keel_end_command(context);
}

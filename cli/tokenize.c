/* keel tokenize: a text's ids. */
#include "commands.h"
#include "encoding_flag.h"

#include <keel/hub.h>
#include <keel/text_file.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COMMAND "keel tokenize"

typedef struct request {
    const char *model, *text, *encoding;
    bool json;
} request;

static const keel_flag flags[] = {
    {"--text", "TEXT", KEEL_FLAG_FREE_TEXT, offsetof(request, text), "default: standard input"},
    KEEL_ENCODING_FLAG(offsetof(request, encoding)),
    {"--json", NULL, KEEL_FLAG_SWITCH, offsetof(request, json), "print one JSON array"},
    {0},
};

static bool has_file(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

/* An lstm run keeps its words with its model. */
static keel_tokenizer *open_tokenizer(keel_context *context, const char *folder) {
    if (!has_file(folder, "run.json") || has_file(folder, "config.json"))
        return keel_load_tokenizer(context, folder);
    const keel_language_info *info =
        keel_language_model_describe(keel_open_language_model(context, folder, NULL));
    return info ? info->tokenizer : NULL;
}

static const char *read_input(keel_context *context, const char *encoding) {
    keel_text_options options;
    keel_text_options_init(&options, sizeof options);
    options.encoding = encoding;
    return keel_data(keel_load_text(context, "/dev/stdin", &options));
}

static keel_tensor *encode(keel_tokenizer *tokenizer, const char *text) {
    keel_encode_options options;
    keel_encode_options_init(&options, sizeof options);
    options.name = "the text";
    return keel_encode(tokenizer, text, text ? strlen(text) : 0, &options);
}

static int run(const keel_arguments *arguments) {
    request self = *(request *)arguments->user;
    self.model = arguments->operands[0];
    if (!self.model)
        return keel_usage_error(COMMAND, "a model is needed");
    keel_context *context = keel_context_new(NULL);
    keel_print_notes(context);
    keel_hub_options no_weights;
    keel_hub_options_init(&no_weights, sizeof no_weights);
    no_weights.weights = false;
    const char *folder = keel_fetch_model(context, self.model, &no_weights);
    keel_tokenizer *tokenizer = folder ? open_tokenizer(context, folder) : NULL;
    if (!tokenizer)
        return keel_end_command(COMMAND, context);
    keel_tensor *tokens =
        encode(tokenizer, self.text ? self.text : read_input(context, self.encoding));
    const int64_t *ids = keel_data(tokens);
    if (keel_ok(context)) {
        fputs(self.json ? "[" : "", stdout);
        for (int64_t i = 0; i < keel_numel(tokens); i++)
            printf("%s%" PRId64, i == 0 ? "" : self.json ? ", " : " ", ids[i]);
        puts(self.json ? "]" : "");
    }
    return keel_end_command(COMMAND, context);
}

void keel_tokenize_command(keel_command *command) {
    static request self;
    self = (request){0};
    command->name = COMMAND;
    command->usage = "MODEL [flags]";
    command->summary = "Prints a text's ids. MODEL is a run, a model's folder, a "
                       "tokenizer.json or a name on the hub.";
    command->example = COMMAND " openai-community/gpt2 --text \"Hello world\"";
    command->flags = flags;
    command->user = &self;
    command->max_operands = 1;
    command->run = run;
}

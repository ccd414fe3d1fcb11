/* Fine-tuning a chat model on conversations, with the loss on the assistant's turns. */
#include "encoding_flag.h"
#include "recipes/fitting.h"

#include <keel/notes.h>

#include <sys/param.h>

#define USUAL_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

enum {
    USUAL_CONTEXT = 2048,
    /* A small data set gets more epochs, for this many steps. The run keeps its best weights. */
    FEWEST_STEPS = 100,
    MOST_EPOCHS = 10
};

#define LEARNING_RATE_OF_ALL 2e-5

typedef struct chat {
    keel_tuning tuning;
    int64_t context;
    keel_dataset_options data;
    double base_loss;
    int64_t cut_count;
} chat;

#define FIELD(name) offsetof(chat, name)

static const keel_flag flags[] = {
    {"--from", "MODEL", KEEL_FLAG_PATH, FIELD(tuning.from),
     "a run, a folder, or a name on the hub; default " USUAL_MODEL},
    {"--tune", KEEL_TUNING_METHODS, KEEL_FLAG_CHOICE, FIELD(tuning.method),
     "train every weight, or adapters; default lora"},
    KEEL_TUNING_FLAGS,
    {"--context", "N", KEEL_FLAG_COUNT, FIELD(context),
     "cut a conversation at this many tokens; default 2048"},
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {0},
};

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_tensor *states = keel_counted_states(user, batch), *targets = batch[KEEL_PACKED_TARGETS];
    keel_report_count(trainer,
                      keel_sum(keel_ge(targets, keel_zeros_like(targets)), KEEL_ALL_AXES, false));
    return keel_head_cross_entropy(keel_find_module(model, "lm_head"), states, targets);
}

static void settle_schedule(keel_training *training) {
    const chat *self = training->user;
    if (self->tuning.method == KEEL_TUNE_ALL && !keel_flag_settled(training, "--lr"))
        training->learning_rate = LEARNING_RATE_OF_ALL;
    if (!keel_flag_settled(training, "--epochs"))
        training->epochs = MIN(
            (FEWEST_STEPS - 1) / keel_loader_batch_count(training->train_data) + 1, MOST_EPOCHS);
}

static void add_results(keel_training *training, keel_result *result) {
    const chat *self = training->user;
    keel_result_real(result, "base_valid_loss", self->base_loss);
    keel_result_integer(result, "cut", self->cut_count);
    const keel_progress *progress = keel_trainer_progress(training->trainer);
    keel_result_measured(result, "tokens_per_s", (double)progress->items / progress->seconds);
}

static void build(keel_training *training) {
    chat *self = training->user;
    if (!self->tuning.from) {
        self->tuning.from = USUAL_MODEL;
        keel_note(training->context, "the model is " USUAL_MODEL ", which is small enough for any "
                                     "CPU; --from names another");
    }
    keel_dataset *data =
        keel_check_tuning_flags(training) ? keel_open_training_data(training, self->data) : NULL;
    keel_language_model *model = data ? keel_open_tuned_model(training, -1) : NULL;
    const keel_language_info *info = keel_language_model_describe(model);
    if (!info)
        return;
    keel_settle_context(training, &self->context, USUAL_CONTEXT);
    keel_dataset_apply_template(data, model, self->context);
    keel_use_dataset(training, data);
    keel_describe_model(training, data, keel_describe_tuning(training));
    self->cut_count = keel_dataset_describe(data)->cut_count;
    int64_t longest = keel_dataset_describe(data)->longest;
    keel_dataset_free(data);
    if (!keel_ok(training->context))
        return;
    settle_schedule(training);
    keel_optimizer *optimizer = keel_tuning_optimizer(training);
    training->trainer = keel_trainer_new(info->module, optimizer, loss, model);
    keel_derive_metric(training->trainer, "perplexity", keel_perplexity, NULL);
    keel_fit_training(training, longest);
    self->base_loss = keel_note_base_loss(training, optimizer, loss, model);
    training->furnish = keel_furnish_tuning;
    training->add_results = add_results;
}

void keel_chat_recipe(keel_recipe *recipe) {
    static chat state = {.tuning = KEEL_TUNING_DEFAULTS(KEEL_TUNE_LORA)};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_CONVERSATIONS;
    recipe->name = "chat";
    recipe->summary =
        "A chat model, fine-tuned on conversations with LoRA.\n"
        "The data is JSON or JSON Lines: messages, ShareGPT, Alpaca, or prompts and completions.\n"
        "Unless told otherwise, it takes one epoch, or up to 10 for 100 steps, a batch of 8\n"
        "conversations and a learning rate of 0.0002; with --tune all, 0.00002.";
    recipe->example = "keel train chat --data chats.jsonl --out runs/chat";
    recipe->epochs = 1;
    recipe->batch = 8;
    recipe->learning_rate = KEEL_LORA_LEARNING_RATE;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}

/* Turning conversations into tokens, and saying what that came to. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/text/chat_layouts.h"
#include "data/text/conversations.h"
#include "data/text/windows.h"

#include <keel/chat.h>

#include <inttypes.h>

/* For a template that prints today's date, with which a run would not resume tomorrow. It is the
 * one that Llama 3.1's template has when it is given none. */
#define DATE "2024-07-26"

enum {
    SHOWN_ENDS = 300, /* the bytes at each end of a long stretch of the example */
    SHOWN_STRETCHES = 6
};

/* Conversations of one sort, and the first of them. */
typedef struct tally {
    int64_t count;
    keel_chat_place first;
} tally;

typedef struct encoder {
    keel_memory *memory;
    keel_language_model *model;
    int64_t context;
    keel_sequences *splits[KEEL_SPLITS];
    int64_t counted[KEEL_SPLITS], conversations, longest;
    tally cut, unanswered;
    keel_text example;
} encoder;

static void add_to_tally(tally *self, const keel_chat_place *place) {
    if (self->count++ == 0)
        self->first = *place;
}

/* Appends all its tokens. Each run of counted ones is a turn of the assistant's. */
static bool add_tokens(const encoder *self, keel_sequences *split, const keel_conversation *encoded,
                       const char *turns, const char *place) {
    if (!KEEL_RESERVE(self->memory, &split->tokens, split->tokens.count + encoded->count))
        return false;
    bool learns_all = !strchr(turns, KEEL_TURN_GIVEN);
    size_t runs = 0, turn_count = strlen(turns);
    for (int64_t i = 0; i < encoded->count; i++) {
        runs += encoded->counted[i] && (i == 0 || !encoded->counted[i - 1]);
        bool counts = i > 0 && encoded->counted[i] &&
                      (learns_all || (runs <= turn_count && turns[runs - 1] == KEEL_TURN_LEARNED));
        split->tokens.items[split->tokens.count++] =
            (uint32_t)encoded->tokens[i] | (counts ? KEEL_COUNTED_TOKEN : 0);
    }
    return learns_all || runs == turn_count ||
           KEEL_BAD_DATA(self->memory,
                         "%s: only some of the assistant's %zu messages are to be learned, but the "
                         "model's chat template makes %zu turns of them",
                         place, turn_count, runs);
}

/* What follows the last counted token changes no loss. */
static int64_t useful_length(const uint32_t *tokens, int64_t count) {
    while (count > 0 && tokens[count - 1] < KEEL_COUNTED_TOKEN)
        count--;
    return count;
}

static int64_t start_of_character(const char *text, int64_t at) {
    while (at > 0 && (text[at] & 0xC0) == 0x80)
        at--;
    return at;
}

static void write_example(encoder *self, const keel_conversation *encoded, const uint32_t *tokens,
                          int64_t length) {
    const char *text = encoded->text;
    int64_t first = 0;
    for (int stretch = 0; first < length && stretch < SHOWN_STRETCHES; stretch++) {
        bool counts = tokens[first] >= KEEL_COUNTED_TOKEN;
        int64_t last = first;
        while (last < length && (tokens[last] >= KEEL_COUNTED_TOKEN) == counts)
            last++;
        int64_t begin = start_of_character(text, encoded->offsets[first]),
                end = start_of_character(text, encoded->offsets[last]);
        bool is_long = end - begin > 3 * (int64_t)SHOWN_ENDS;
        int64_t gap = is_long ? start_of_character(text, begin + SHOWN_ENDS) : end,
                rest = is_long ? start_of_character(text, end - SHOWN_ENDS) : end;
        keel_text_append(self->memory, &self->example, "%s%.*s%s%.*s%s", counts ? "«" : "",
                         (int)(gap - begin), text + begin, is_long ? " […] " : "",
                         (int)(end - rest), text + rest, counts ? "»" : "");
        first = last;
    }
    if (first < length)
        keel_text_append(self->memory, &self->example, " […]");
}

static const keel_conversation *render(const encoder *self, const char *messages, const char *tools,
                                       const char *place) {
    keel_conversation_options options;
    keel_conversation_options_init(&options, sizeof options);
    options.tools = *tools ? tools : NULL;
    options.date = DATE;
    options.name = place;
    const keel_conversation *encoded = keel_encode_conversation(self->model, messages, &options);
    if (encoded && encoded->left_out > 0)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: the model's chat template leaves out message %" PRId64
                            ", as some do for a role that they do not know",
                            place, encoded->left_out);
    return keel_sound(self->memory) ? encoded : NULL;
}

static void encode_chat(encoder *self, const keel_chat_file *file, const keel_stored_chat *chat) {
    const char *messages = file->text.items + chat->start, *tools = strchr(messages, '\0') + 1;
    keel_chat_place place = keel_place_of_chat(file, chat);
    const keel_conversation *encoded = render(self, messages, tools, place.text);
    keel_sequences *split = self->splits[chat->split];
    int64_t start = split->tokens.count;
    if (!encoded || !add_tokens(self, split, encoded, strchr(tools, '\0') + 1, place.text))
        return;
    const uint32_t *tokens = encoded->count > 0 ? split->tokens.items + start : NULL;
    int64_t whole = tokens ? useful_length(tokens, encoded->count) : 0;
    if (whole == 0) {
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: the model's chat template shows none of the assistant's answer",
                            place.text);
        return;
    }
    int64_t length = useful_length(tokens, keel_smaller(whole, self->context));
    self->conversations++;
    self->longest = keel_larger(self->longest, whole);
    split->tokens.count = start + length;
    if (length < whole)
        add_to_tally(length > 0 ? &self->cut : &self->unanswered, &place);
    if (length == 0 || !KEEL_PUSH(self->memory, &split->ends, split->tokens.count))
        return;
    for (int64_t i = 0; i < length; i++)
        self->counted[chat->split] += tokens[i] >= KEEL_COUNTED_TOKEN;
    if (chat->split == KEEL_SPLIT_TRAIN && split->ends.count == 1)
        write_example(self, encoded, tokens, length);
}

static void show_example(const encoder *self) {
    keel_add_note(self->memory,
                  "the model sees a conversation like this, and learns «these parts»:");
    for (const char *line = self->example.items; line && *line;) {
        int64_t length = (int64_t)strcspn(line, "\r\n");
        length = start_of_character(line, keel_smaller(length, 4 * (int64_t)SHOWN_ENDS));
        keel_add_note(self->memory, "  | %.*s", (int)length, line);
        line += length;
        line += *line == '\r';
        line += *line == '\n';
    }
}

static void report(const encoder *self, const keel_dataset *dataset) {
    const keel_conversations *all = dataset->state;
    keel_memory *memory = self->memory;
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++)
        if (dataset->info.rows[split] > 0 && self->splits[split]->ends.count == 0)
            (void)KEEL_BAD_DATA(
                memory,
                "%s: no conversation %s has an answer within the context of %" PRId64
                " tokens; the longest has %" PRId64 ". Give a larger --context",
                all->files[*all->files[split].path.text ? split : KEEL_SPLIT_TRAIN].path.text,
                keel_use_of_split(split), self->context, self->longest);
    show_example(self);
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++)
        if (self->splits[split]->ends.count > 0)
            keel_add_note(memory,
                          "%" PRId64 " conversation%s %s: %" PRId64 " tokens, of which %" PRId64
                          " are counted",
                          self->splits[split]->ends.count,
                          keel_plural(self->splits[split]->ends.count), keel_use_of_split(split),
                          self->splits[split]->tokens.count, self->counted[split]);
    keel_add_note(memory,
                  "%" PRId64 " of %" PRId64 " conversations were cut at the context of %" PRId64
                  " tokens%s%s; the longest has %" PRId64,
                  self->cut.count + self->unanswered.count, self->conversations, self->context,
                  self->cut.count > 0 ? ", such as " : "", self->cut.first.text, self->longest);
    if (self->unanswered.count > 0)
        keel_add_note(memory,
                      "%s: the answer starts past the context; left out %" PRId64
                      " such conversation%s, which a larger --context would keep",
                      self->unanswered.first.text, self->unanswered.count,
                      keel_plural(self->unanswered.count));
}

static bool check_arguments(const keel_dataset *dataset, keel_language_model *model,
                            int64_t context) {
    const keel_conversations *all = dataset->state;
    const keel_language_info *info = keel_language_model_describe(model);
    if (dataset->reader != &keel_conversation_reader || all->splits[KEEL_SPLIT_TRAIN])
        return keel_set_errorf(
            dataset->context, KEEL_ERROR_STATE,
            "dataset_apply_template: takes a KEEL_DATA_CONVERSATIONS, and only once");
    if (!info || keel_module_context(info->module) != dataset->context)
        return keel_set_errorf(dataset->context, KEEL_ERROR_ARGUMENT,
                               "dataset_apply_template: needs a model of the data set's context");
    return (context >= 1 && context <= info->context) ||
           keel_set_errorf(
               dataset->context, KEEL_ERROR_ARGUMENT,
               "dataset_apply_template: `context` must be from 1 to the model's %" PRId64
               ", not %" PRId64,
               info->context, context);
}

bool keel_dataset_apply_template(keel_dataset *dataset, keel_language_model *model,
                                 int64_t context) {
    if (!dataset || !keel_ok(dataset->context) || !check_arguments(dataset, model, context))
        return false;
    keel_conversations *all = dataset->state;
    keel_memory *memory = dataset->memory;
    encoder self = {.memory = memory, .model = model, .context = context};
    for (int split = 0; split < KEEL_SPLITS; split++)
        self.splits[split] = keel_sequences_new(dataset->context);
    for (int split = 0; split < KEEL_SPLITS; split++)
        for (int64_t i = 0; i < all->files[split].chats.count && keel_sound(memory); i++)
            encode_chat(&self, &all->files[split], &all->files[split].chats.items[i]);
    if (keel_sound(memory))
        report(&self, dataset);
    keel_free(memory, self.example.items);
    if (!keel_sound(memory)) {
        for (int split = 0; split < KEEL_SPLITS; split++)
            keel_object_release(self.splits[split]);
        return false;
    }
    for (int split = 0; split < KEEL_SPLITS; split++) {
        all->splits[split] = self.splits[split];
        dataset->info.rows[split] = self.splits[split]->ends.count;
    }
    dataset->info.cut_count = self.cut.count + self.unanswered.count;
    dataset->info.longest = keel_smaller(self.longest, context);
    keel_clear_chat_files(all);
    return true;
}

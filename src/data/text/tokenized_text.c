/* Running text as a tokenizer's ids, or its characters', for a transformer. */
#include "base/escape.h"
#include "base/integer.h"
#include "base/number.h"
#include "data/messages.h"
#include "data/text/refusals.h"
#include "data/text/text_dataset.h"
#include "data/text/whole_text.h"
#include "data/text/windows.h"

#include <inttypes.h>

enum {
    FEWEST_TOKENS = 2,
    ASCII_CHARACTERS = 0x80,
    CODE_POINTS = 0x110000
};

typedef struct running_text {
    keel_memory *memory;
    keel_path path, paths[KEEL_SPLITS];
    keel_text characters;
    uint32_t last_character;
    keel_text texts[KEEL_SPLITS]; /* until they are tokenized */
    keel_packed_ids splits[KEEL_SPLITS];
    int64_t sequence_length; /* 0 until then */
} running_text;

static uint32_t next_character(const char **at) {
    return (unsigned char)**at < ASCII_CHARACTERS ? (unsigned char)*(*at)++
                                                  : keel_read_character(at);
}

static void list_characters(running_text *self) {
    uint64_t *seen = keel_allocate_zeroed(self->memory, CODE_POINTS / 64, sizeof *seen);
    for (int split = 0; seen && split < KEEL_SPLITS; split++) {
        for (const char *at = self->texts[split].items; at && *at;) {
            uint32_t point = next_character(&at);
            if (!(seen[point / 64] >> point % 64 & 1))
                seen[point / 64] |= (uint64_t)1 << point % 64;
        }
    }
    for (uint32_t word = 0; seen && word < CODE_POINTS / 64; word++) {
        for (uint64_t bits = seen[word]; bits; bits &= bits - 1) {
            char bytes[4];
            self->last_character = 64 * word + (uint32_t)__builtin_ctzll(bits);
            int length = keel_write_character(self->last_character, bytes);
            keel_text_add(self->memory, &self->characters, bytes, (size_t)length);
        }
    }
    keel_free(self->memory, seen);
}

static void release(void *state) {
    running_text *self = state;
    for (int split = 0; split < KEEL_SPLITS; split++) {
        keel_free(self->memory, self->texts[split].items);
        keel_drop(self->splits[split].tensor);
    }
    keel_free(self->memory, self->characters.items);
    keel_free(self->memory, self);
}

static void load(keel_dataset *dataset) {
    keel_memory *memory = dataset->memory;
    running_text *self = keel_allocate_zeroed(memory, 1, sizeof *self);
    if (!self)
        return;
    self->memory = memory;
    dataset->state = self;
    dataset->release = release;
    keel_format(self->path.text, sizeof self->path.text, "%s", dataset->path);
    keel_find_split_files(dataset, self->paths);
    for (int split = 0; split < KEEL_SPLITS; split++) {
        const char *path = self->paths[split].text;
        keel_text *text = &self->texts[split];
        if ((split != KEEL_SPLIT_TRAIN && !*path) ||
            !keel_read_whole_text(memory, path, &dataset->decoding, 0, text))
            continue;
        if (text->count == 0)
            (void)KEEL_BAD_DATA(memory, "%s: has no text", path);
        if (!keel_is_of_format_1(dataset))
            keel_refuse_records(memory, path, text->items);
    }
    if (keel_sound(memory))
        list_characters(self);
    dataset->info.characters = self->characters.items;
}

static int64_t count_characters(const keel_text *text) {
    int64_t count = 0;
    for (int64_t i = 0; i < text->count; i++)
        count += (text->items[i] & 0xC0) != 0x80;
    return count;
}

/* It spares the 8 bytes a token that keel_encode would take. */
static keel_packed_ids encode_characters(keel_context *context, const running_text *self,
                                         const keel_text *text) {
    int32_t *id_of = keel_allocate(self->memory, (self->last_character + 1) * sizeof *id_of);
    int32_t size = 0;
    for (const char *at = self->characters.items; id_of && *at; size++)
        id_of[next_character(&at)] = size;
    keel_packed_ids ids = keel_new_packed_ids(context, count_characters(text), size);
    const char *at = text->items;
    for (int64_t i = 0; id_of && i < ids.count; i++)
        keel_set_packed_id(&ids, i, id_of[next_character(&at)]);
    keel_free(self->memory, id_of);
    return ids;
}

static keel_packed_ids encode_tokens(keel_context *context, keel_tokenizer *tokenizer,
                                     const keel_text *text, keel_data_split split) {
    keel_encode_options options;
    keel_encode_options_init(&options, sizeof options);
    options.frame = false;
    options.name =
        (const char *[]){"the training text", "the held-out text", "the test text"}[split];
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *tokens = keel_encode(tokenizer, text->items, (size_t)text->count, &options);
    if (keel_tensor_context(tokens) != context)
        keel_set_error(context, KEEL_ERROR_ARGUMENT,
                       "dataset_tokenize: the tokenizer belongs to another context");
    const int64_t *wide = keel_data(tokens);
    keel_packed_ids ids =
        keel_new_packed_ids(context, keel_numel(tokens), keel_tokenizer_size(tokenizer));
    for (int64_t i = 0; i < ids.count; i++)
        keel_set_packed_id(&ids, i, wide[i]);
    ids.tensor = keel_scope_escape(scope, ids.tensor);
    return ids;
}

static void encode_splits(keel_dataset *dataset, keel_tokenizer *tokenizer,
                          keel_packed_ids splits[KEEL_SPLITS]) {
    const running_text *self = dataset->state;
    keel_memory *memory = dataset->memory;
    for (int split = KEEL_SPLITS - 1; split >= 0 && keel_sound(memory); split--) {
        const keel_text *text = &self->texts[split];
        if (text->count > 0)
            splits[split] =
                tokenizer ? encode_tokens(dataset->context, tokenizer, text, (keel_data_split)split)
                          : encode_characters(dataset->context, self, text);
        keel_error_blame_file(memory->error, self->paths[split].text);
    }
    keel_packed_ids *train = &splits[KEEL_SPLIT_TRAIN];
    dataset->info.rows_before_split = train->count;
    if (self->texts[KEEL_SPLIT_VALID].count == 0)
        splits[KEEL_SPLIT_VALID] =
            keel_split_off_ids(train, keel_larger(train->count / 10, FEWEST_TOKENS));
    for (keel_data_split split = 0; split < KEEL_SPLITS && splits[split].tensor; split++) {
        if (splits[split].count < FEWEST_TOKENS)
            (void)KEEL_BAD_DATA(
                memory,
                "%s: the text %s is too short: it takes at least 2 tokens, and has %" PRId64,
                self->path.text, keel_use_of_split(split), splits[split].count);
        keel_add_note(memory, "%" PRId64 " tokens %s", splits[split].count,
                      keel_use_of_split(split));
    }
}

bool keel_dataset_tokenize(keel_dataset *dataset, keel_tokenizer *tokenizer,
                           int64_t sequence_length) {
    if (!dataset || !keel_ok(dataset->context))
        return false;
    keel_context *context = dataset->context;
    running_text *self = dataset->state;
    if (dataset->reader != &keel_text_reader || self->sequence_length > 0)
        return keel_set_errorf(context, KEEL_ERROR_STATE,
                               "dataset_tokenize: takes a KEEL_DATA_TEXT, and only once");
    if (sequence_length < 1)
        return keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                               "dataset_tokenize: `sequence_length` cannot be %" PRId64,
                               sequence_length);
    keel_scope scope = keel_scope_begin(context);
    const char *device = keel_set_default_device(context, "cpu");
    keel_packed_ids splits[KEEL_SPLITS] = {0};
    encode_splits(dataset, tokenizer, splits);
    for (int split = 0; split < KEEL_SPLITS && keel_ok(context); split++) {
        self->splits[split] = splits[split];
        keel_retain(splits[split].tensor);
        dataset->info.rows[split] = splits[split].count;
        keel_free(self->memory, self->texts[split].items);
        self->texts[split] = (keel_text){0};
        self->sequence_length = sequence_length;
    }
    keel_set_default_device(context, device);
    keel_scope_end(scope);
    return keel_ok(context);
}

static keel_loader *make_loader(const keel_dataset *dataset, keel_data_split split,
                                keel_loader_options options) {
    const running_text *self = dataset->state;
    if (self->sequence_length == 0)
        keel_set_error(dataset->context, KEEL_ERROR_STATE,
                       "dataset_loader: the text needs keel_dataset_tokenize first");
    return keel_window_loader(&self->splits[split],
                              split == KEEL_SPLIT_TRAIN ? KEEL_WINDOWS_AROUND_RING
                                                        : KEEL_WINDOWS_IN_ORDER,
                              self->sequence_length, options);
}

const keel_data_reader keel_text_reader = {
    .kind = KEEL_DATA_TEXT,
    .name = "running text",
    .options = KEEL_OPTION_ENCODING,
    .load = load,
    .make_loader = make_loader,
};

/* Labelled texts as tokens, and batches in which they stand end to end. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/text/buckets.h"
#include "data/text/labelled_texts.h"
#include "data/text/windows.h"

#include <inttypes.h>

#define OF_SECOND_TEXT ((uint32_t)1 << 31)

/* One split, which its loaders hold too. */
typedef struct keel_encoded_texts {
    keel_object object;
    KEEL_ARRAY(uint32_t) tokens; /* each with its type in the top bit */
    KEEL_ARRAY(int64_t) ends;
    KEEL_ARRAY(double) targets;
    bool regresses;
} keel_encoded_texts;

static void clear_texts(keel_object *object) {
    keel_encoded_texts *self = (keel_encoded_texts *)object;
    keel_memory *memory = keel_context_memory(object->context);
    keel_free(memory, self->tokens.items);
    keel_free(memory, self->ends.items);
    keel_free(memory, self->targets.items);
}

static int64_t length_of(int64_t row, void *user) {
    const keel_encoded_texts *self = user;
    return self->ends.items[row] - (row > 0 ? self->ends.items[row - 1] : 0);
}

/* As keel_encoder_tokens gave it. */
static keel_tensor *unpack(keel_encoded_texts *self, int64_t row) {
    int64_t length = length_of(row, self), start = self->ends.items[row] - length;
    keel_tensor *text = keel_zeros(self->object.context, KEEL_I64, KEEL_SHAPE(2, length));
    int64_t *values = (int64_t *)keel_data(text);
    for (int64_t i = 0; values && i < length; i++) {
        values[i] = self->tokens.items[start + i] & ~OF_SECOND_TEXT;
        values[length + i] = self->tokens.items[start + i] >= OF_SECOND_TEXT;
    }
    return text;
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    keel_encoded_texts *self = user;
    keel_memory *memory = keel_context_memory(context);
    keel_tensor **texts = keel_allocate_zeroed(memory, (size_t)count, sizeof(keel_tensor *)),
                *targets = keel_zeros(context, KEEL_F64, KEEL_SHAPE(count));
    double *values = (double *)keel_data(targets);
    int64_t total = 0;
    for (int64_t i = 0; texts && values && i < count; i++) {
        texts[i] = unpack(self, rows[i]);
        values[i] = self->targets.items[rows[i]];
        total += length_of(rows[i], self);
    }
    if (keel_ok(context))
        keel_pack_texts(count, texts,
                        keel_round_to_bucket(total, KEEL_TOKEN_BUCKETS, KEEL_SMALLEST_BUCKET),
                        batch);
    batch[KEEL_TEXT_TENSORS] = self->regresses ? keel_cast(keel_unsqueeze(targets, 1), KEEL_F32)
                                               : keel_cast(targets, KEEL_I64);
    keel_free(memory, texts);
}

keel_loader *keel_encoded_text_loader(keel_encoded_texts *texts,
                                      const keel_loader_options *options) {
    if (!texts || texts->ends.count == 0)
        return NULL;
    keel_object_hold(texts);
    return keel_packed_loader_from(texts->object.context, texts->ends.count, KEEL_TEXT_TENSORS + 1,
                                   fetch, length_of, keel_object_release, texts, options);
}

typedef struct encoding {
    keel_dataset *dataset;
    keel_encoder *encoder;
    keel_encoded_texts *splits[KEEL_SPLITS];
    int64_t cut, first_cut, longest;
} encoding;

static void encode_row(encoding *self, keel_encoded_texts *split, int64_t row) {
    const keel_labelled_rows *all = &((keel_labelled_texts *)self->dataset->state)->all;
    const char *text = keel_input_of(all, row, 0),
               *second = all->input_count > 1 ? keel_input_of(all, row, 1) : NULL;
    keel_scope scope = keel_scope_begin(self->dataset->context);
    self->first_cut = self->cut == 0 ? row : self->first_cut;
    keel_tensor *tokens = keel_encoder_tokens(self->encoder, text, strlen(text), second,
                                              second ? strlen(second) : 0, &self->cut);
    const int64_t *ids = keel_data(tokens);
    int64_t length = ids ? keel_size(tokens, 1) : 0;
    if (tokens && KEEL_RESERVE(all->memory, &split->tokens, split->tokens.count + length)) {
        for (int64_t i = 0; i < length; i++)
            split->tokens.items[split->tokens.count++] =
                (uint32_t)ids[i] | (ids[length + i] ? OF_SECOND_TEXT : 0);
        (void)KEEL_PUSH(all->memory, &split->ends, split->tokens.count);
        (void)KEEL_PUSH(all->memory, &split->targets, all->rows.items[row].target);
        self->longest = keel_larger(self->longest, length);
    }
    keel_scope_end(scope);
}

static void report(const encoding *self) {
    const keel_labelled_rows *all = &((keel_labelled_texts *)self->dataset->state)->all;
    const char *noun = all->input_count > 1 ? "pair" : "text";
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
        const keel_encoded_texts *own = self->splits[split];
        if (own->ends.count > 0)
            keel_add_note(all->memory, "%" PRId64 " %s%s %s: %" PRId64 " tokens", own->ends.count,
                          noun, keel_plural(own->ends.count), keel_use_of_split(split),
                          own->tokens.count);
    }
    if (self->cut > 0)
        keel_add_note(all->memory,
                      "%" PRId64 " of %" PRId64 " %ss %s cut at %" PRId64
                      " tokens (--max-length), such as %s",
                      self->cut, all->rows.count, noun, self->cut == 1 ? "was" : "were",
                      keel_encoder_describe(self->encoder)->max_length,
                      keel_place_of_row(all, self->first_cut).text);
    else
        keel_add_note(all->memory, "no %s was cut; the longest has %" PRId64 " tokens", noun,
                      self->longest);
}

static bool check_arguments(const keel_dataset *dataset, const keel_encoder *encoder) {
    const keel_labelled_texts *texts = dataset->state;
    const keel_encoder_info *info = keel_encoder_describe(encoder);
    if (dataset->reader != &keel_labelled_text_reader || texts->splits[KEEL_SPLIT_TRAIN])
        return keel_set_errorf(
            dataset->context, KEEL_ERROR_STATE,
            "dataset_encode_texts: takes a KEEL_DATA_LABELLED_TEXTS, and only once");
    return (info && info->tokenizer && keel_module_context(info->module) == dataset->context) ||
           keel_set_errorf(
               dataset->context, KEEL_ERROR_ARGUMENT,
               "dataset_encode_texts: needs an encoder of texts, of the data set's context");
}

bool keel_dataset_encode_texts(keel_dataset *dataset, keel_encoder *encoder) {
    if (!dataset || !keel_ok(dataset->context) || !check_arguments(dataset, encoder))
        return false;
    keel_labelled_texts *texts = dataset->state;
    encoding self = {.dataset = dataset, .encoder = encoder};
    bool has_all = true;
    for (int split = 0; split < KEEL_SPLITS; split++) {
        keel_encoded_texts *own = self.splits[split] =
            keel_take_over(keel_object_new(dataset->context, sizeof *own, clear_texts));
        has_all = has_all && own;
        for (int64_t i = 0; own && i < texts->rows[split].count && keel_ok(dataset->context); i++)
            encode_row(&self, own, texts->rows[split].items[i]);
    }
    if (has_all)
        report(&self);
    if (!has_all || !keel_ok(dataset->context)) {
        for (int split = 0; split < KEEL_SPLITS; split++)
            keel_object_release(self.splits[split]);
        return false;
    }
    for (int split = 0; split < KEEL_SPLITS; split++) {
        texts->splits[split] = self.splits[split];
        texts->splits[split]->regresses = dataset->info.class_count == 0;
        dataset->info.tokens[split] = self.splits[split]->tokens.count;
    }
    dataset->info.cut_count = self.cut;
    dataset->info.longest = self.longest;
    keel_labelled_rows_clear(&texts->all);
    return true;
}

/* Text to train on, and text to hold out: tagged sentences, stories or running text. */
#include "data/text/sentences.h"
#include "data/text/stories.h"
#include "data/text/tokens.h"
#include "data/text/words.h"
#include "fuzz.h"

enum {
    TAGGED,
    TO_TAG,
    STORIES,
    WORDS,
    WHOLE_TEXT,
    READERS,
    COLUMNS = 4,
    ACROSS_PIECES = READERS * COLUMNS * COLUMNS /* and the next few, one for each reader */
};

static void read_to_tag(keel_context *context, keel_corpus_settings settings) {
    keel_memory *memory = keel_context_memory(context);
    keel_vocabulary tags = {0}, features = {0};
    keel_vocabulary_add(memory, &tags, keel_span_of("O"));
    keel_vocabulary_add(memory, &tags, keel_span_of("NN"));
    settings = (keel_corpus_settings){settings.word_column, .known_tags = &tags,
                                      .is_plain = settings.tag_column == 1,
                                      .trained_column = settings.tag_column};
    keel_corpus corpus;
    keel_tensor *lengths;
    if (keel_read_corpus(memory, "train.txt", settings, &corpus) && corpus.tokens.count > 0 &&
        keel_collect_features(&corpus, NULL, corpus.ends.count, &features))
        fuzz_take_batches(keel_sentence_loader(context, &corpus, &features, NULL, &lengths));
    keel_corpus_clear(&corpus);
    keel_vocabulary_free(memory, &tags);
    keel_vocabulary_free(memory, &features);
}

static void read_stories(const keel_training *training) {
    keel_vocabulary words = {0};
    keel_tensor *tensors[2];
    if (keel_read_stories(training->context, training->data,
                          &(keel_story_settings){&words, true, true, 3}, tensors) &&
        training->valid)
        keel_read_stories(training->context, training->valid,
                          &(keel_story_settings){&words, false, false, 3}, tensors);
    keel_vocabulary_free(keel_context_memory(training->context), &words);
}

/* A tokenizer of characters takes a pass over all of Unicode, so few inputs get one. */
static void read_whole_text(keel_training *training, bool tokenizes) {
    const char *config = "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_embd\": 1, "
                         "\"n_head\": 1, \"n_positions\": 4}";
    keel_texts texts = keel_read_texts(training, NULL);
    texts.by_character = true;
    keel_language_model *model =
        tokenizes ? keel_language_model_new(training->context, config, texts.all.items, NULL)
                  : NULL;
    if (model)
        keel_use_texts(training, keel_language_model_describe(model)->tokenizer, &texts, 4);
    keel_free(keel_context_memory(training->context), texts.all.items);
}

bool fuzz_corpus(keel_context *context, const fuzz_input *input) {
    unsigned variant = input->variant;
    bool is_long = variant >= ACROSS_PIECES && variant < ACROSS_PIECES + READERS;
    keel_training training = {
        context, .batch = 2,
        .data = (is_long ? fuzz_write_across_pieces : fuzz_write)("train.txt", input->parts[0]),
        .valid = input->parts[1].length > 0 ? fuzz_write("valid.txt", input->parts[1]) : NULL};
    keel_corpus_settings settings = {variant / READERS % COLUMNS,
                                     variant / READERS / COLUMNS % COLUMNS};
    switch (variant % READERS) {
    case TAGGED:
        json_decref(keel_load_sentences(&training, settings));
        break;
    case TO_TAG:
        read_to_tag(context, settings);
        break;
    case STORIES:
        read_stories(&training);
        break;
    case WORDS:
        json_decref(keel_load_running_text(&training, NULL, 8, 3));
        break;
    default:
        read_whole_text(&training, settings.word_column == 1 && settings.tag_column == 0);
    }
    fuzz_take_batches(training.train_data);
    fuzz_take_batches(training.valid_data);
    return true;
}

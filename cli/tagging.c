#include "tagging.h"

#include "predictions.h"

#include <keel/command.h>
#include <keel/tagger.h>

#include <inttypes.h>
#include <stdio.h>

static void print_json(const keel_predictor_info *model, const keel_tagging *tagging) {
    putchar('[');
    for (int64_t i = 0, sentence = 0; i < tagging->word_count; i++) {
        sentence += i == tagging->sentence_ends[sentence];
        printf("%s\n  {\"prediction\": ", i ? "," : "");
        keel_print_text(tagging->tags[i], KEEL_SYNTAX_JSON);
        fputs(", \"probability\": ", stdout);
        keel_print_number(tagging->probabilities[i], KEEL_F32, KEEL_SYNTAX_JSON);
        keel_print_probabilities(model, tagging->all_probabilities + i * model->class_count);
        printf(", \"sentence\": %" PRId64 ", \"word\": ", sentence + 1);
        keel_print_text(tagging->words[i], KEEL_SYNTAX_JSON);
        putchar('}');
    }
    puts(tagging->word_count > 0 ? "\n]" : "]");
}

void keel_print_tags(keel_predictor *predictor, const char *path, const char *encoding,
                     int64_t word_column, bool json) {
    keel_tagging_options options;
    keel_tagging_options_init(&options, sizeof options);
    options.encoding = encoding;
    options.word_column = word_column > 0 ? word_column : 0;
    options.plain = word_column == 0;
    options.probabilities = options.all_probabilities = json;
    keel_tagger *tagger = keel_tagger_new(predictor);
    const keel_tagging *tagging = keel_tag_file(tagger, path, &options);
    if (tagging && json)
        print_json(keel_predictor_describe(predictor), tagging);
    for (const char *line; !json && (line = keel_next_tagged_line(tagger));)
        puts(line);
}

/* keel predict for a tagger. */
#ifndef KEEL_CLI_TAGGING_H
#define KEEL_CLI_TAGGING_H

#include <keel/predict.h>

/* Prints the file's columns with the tag added, or JSON with an object for each word. `word_column`
 * counts from 1, or is 0 for plain sentences, or -1 for the run's or the format's own. */
void keel_print_tags(keel_predictor *predictor, const char *path, const char *encoding,
                     int64_t word_column, bool json);

#endif

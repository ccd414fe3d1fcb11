/* What a command knows of how to decode its files, from its flags and from its run. */
#ifndef KEEL_DATA_DECODING_H
#define KEEL_DATA_DECODING_H

#include "base/json.h"

typedef struct keel_decoding {
    const char *encoding;   /* that --encoding names; or NULL */
    const char *sheet;      /* that --sheet names, for as long as files are being opened; or NULL */
    int64_t format_version; /* of the run; or 0 if there is none */
    /* That of the training data, if it was no form of Unicode; else "". Reading it sets this. */
    char of_training[40];
    /* A folder may have thousands of files that are not UTF-8, so only the first get a note. */
    bool is_of_folder;
    int64_t told;
} keel_decoding;

/* Between a decoding and a run's description, so that predicting reads as training did. */
bool keel_store_decoding(keel_memory *memory, const keel_decoding *decoding, json_t *description);
void keel_recall_decoding(const json_t *description, int64_t format_version,
                          keel_decoding *decoding);

#endif

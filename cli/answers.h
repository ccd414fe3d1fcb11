/* What keel predict and keel embed share: opening a model by its name, and its answers for the rows
 * of a file, a batch at a time. */
#ifndef KEEL_CLI_ANSWERS_H
#define KEEL_CLI_ANSWERS_H

#include "device_flags.h"
#include "encoding_flag.h"

#include <keel/texts.h>

typedef struct keel_answer_request {
    const char *model, *data, *prompt;
    keel_dataset_options options;
    int64_t weights, max_length;
    keel_device_request device;
    bool json;
} keel_answer_request;

#define KEEL_ANSWER_FIELD(name) offsetof(keel_answer_request, name)

/* Rows of a table of flags, for a `user` that starts with the request. */
#define KEEL_ANSWER_FLAGS                                                                          \
    {"--text", "COLUMN[,COLUMN]", KEEL_FLAG_TEXT, KEEL_ANSWER_FIELD(options.text),                 \
     "the table's column of texts, or two for pairs"},                                             \
        {"--paths", "COLUMN", KEEL_FLAG_TEXT, KEEL_ANSWER_FIELD(options.paths),                    \
         "the table's column of pictures' paths"},                                                 \
        {"--header", "auto|yes|no", KEEL_FLAG_CHOICE, KEEL_ANSWER_FIELD(options.header),           \
         "whether the table has a header"},                                                        \
        {"--max-length", "N", KEEL_FLAG_COUNT, KEEL_ANSWER_FIELD(max_length),                      \
         "the tokens that a text is cut to; default: the model's own"},                            \
        {"--weights", KEEL_WEIGHTS_CHOICES, KEEL_FLAG_CHOICE, KEEL_ANSWER_FIELD(weights),          \
         "of a pretrained model; default f32. q8_0 is faster"},                                    \
        KEEL_SHEET_FLAG(KEEL_ANSWER_FIELD(options.sheet)),                                         \
        KEEL_ENCODING_FLAG(KEEL_ANSWER_FIELD(options.encoding)),                                   \
        KEEL_DEVICE_FLAGS(KEEL_ANSWER_FIELD(device))

void keel_answer_request_init(keel_answer_request *request);

/* Opens the request's model, which may be a name on the hub, and then makes the CPU the default
 * device, since files are read there. */
keel_predictor *keel_open_requested_model(keel_context *context,
                                          const keel_answer_request *request);

/* Refuses a model that only generates or embeds, by its name as it was typed. */
bool keel_check_predicts(keel_context *context, const char *name, const keel_predictor_info *model);

typedef struct keel_answers {
    keel_predictor *predictor;
    const char *path;
    bool embeds, hides_progress;
    keel_texts *texts;   /* or else */
    keel_inputs *inputs; /* of any other rows */
    const keel_text_rows *text_rows;
    int64_t file_count; /* of the inputs */
    int64_t first, end; /* the rows of the latest batch, among all */
    int64_t cut;        /* the texts so far that were */
} keel_answers;

keel_answers keel_open_answers(keel_predictor *predictor, const keel_answer_request *request,
                               bool embeds);

/* The next rows' predictions or embeddings. NULL at the end, with a note on any texts that were
 * cut; and on an error. */
keel_tensor *keel_next_answers(keel_answers *self);

/* The file that a row of the latest batch came from; or NULL if the rows are no files. */
const char *keel_file_of_answer(const keel_answers *self, int64_t row);

#endif

/* A table to train on, one to hold out, one to predict for, and the values of --target, --ignore,
 * --numbers and --categories. */
#include "data/labelled.h"
#include "fuzz.h"

enum {
    CHOICES = 3, /* of each of --task, --header and --decimal */
    ACROSS_PIECES = CHOICES * CHOICES * CHOICES
};

static const char *unless_empty(keel_span part) {
    return *part.text ? part.text : NULL;
}

bool fuzz_table(keel_context *context, const fuzz_input *input) {
    const keel_span *parts = input->parts;
    int variant = (int)input->variant;
    keel_data_settings settings = {unless_empty(parts[3]),
                                   unless_empty(parts[4]),
                                   unless_empty(parts[5]),
                                   unless_empty(parts[6]),
                                   variant % CHOICES,
                                   variant / CHOICES % CHOICES,
                                   variant / CHOICES / CHOICES % CHOICES};
    (variant == ACROSS_PIECES ? fuzz_write_across_pieces : fuzz_write)("train.csv", parts[0]);
    const char *valid = parts[1].length > 0 ? fuzz_write("valid.csv", parts[1]) : NULL;
    return fuzz_load_labelled(context, "train.csv", valid, &settings) &&
           (parts[2].length == 0 ||
            FUZZ_KEEL("predict", "run", "--data", (char *)fuzz_write("new.csv", parts[2])));
}

/* A table to train on, one to hold out, one to predict for, and the values of --target, --ignore,
 * --numbers and --categories. */
#include "fuzz.h"

enum {
    CHOICES = 3, /* of each of --task, --header and --decimal */
    ACROSS_PIECES = CHOICES * CHOICES * CHOICES,
    FEATURES = 64 /* a bit that sets that option */
};

static const char *unless_empty(keel_span part) {
    return *part.text ? part.text : NULL;
}

bool fuzz_table(keel_context *context, const fuzz_input *input) {
    const keel_span *parts = input->parts;
    int variant = (int)input->variant % FEATURES;
    keel_dataset_options options = fuzz_dataset_options();
    options.target = unless_empty(parts[3]);
    options.ignore = unless_empty(parts[4]);
    options.numbers = unless_empty(parts[5]);
    options.categories = unless_empty(parts[6]);
    options.features = input->variant & FEATURES;
    options.task = variant % CHOICES;
    options.header = variant / CHOICES % CHOICES;
    options.decimal = variant / CHOICES / CHOICES % CHOICES;
    (variant == ACROSS_PIECES ? fuzz_write_across_pieces : fuzz_write)("train.csv", parts[0]);
    options.valid = parts[1].length > 0 ? fuzz_write("valid.csv", parts[1]) : NULL;
    return fuzz_load_dataset(context, "train.csv", &options) &&
           (parts[2].length == 0 ||
            FUZZ_KEEL("predict", "run", "--data", (char *)fuzz_write("new.csv", parts[2])));
}

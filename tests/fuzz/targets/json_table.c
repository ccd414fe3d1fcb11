/* JSON to train on, and more to predict for. Variant 1 gives the first no telling name. */
#include "fuzz.h"

bool fuzz_json_table(keel_context *context, const fuzz_input *input) {
    const keel_span *parts = input->parts;
    keel_dataset_options options = fuzz_dataset_options();
    options.decimal = input->variant / 2 % (KEEL_DECIMAL_COMMA + 1);
    return fuzz_load_dataset(context,
                             fuzz_write(input->variant % 2 ? "train" : "train.jsonl", parts[0]),
                             &options) &&
           (parts[1].length == 0 ||
            FUZZ_KEEL("predict", "run", "--data", (char *)fuzz_write("new.json", parts[1])));
}

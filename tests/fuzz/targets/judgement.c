/* Data of any kind, and the values of --target and --ignore. The variant chooses the file's name.
 */
#include "fuzz.h"

#include <keel/judgement.h>

bool fuzz_judgement(keel_context *context, const fuzz_input *input) {
    static const char *const names[] = {"data", "data.csv", "data.jsonl", "folder/train.txt"};
    const keel_span *parts = input->parts;
    keel_dataset_options options = fuzz_dataset_options();
    options.target = parts[1].length > 0 ? parts[1].text : NULL;
    options.ignore = parts[2].length > 0 ? parts[2].text : NULL;
    const char *path = fuzz_write(names[input->variant % KEEL_COUNT(names)], parts[0]);
    const keel_judgement *judged =
        keel_judge_data(context, strchr(path, '/') ? "folder" : path, &options);
    FUZZ_REQUIRE(!judged == !keel_ok(context));
    FUZZ_REQUIRE(!judged || (judged->kind != KEEL_DATA_AUTO && *judged->reason));
    return judged != NULL;
}

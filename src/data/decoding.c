#include "data/decoding.h"

#include "base/number.h"

bool keel_store_decoding(keel_memory *memory, const keel_decoding *decoding, json_t *description) {
    return !*decoding->of_training || keel_json_set(memory->error, description, "encoding",
                                                    keel_json_string(decoding->of_training));
}

void keel_recall_decoding(const json_t *description, int64_t format_version,
                          keel_decoding *decoding) {
    decoding->format_version = format_version;
    keel_format(decoding->of_training, sizeof decoding->of_training, "%s",
                keel_json_text(description, "encoding"));
}

#include "data/splits.h"

#include "base/ascii.h"

#include <string.h>

keel_data_split keel_choose_split(keel_purpose purpose, const bool present[KEEL_SPLITS]) {
    static const keel_data_split preferences[][KEEL_SPLITS + 1] = {
        [KEEL_FOR_TRAINING] = {KEEL_SPLIT_TRAIN, KEEL_NO_SPLIT},
        [KEEL_FOR_OWN_VALID] = {KEEL_SPLIT_VALID, KEEL_NO_SPLIT},
        [KEEL_FOR_OWN_TEST] = {KEEL_SPLIT_TEST, KEEL_NO_SPLIT},
        [KEEL_FOR_OWN_HELD_OUT] = {KEEL_SPLIT_TEST, KEEL_SPLIT_VALID, KEEL_NO_SPLIT},
        [KEEL_FOR_VALID] = {KEEL_SPLIT_VALID, KEEL_SPLIT_TEST, KEEL_SPLIT_TRAIN, KEEL_NO_SPLIT},
        [KEEL_FOR_TEST] = {KEEL_SPLIT_TEST, KEEL_SPLIT_VALID, KEEL_SPLIT_TRAIN, KEEL_NO_SPLIT},
    };
    const keel_data_split *split = preferences[purpose];
    while (*split != KEEL_NO_SPLIT && !present[*split])
        split++;
    return *split;
}

const char *const *keel_split_words(keel_data_split split) {
    static const char *const words[KEEL_SPLITS][5] = {
        {"train", "training"}, {"val", "valid", "validation", "dev"}, {"test", "testing"}};
    return words[split];
}

bool keel_names_split(const char *name, keel_data_split split) {
    for (const char *const *word = keel_split_words(split); *word; word++)
        for (const char *at = keel_strcasestr(name, *word); at; at = keel_strcasestr(at + 1, *word))
            if ((at == name || !keel_is_letter(at[-1])) && !keel_is_letter(at[strlen(*word)]))
                return true;
    return false;
}

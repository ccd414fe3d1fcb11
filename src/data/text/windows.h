/* The ids of running text, and batches of windows over them. */
#ifndef KEEL_DATA_TEXT_WINDOWS_H
#define KEEL_DATA_TEXT_WINDOWS_H

#include "data/dataset.h"

/* For notes, as in "200 words to train on". */
static inline const char *keel_use_of_split(keel_data_split split) {
    return (const char *[]){"to train on", "held out", "to test on"}[split];
}

/* Ids in as few bytes as their vocabulary allows. A zeroed one has none. */
typedef struct keel_packed_ids {
    keel_tensor *tensor; /* u8 on the CPU, which several may share */
    uint8_t *bytes;
    int64_t width, count;
} keel_packed_ids;

/* They belong to the current scope, unless their tensor is retained. */
keel_packed_ids keel_new_packed_ids(keel_context *context, int64_t count, int64_t vocabulary_size);

static inline void keel_set_packed_id(const keel_packed_ids *ids, int64_t place, int64_t id) {
    for (int64_t byte = 0; byte < ids->width; byte++)
        ids->bytes[place * ids->width + byte] = (uint8_t)(id >> 8 * byte);
}

/* Moves the last `count` to ids of their own, with no copy. */
keel_packed_ids keel_split_off_ids(keel_packed_ids *ids, int64_t count);

typedef enum keel_window_order {
    KEEL_WINDOWS_IN_ORDER, /* one after another, over at least 2 ids */
    /* The same around a ring, from another place in each epoch. It fills its last batch, so that
     * training needs only one plan. */
    KEEL_WINDOWS_AROUND_RING,
    /* Each row of a batch goes on where that of the last ended. The first id follows id 0. */
    KEEL_WINDOWS_IN_STREAMS
} keel_window_order;

/* A batch is ids and the ids after them. It keeps them alive. NULL, with no error, if there are
 * none. */
keel_loader *keel_window_loader(const keel_packed_ids *ids, keel_window_order order, int64_t length,
                                keel_loader_options options);

#endif

/* The sizes that a packed batch is rounded up to, for keel_round_to_bucket. */
#ifndef KEEL_DATA_TEXT_BUCKETS_H
#define KEEL_DATA_TEXT_BUCKETS_H

#include "base/buckets.h"

enum {
    KEEL_TOKEN_BUCKETS = 16, /* which waste about 2% of the blocks' work */
    KEEL_SMALLEST_BUCKET = 16
};

#endif

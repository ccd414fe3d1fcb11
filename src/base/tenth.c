#include "base/tenth.h"

#include "base/philox.h"

/* Far from those of the weights, the loaders and evaluation. */
#define TENTH_STREAM ((uint64_t)1 << 63)

/* Draws rows until a tenth are marked, which takes few more draws than that. */
void keel_mark_tenth(bool *marks, int64_t count, uint64_t seed) {
    int64_t tenth = keel_tenth_of(count);
    uint32_t words[KEEL_PHILOX_WORDS];
    for (uint64_t first = 0; tenth > 0; first += KEEL_PHILOX_LANES) {
        keel_philox(seed, TENTH_STREAM, first, words);
        for (int i = 0; i < KEEL_PHILOX_WORDS && tenth > 0; i += 2) {
            bool *mark = &marks[keel_random_below(words + i, (uint64_t)count)];
            tenth -= !*mark;
            *mark = true;
        }
    }
}

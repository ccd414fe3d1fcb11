#include "generate/sampling.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

static int64_t likeliest(const float *logits, int64_t count) {
    int64_t best = -1;
    float largest = -INFINITY;
    for (int64_t id = 0; id < count; id++) {
        if (logits[id] > largest) {
            largest = logits[id];
            best = id;
        }
    }
    return best;
}

/* The bits of floats that are not negative rise with their values, so these keys put the heaviest
 * first. */
static uint64_t key_of(float weight, int64_t id) {
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return (uint64_t)~bits << 32 | (uint64_t)id;
}

/* Takes the heaviest off the heap, until there are `most` or they weigh `enough`. They collect at
 * its end, the heaviest last; returns where they begin. */
static int64_t take_heaviest(keel_candidates *candidates, const float *weights, int64_t most,
                             double enough, double *total) {
    int64_t left = candidates->count;
    for (*total = 0; left > 0 && candidates->count - left < most &&
                     (*total < enough || left == candidates->count);) {
        uint64_t key = keel_heap_take_least(candidates->items, &left);
        candidates->items[left] = key;
        *total += weights[key & UINT32_MAX];
    }
    return left;
}

int64_t keel_choose_token(keel_memory *memory, keel_candidates *candidates, float *logits,
                          int64_t count, const keel_generate_options *options, double min_p,
                          double draw) {
    int64_t best = likeliest(logits, count);
    if (best < 0 || options->temperature == 0 || isinf(logits[best]) ||
        !KEEL_RESERVE(memory, candidates, count))
        return best;
    bool has_top_k = options->top_k > 0, cuts = has_top_k || options->top_p < 1;
    float largest = logits[best], *weights = logits;
    double total = 0;
    candidates->count = 0;
    for (int64_t id = 0; id < count; id++) {
        weights[id] = expf((float)fmax((logits[id] - largest) / options->temperature, -200));
        total += weights[id];
        candidates->items[candidates->count] = key_of(weights[id], id);
        candidates->count += weights[id] > 0;
        if (cuts && weights[id] > 0)
            keel_heap_raise_last(candidates->items, candidates->count);
    }
    int64_t first = !cuts ? 0
                          : take_heaviest(candidates, weights, has_top_k ? options->top_k : count,
                                          has_top_k ? INFINITY : options->top_p * total, &total);
    for (double enough = options->top_p * total;
         has_top_k && first + 1 < candidates->count &&
         total - weights[candidates->items[first] & UINT32_MAX] >= enough;)
        total -= weights[candidates->items[first++] & UINT32_MAX];
    for (int64_t i = first; min_p > 0 && i < candidates->count; i++) {
        float *weight = &weights[candidates->items[i] & UINT32_MAX];
        total -= *weight < min_p ? *weight : 0;
        *weight = *weight < min_p ? 0 : *weight;
    }
    double left = draw * total;
    for (int64_t i = candidates->count - 1; i >= first; i--) {
        int64_t id = (int64_t)(candidates->items[i] & UINT32_MAX);
        left -= weights[id];
        if (left < 0)
            return id;
    }
    return best;
}

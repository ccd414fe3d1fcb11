/* Arithmetic on sizes. */
#ifndef KEEL_BASE_INTEGER_H
#define KEEL_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t keel_smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t keel_larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t keel_divide_up(int64_t value, int64_t unit) {
    return value / unit + (value % unit > 0);
}

static inline int64_t keel_round_up(int64_t value, int64_t unit) {
    return keel_divide_up(value, unit) * unit;
}

typedef struct keel_range {
    int64_t begin, end;
} keel_range;

/* Part `part` of [0, total) cut into nearly equal parts whose edges are multiples of `unit`. */
static inline keel_range keel_share(int64_t total, int64_t unit, int64_t part, int64_t parts) {
    if (parts == 1)
        return (keel_range){0, total};
    int64_t units = keel_divide_up(total, unit);
    int64_t each = units / parts, extra = units % parts;
    int64_t begin = part * each + keel_smaller(part, extra);
    int64_t end = begin + each + (part < extra);
    return (keel_range){keel_smaller(begin * unit, total), keel_smaller(end * unit, total)};
}

/* The finaliser of SplitMix64: every input bit affects every output bit. */
static inline uint64_t keel_mix_bits(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBu;
    return bits ^ (bits >> 31);
}

#endif

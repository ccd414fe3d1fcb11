/* Conversions between f32 and the two 16-bit formats, rounding to nearest even. They use integer
 * arithmetic, so the processor's denormal mode does not affect them. */
#ifndef KEEL_BASE_HALF_H
#define KEEL_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t keel_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float keel_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* value / 2^shift, to nearest even. */
static inline uint32_t keel_shift_rounding(uint32_t value, uint32_t shift) {
    return (value + (1u << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

static inline float keel_from_bf16(uint16_t half) {
    return keel_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t keel_to_bf16(float value) {
    uint32_t bits = keel_float_bits(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)keel_shift_rounding(bits, 16);
}

static inline float keel_from_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00)
        return keel_float_from_bits(sign | 0x7F800000 | magnitude << 13);
    if (magnitude < 0x400)
        return keel_float_from_bits(sign | keel_float_bits((float)magnitude * 0x1p-24f));
    return keel_float_from_bits(sign | ((magnitude << 13) + ((127u - 15) << 23)));
}

static inline uint16_t keel_to_f16(float value) {
    uint32_t bits = keel_float_bits(value);
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF, exponent = magnitude >> 23;
    if (magnitude > 0x7F800000)
        return (uint16_t)(sign | 0x7E00);
    if (exponent >= 127 + 16)
        return (uint16_t)(sign | 0x7C00);
    if (exponent >= 127 - 14)
        return (uint16_t)(sign | keel_shift_rounding(magnitude - ((127u - 15) << 23), 13));
    if (exponent < 127 - 25)
        return (uint16_t)sign;
    return (uint16_t)(sign |
                      keel_shift_rounding((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent));
}

#endif

/* Reading a JSON number byte by byte, and judging it against bounds, exactly and in decimal. */
#ifndef KEEL_TEXT_SCHEMA_NUMERAL_H
#define KEEL_TEXT_SCHEMA_NUMERAL_H

#include <stdbool.h>
#include <stdint.h>

/* A count of 1e-18. */
__extension__ typedef __int128 keel_fixed;

typedef struct keel_numbers {
    long double lowest, highest; /* inclusive; each is a double or a 64-bit integer, or infinite */
    int64_t multiple;            /* 1 for integers, and 0 for any number */
    keel_fixed low, high;        /* set by keel_fix_numbers */
    bool is_bounded;             /* likewise: the value matters, so there can be no exponent */
} keel_numbers;

/* The least number above `bound` that no validator takes for equal to it. */
long double keel_just_above(long double bound);

/* Readies the numbers for the functions below. False if none of them can be written. */
bool keel_fix_numbers(keel_numbers *numbers);

/* A zeroed one has read nothing. It has no padding. */
typedef struct keel_numeral {
    uint64_t whole, fraction;
    int16_t stage, digits; /* of the part that is being read */
    int32_t is_negative;
} keel_numeral;

/* False, with no change, if the byte cannot go on with the number. Without `keeps_value`, numerals
 * of one layout are the same, and serve only for numbers that are not bounded. */
bool keel_numeral_read(keel_numeral *numeral, uint8_t byte, bool keeps_value);

/* Whether it can become one of the numbers; and whether it is one as it stands. */
bool keel_numeral_leads_to(const keel_numeral *numeral, const keel_numbers *numbers);
bool keel_numeral_is_among(const keel_numeral *numeral, const keel_numbers *numbers);

#endif

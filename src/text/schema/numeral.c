/* Validators read a number with a point as a double. Rounding keeps order, so a decimal that lies
 * within the bounds' shortest decimals lies within the bounds as a double too. That fails only
 * where integers are not all doubles, and so a bounded number that large has no point. */
#include "text/schema/numeral.h"

#include "base/ascii.h"
#include "base/number.h"

#include <math.h>
#include <stdlib.h>

#define ONE ((keel_fixed)1000000000000000000)
#define LARGEST (ONE * ONE * 10 - 1)
#define FIRST_WITHOUT_POINT (ONE * 1000000000000000)

enum {
    START,
    AFTER_SIGN,
    AFTER_ZERO,
    IN_WHOLE,
    AFTER_POINT,
    IN_FRACTION,
    AFTER_E,
    AFTER_EXPONENT_SIGN,
    IN_EXPONENT
};

enum {
    WHOLE_DIGITS = 19,
    FIXED_DIGITS = 18,
    FRACTION_DIGITS = 24,
    EXPONENT_DIGITS = 2
};

long double keel_just_above(long double bound) {
    return fabsl(bound) < 0x1p53L ? nextafter((double)bound, INFINITY) : bound + 1;
}

static keel_fixed power_of_ten(long exponent) {
    keel_fixed power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

static keel_fixed round_up(long double bound) {
    long double size = fabsl(bound);
    keel_fixed sign = bound < 0 ? -1 : 1, digits = 0;
    if (size >= 1e19L)
        return bound < 0 ? -LARGEST : LARGEST + 1;
    if (size == floorl(size))
        return sign * (uint64_t)size * ONE;
    keel_number_text shortest = keel_shortest_double((double)size);
    const char *at = shortest.text, *point = strchr(at, '.');
    for (; *at && *at != 'e'; at++)
        digits = *at == '.' ? digits : digits * 10 + (*at - '0');
    long shift = FIXED_DIGITS + (*at ? strtol(at + 1, NULL, 10) : 0) - (point ? at - point - 1 : 0);
    keel_fixed divisor = power_of_ten(shift < -30 ? 30 : -shift);
    return sign * ((digits * power_of_ten(shift) + (sign > 0 ? divisor - 1 : 0)) / divisor);
}

/* Whether one of the numbers that has this sign has a size from `first` to `last`. */
static bool has_size(const keel_numbers *numbers, bool is_negative, keel_fixed first,
                     keel_fixed last) {
    keel_fixed low = is_negative ? -numbers->high : numbers->low,
               high = is_negative ? -numbers->low : numbers->high;
    first = first > low ? first : low;
    first = first > 0 ? first : is_negative; /* a model that wants a minus is not left with -0 */
    keel_fixed step = numbers->multiple > 0          ? numbers->multiple * ONE
                      : first >= FIRST_WITHOUT_POINT ? ONE
                                                     : 1;
    return (first + step - 1) / step * step <= (last < high ? last : high);
}

bool keel_fix_numbers(keel_numbers *numbers) {
    numbers->low = round_up(numbers->lowest);
    numbers->high = -round_up(-numbers->highest);
    numbers->is_bounded =
        isfinite(numbers->lowest) || isfinite(numbers->highest) || numbers->multiple > 1;
    return has_size(numbers, false, 0, LARGEST) || has_size(numbers, true, 0, LARGEST);
}

static bool read_digit(keel_numeral *self, unsigned digit, bool keeps_value) {
    int stage = self->stage <= AFTER_SIGN    ? (digit == 0 ? AFTER_ZERO : IN_WHOLE)
                : self->stage <= IN_WHOLE    ? IN_WHOLE
                : self->stage <= IN_FRACTION ? IN_FRACTION
                                             : IN_EXPONENT;
    int most = stage <= IN_WHOLE      ? WHOLE_DIGITS
               : stage == IN_FRACTION ? FRACTION_DIGITS
                                      : EXPONENT_DIGITS;
    if (self->stage == AFTER_ZERO || self->digits == most)
        return false;
    self->stage = (int16_t)stage;
    self->digits++;
    if (keeps_value && stage == IN_WHOLE)
        self->whole = self->whole * 10 + digit;
    if (keeps_value && stage == IN_FRACTION && self->digits <= FIXED_DIGITS)
        self->fraction += digit * (uint64_t)power_of_ten(FIXED_DIGITS - self->digits);
    return true;
}

bool keel_numeral_read(keel_numeral *numeral, uint8_t byte, bool keeps_value) {
    if (keel_is_digit((char)byte))
        return read_digit(numeral, (unsigned)(byte - '0'), keeps_value);
    int stage = numeral->stage;
    bool is_whole = stage == AFTER_ZERO || stage == IN_WHOLE;
    int next = byte == '-' && stage == START                                        ? AFTER_SIGN
               : byte == '.' && is_whole                                            ? AFTER_POINT
               : (byte == 'e' || byte == 'E') && (is_whole || stage == IN_FRACTION) ? AFTER_E
               : (byte == '-' || byte == '+') && stage == AFTER_E ? AFTER_EXPONENT_SIGN
                                                                  : START;
    if (next == START)
        return false;
    numeral->is_negative |= next == AFTER_SIGN;
    numeral->stage = (int16_t)next;
    numeral->digits = 0;
    return true;
}

static keel_fixed size_of(const keel_numeral *self) {
    return self->whole * ONE + self->fraction;
}

bool keel_numeral_leads_to(const keel_numeral *numeral, const keel_numbers *numbers) {
    int stage = numeral->stage;
    if (numbers->multiple > 0 &&
        (stage > IN_WHOLE || (stage == AFTER_ZERO && numeral->is_negative)))
        return false;
    if (!numbers->is_bounded)
        return true;
    keel_fixed size = size_of(numeral), width = ONE;
    if (stage == AFTER_SIGN)
        return has_size(numbers, true, 0, LARGEST);
    if (stage > IN_WHOLE)
        return stage <= IN_FRACTION && numeral->digits <= FIXED_DIGITS &&
               size < FIRST_WITHOUT_POINT &&
               has_size(numbers, numeral->is_negative, size,
                        size + power_of_ten(FIXED_DIGITS - numeral->digits) - 1);
    for (int digits = numeral->digits; digits <= (stage == AFTER_ZERO ? 1 : WHOLE_DIGITS);
         digits++, size *= 10, width *= 10)
        if (has_size(numbers, numeral->is_negative, size, size + width - 1))
            return true;
    return false;
}

bool keel_numeral_is_among(const keel_numeral *numeral, const keel_numbers *numbers) {
    return numeral->digits > 0 &&
           (!numbers->is_bounded ||
            has_size(numbers, numeral->is_negative, size_of(numeral), size_of(numeral)));
}

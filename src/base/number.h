/* Numbers to and from text, the same whatever locale the host program has set. */
#ifndef KEEL_BASE_NUMBER_H
#define KEEL_BASE_NUMBER_H

#include "base/error.h"

/* The whole of `text` must be the number. */
bool keel_parse_integer(const char *text, int64_t *value);
bool keel_parse_real(const char *text, double *value);

/* snprintf and vsnprintf in the C locale. */
int keel_format(char *buffer, size_t size, const char *format, ...) KEEL_PRINTF(3);
int keel_format_list(char *buffer, size_t size, const char *format, va_list arguments);

typedef struct keel_number_text {
    char text[32];
} keel_number_text;

/* The fewest digits that read back as the same f32. A whole number below 1e15 has no exponent. */
keel_number_text keel_shortest(float value);

/* The same for an f64. */
keel_number_text keel_shortest_double(double value);

#endif

/* What a table's cell says: a number as people write them, a missing value, or text. Training and
 * prediction both read cells here, so they agree. */
#ifndef KEEL_FEATURES_CELL_H
#define KEEL_FEATURES_CELL_H

#include "base/number.h"
#include "base/text.h"

#include <math.h>

/* Without spaces, tabs, line ends and no-break spaces at either end. */
keel_span keel_trim(keel_span cell);

/* Whether a trimmed cell is a number, with `mark` as its decimal mark: '.' or ','. It may have a
 * sign or accountants' brackets, groups of thousands, an exponent, a currency sign or a percent
 * sign. The value is right to 15 digits, and may be infinite. */
bool keel_read_number(keel_span cell, char mark, double *value);

static inline char keel_other_mark(char mark) {
    return mark == ',' ? '.' : ',';
}

/* The value under `mark`; or if that is neither '.' nor ',', under `likely` or else the other. NaN
 * if it is no number. */
double keel_number_under(keel_span cell, char mark, char likely);

/* The cause in an error about a number that an f32 cannot hold. */
#define KEEL_TOO_LARGE "too large: the limit is 3.4e38"

/* Whether it is digits and decimal marks that start with a needless zero, as 007 and 038.10 do. */
bool keel_is_code(keel_span cell);

typedef enum keel_absence {
    KEEL_PRESENT,
    KEEL_MAYBE_MISSING, /* a spelling such as "none" or "-", which can also name a class */
    KEEL_MISSING
} keel_absence;

/* What a cell is among numbers. */
keel_absence keel_cell_absence(keel_span trimmed);

/* Whether it is what people write for a number that is still to come, such as TBD. Only the inputs
 * of rows of features take that for missing. */
bool keel_is_awaited(keel_span trimmed);

/* Whether it is a missing value among words too: empty, or what only a program writes, such as
 * #N/A. */
bool keel_is_always_gap(keel_span trimmed);

/* Whether two names of columns are the same but for letter case and surrounding space; and, if
 * `loosely`, for the spaces, dots, dashes and underscores within them too. */
bool keel_same_name(const char *a, const char *b, bool loosely);

/* Which of the names is `wanted`: exactly, or else the first that is the same name or is spelt
 * alike. -1 if none. */
int64_t keel_find_name(const char *const *names, int64_t count, const char *wanted);

/* The value under a decimal point, or else under a decimal comma; NaN if it is no number. */
double keel_any_number(keel_span cell);

static inline bool keel_is_number(const char *cell) {
    return !isnan(keel_any_number(keel_span_of(cell)));
}

/* In place, for the Latin, Greek and Cyrillic alphabets. */
void keel_lower_case(char *text);

#endif

/* A number as a log writes it: "1e-3", "nanms", "97.5%", "0,382", "1,024", "0:01:23". */
#ifndef KEEL_CLI_REPORT_LOG_VALUE_H
#define KEEL_CLI_REPORT_LOG_VALUE_H

#include "base/text.h"

typedef struct keel_log_value {
    double number;
    double unit;     /* its size, such as 0.001 for "ms"; or 0 for none */
    double decimal;  /* of "1,024" or "1.024", the reading with a decimal comma; or NaN */
    char mark;       /* the decimal mark that `number` was read with, if it has one; or 0 */
    bool has_groups; /* of thousands, surely, between commas */
    bool is_clock;
} keel_log_value;

/* Reads from text that ends with a zero or a line end. Returns where the value ends, or NULL if
 * none starts here. A rate's unit, as in "5it/s", is left for the caller. */
const char *keel_read_log_value(const char *at, keel_log_value *value);

#endif

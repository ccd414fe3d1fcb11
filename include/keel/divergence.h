/* Finding the op at which a run stopped being finite.
 *
 * An optimizer fails with KEEL_ERROR_DIVERGED, and changes nothing, when its loss is not finite, or
 * a gradient is not and the loss scale cannot fall. The message is a report; these calls give the
 * same as data. The library owns the structs, and later versions may add fields at their ends. */
#ifndef KEEL_DIVERGENCE_H
#define KEEL_DIVERGENCE_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef enum keel_cause {
    KEEL_CAUSE_UNKNOWN = 0,
    KEEL_CAUSE_F16_OVERFLOW = 1,
    KEEL_CAUSE_OVERFLOW = 2, /* of a wider dtype */
    KEEL_CAUSE_LOG_OF_ZERO = 3,
    KEEL_CAUSE_DIVISION_BY_ZERO = 4,
    KEEL_CAUSE_DOMAIN = 5,   /* such as the square root of a negative number */
    KEEL_CAUSE_BAD_DATA = 6, /* an input of the step held NaN or an infinity */
    KEEL_CAUSE_GROWING_WEIGHTS = 7,
    KEEL_CAUSE_MASK = 8 /* a deliberate infinity reached a place where it counts */
} keel_cause;

typedef struct keel_tensor_summary {
    const char *name; /* of a parameter or buffer; otherwise "" */
    int64_t dtype;    /* a keel_dtype */
    int64_t rank, shape[KEEL_MAX_RANK];
    double min, max; /* of the finite values; NaN if there are none */
    int64_t nans, positive_infinities, negative_infinities, zeros;
} keel_tensor_summary;

typedef struct keel_divergence {
    int64_t step;       /* the optimizer's, counted from 1 */
    const char *op;     /* the earliest one whose bad value reached the loss or a gradient */
    const char *module; /* its path, or "" */
    int64_t backward;   /* nonzero if it went wrong in its gradient */
    int64_t cause;      /* the likely one: a keel_cause */
    const char *advice; /* the cause in words */
    int64_t input_count;
} keel_divergence;

/* NULL unless a KEEL_ERROR_DIVERGED stands. All three last until it is cleared. */
KEEL_API const keel_divergence *keel_divergence_report(const keel_context *context);
KEEL_API const keel_tensor_summary *keel_divergence_input(const keel_context *context, int index);
KEEL_API const keel_tensor_summary *keel_divergence_output(const keel_context *context);

/* Switches the check, which is on at first, and returns the earlier setting. */
KEEL_API bool keel_set_divergence_check(keel_context *context, bool enabled);

KEEL_END_DECLARATIONS

#endif

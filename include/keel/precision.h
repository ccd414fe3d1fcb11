/* Mixed precision and loss scaling. docs/precision.md lists what each op does. */
#ifndef KEEL_PRECISION_H
#define KEEL_PRECISION_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* With KEEL_BF16 or KEEL_F16, matrix products round their operands and results to that dtype, and
 * ops that need range or precision give f32. KEEL_F32, the default, turns that off. Weights, their
 * gradients and optimizer state stay as they are. Returns the earlier setting. */
KEEL_API keel_dtype keel_set_precision(keel_context *context, keel_dtype precision);
KEEL_API keel_dtype keel_precision(const keel_context *context);

/* An optimizer scales a loss that was computed under f16, from 65536 with a growth interval of
 * 2000. A gradient that is not finite then skips the step and halves the scale, down to 1; that
 * many steps in a row without one double it. keel_grad shows the scaled gradient.
 *
 * This call starts the scaling afresh with other settings, whatever the precision. A scale of 0
 * turns it off. */
KEEL_API void keel_optimizer_set_loss_scale(keel_optimizer *optimizer, double scale,
                                            int64_t growth_interval);

/* The scale of the next step, which is 1 with scaling off; and the steps skipped so far. */
KEEL_API double keel_optimizer_loss_scale(keel_optimizer *optimizer);
KEEL_API int64_t keel_optimizer_skipped_steps(keel_optimizer *optimizer);

KEEL_END_DECLARATIONS

#endif

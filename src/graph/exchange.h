/* Summing gradients over the ranks while the backward pass goes on.
 *
 * A round is an agreement, a sum for each bucket, and a closing sum that says whether any rank has
 * failed meanwhile. Only the last is waited for. Once a round is open, every rank issues all of it,
 * a rank that has failed too. A run that is scattered counts as one bucket.
 *
 * The other two collective kernels wait, and each opens with an agreement of its own. */
#ifndef KEEL_GRAPH_EXCHANGE_H
#define KEEL_GRAPH_EXCHANGE_H

#include "tensor/recorder.h"
#include "tensor/tensor.h"

/* Runs a launch whose kernel is collective. */
bool keel_run_collective(keel_context *context, const keel_launch *launch, keel_error *failure);

/* Keeps the open round's sums moving. */
bool keel_advance_exchange(keel_context *context, keel_error *failure);

/* Ends any round that an error has left open. It must come while the gradients' memory lasts. */
void keel_abandon_exchange(keel_context *context);

static inline bool keel_run_untimed_launch(keel_context *context, keel_device *device,
                                           const keel_launch *launch, keel_error *failure) {
    if (keel_kernel_of(launch)->is_collective)
        return keel_run_collective(context, launch, failure);
    device->interface->launch(device, launch);
    return !context->ranks.round.is_open || keel_advance_exchange(context, failure);
}

bool keel_run_timed_launch(keel_context *context, keel_device *device, const keel_launch *launch,
                           keel_error *failure);

/* Runs any launch. Returns false if the launches that follow must not run, with the reason in
 * `failure`, which may be the context's own error. */
static inline bool keel_run_launch(keel_context *context, keel_device *device,
                                   const keel_launch *launch, keel_error *failure) {
    return keel_records_ops(context->recorder)
               ? keel_run_timed_launch(context, device, launch, failure)
               : keel_run_untimed_launch(context, device, launch, failure);
}

#endif

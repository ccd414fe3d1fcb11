#include "graph/submit.h"

#include "graph/exchange.h"
#include "graph/inspect.h"
#include "graph/journal.h"
#include "graph/trace.h"

static bool has_work(const keel_launch *launch) {
    for (int i = 0; i < launch->output_count; i++)
        if (keel_shape_count(&launch->outputs[i].shape) > 0)
            return true;
    return launch->output_count == 0;
}

static bool is_skipped_init(const keel_context *context, const keel_launch *launch) {
    bool is_skipped = context->skips_init && launch->output_count > 0;
    for (int i = 0; is_skipped && i < launch->output_count; i++)
        is_skipped = launch->outputs[i].storage->lacks_values;
    return is_skipped;
}

/* The device of the views and of `device`, which may be NULL. It is an error if they are on two, or
 * outside a trace if one has no values. */
static keel_device *check_operands(keel_context *context, const char *op, keel_device *device,
                                   int count, const keel_view *views) {
    for (const keel_view *view = views; view < views + count; view++) {
        const keel_storage *storage = view->storage;
        if (!storage)
            continue;
        if (device && storage->device != device)
            keel_raise(context, KEEL_ERROR_DEVICE, "%s: one tensor is on %s and another on %s", op,
                       device->name, storage->device->name);
        if (!storage->buffer && !context->tracing)
            keel_check_computed(context, op, storage);
        device = storage->device;
    }
    return device;
}

static bool commits(const keel_journal *journal, const keel_launch *launch) {
    return keel_kernel_of(launch)->is_collective ||
           (launch->origin.pass == KEEL_PASS_UPDATE && launch->output_count > 0 &&
            launch->outputs->storage->made_at < journal->opened_at);
}

/* An update that has begun is finished: no journal may have kept the weights, and other ranks go on
 * with theirs. */
static bool tell_journals(keel_context *context, const keel_launch *launch) {
    keel_journal *journal = context->journal;
    if (journal->is_step && !journal->is_updating && !context->tracing && !context->inspector)
        keel_take_interrupt(context, &context->error);
    journal->is_updating |= commits(journal, launch);
    keel_journal_note_launch(context, launch);
    return keel_usable(context);
}

bool keel_submit(keel_context *context, const char *op, keel_launch *launch) {
    if (!keel_usable(context) || !has_work(launch) || is_skipped_init(context, launch))
        return keel_usable(context);
    launch->origin = context->origin;
    launch->origin.range = context->ranges.path;
    if (!launch->origin.op)
        launch->origin.op = op;
    op = launch->origin.op;
    keel_device *device = check_operands(context, op, NULL, launch->input_count, launch->inputs);
    device = check_operands(context, op, device, launch->output_count, launch->outputs);
    if (!device || !keel_usable(context) || (context->journal && !tell_journals(context, launch)) ||
        (context->tracing && !keel_trace_launch(context->tracing, launch)))
        return false;
    if (context->inspector)
        keel_inspect_launch(context->inspector, device, launch);
    else if (!context->tracing)
        keel_run_launch(context, device, launch, &context->error);
    for (int i = 0; i < launch->output_count; i++)
        keel_storage_mark_written(context, launch->outputs[i].storage);
    return keel_collect(context, device, context->inspector != NULL);
}

bool keel_submit_copy(keel_context *context, const char *op, keel_view to, keel_view from) {
    keel_instruction program[2];
    keel_launch launch = keel_copy_launch(&to, &from, program);
    return keel_submit(context, op, &launch);
}

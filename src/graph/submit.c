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

static bool check_operands(keel_context *context, const keel_launch *launch) {
    for (int i = 0; i < launch->input_count; i++)
        keel_check_computed(context, launch->origin.op, launch->inputs[i].storage);
    for (int i = 0; i < launch->output_count; i++)
        keel_check_computed(context, launch->origin.op, launch->outputs[i].storage);
    return keel_usable(context);
}

/* NULL if the operands are on two. */
static keel_device *find_device(keel_context *context, const keel_launch *launch) {
    keel_device *device = NULL;
    for (int i = 0; i < keel_operand_count(launch); i++) {
        int output = i - launch->input_count;
        const keel_storage *storage =
            (output < 0 ? launch->inputs[i] : launch->outputs[output]).storage;
        if (storage && device && storage->device != device)
            return KEEL_FAIL(context, KEEL_ERROR_DEVICE,
                             "%s: one tensor is on %s and another on %s", launch->origin.op,
                             device->name, storage->device->name);
        device = storage ? storage->device : device;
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
    keel_device *device = find_device(context, launch);
    if (!device || (!context->tracing && !check_operands(context, launch)) ||
        (context->journal && !tell_journals(context, launch)) ||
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

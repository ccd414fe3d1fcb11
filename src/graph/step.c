#include "graph/step.h"

#include "base/options.h"
#include "graph/journal.h"
#include "graph/tape.h"

static const keel_step_options default_options = {.max_plans = 8, .recheck = 1};

void keel_step_options_init(keel_step_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

/* Frees the cached plans from `*link` on. */
static void drop_plans(keel_step *step, keel_cached_plan **link) {
    while (*link) {
        keel_cached_plan *entry = *link;
        *link = entry->next;
        for (int i = 0; i < step->call.input_count; i++)
            keel_release(entry->inputs[i].leaf);
        keel_plan_free(entry->plan);
        keel_free(&step->object.context->memory, entry);
    }
}

static void clear_step(keel_object *object) {
    keel_step *step = (keel_step *)object;
    drop_plans(step, &step->plans);
    keel_free(&object->context->memory, step->dot.items);
}

keel_step *keel_step_new(keel_context *context, keel_step_function function, void *user,
                         int input_count, int output_count, const keel_step_options *options) {
    keel_step_options settings = default_options;
    if (!keel_usable(context) || !keel_options_read(&context->error, "keel_step_options", &settings,
                                                    sizeof settings, options))
        return NULL;
    if (!function || settings.max_plans < 1)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "step: needs a function, and room for 1 plan or more");
    if ((unsigned)input_count > KEEL_MAX_STEP_TENSORS ||
        (unsigned)output_count > KEEL_MAX_STEP_TENSORS)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "step: %d inputs and %d outputs must each be between 0 and %d",
                         input_count, output_count, KEEL_MAX_STEP_TENSORS);
    keel_step *step = keel_object_new(context, sizeof *step, clear_step);
    if (step) {
        step->call = (keel_step_call){context,     function,     user,
                                      input_count, output_count, settings.recheck != 0};
        step->settings = settings;
    }
    return step;
}

void keel_step_free(keel_step *step) {
    keel_object_disown(step);
}

void keel_set_variant(keel_context *context, int64_t variant) {
    if (keel_check_not_tracing(context, "set_variant", "Call it before the step."))
        context->variant = variant;
}

/* With no trace to go by, the plan is known by all that is outside the function. */
static bool fits(const keel_cached_plan *entry, const keel_step_call *call) {
    for (int i = 0; i < call->input_count; i++) {
        const keel_tensor *input = call->inputs[i];
        keel_view view = entry->inputs[i].view;
        view.storage = input->view.storage;
        view.offset = input->view.offset;
        if (!keel_view_equal(&view, &input->view) ||
            entry->inputs[i].device != keel_device_of(input) ||
            entry->inputs[i].read_only != input->view.storage->read_only ||
            entry->inputs[i].leaf != (input->requires_grad ? input : NULL))
            return false;
    }
    const keel_graph *graph = entry->plan->graph;
    for (int64_t i = 0; i < graph->leaves.count; i++) {
        const keel_leaf_state *state = &graph->leaves.items[i];
        if (state->leaf->gradient_kinds != state->kinds_before)
            return false;
    }
    return graph->has_aliases == keel_find_aliases(graph, call->inputs);
}

/* Takes over the graph. */
static keel_cached_plan *make_plan(keel_step *step, const keel_step_call *call, keel_graph *graph) {
    keel_context *context = call->context;
    /* Room is made first, so that two arenas need not exist at once. */
    keel_cached_plan **link = &step->plans;
    for (int64_t kept = 1; *link && kept < step->settings.max_plans; kept++)
        link = &(*link)->next;
    drop_plans(step, link);

    keel_phase_begin(context, "capture a step");
    keel_plan *plan = keel_plan_new(graph, step->shared_arena);
    keel_range_end(context);
    keel_cached_plan *entry =
        plan ? keel_allocate(&context->memory,
                             sizeof *entry + (size_t)call->input_count * sizeof entry->inputs[0])
             : NULL;
    if (!entry) {
        keel_plan_free(plan);
        return NULL;
    }
    *entry = (keel_cached_plan){step->plans, plan, keel_current_mode(context)};
    for (int i = 0; i < call->input_count; i++) {
        keel_tensor *input = call->inputs[i];
        entry->inputs[i].view = input->view;
        entry->inputs[i].device = keel_device_of(input);
        entry->inputs[i].read_only = input->view.storage->read_only;
        entry->inputs[i].leaf = input->requires_grad ? keel_hold(input) : NULL;
    }
    step->info.plans_made++;
    return step->plans = entry;
}

/* The plan that follows the trace, or with no trace the one that fits; or NULL. */
static keel_cached_plan *find_plan(keel_step *step, const keel_step_call *call, keel_graph *trace) {
    for (keel_cached_plan **link = &step->plans; *link; link = &(*link)->next) {
        keel_cached_plan *entry = *link;
        if (keel_is_current_mode(call->context, entry->mode) &&
            (trace ? keel_plan_follow(entry->plan, trace) : fits(entry, call))) {
            *link = entry->next;
            entry->next = step->plans;
            return step->plans = entry;
        }
    }
    return NULL;
}

static bool check_inputs(const keel_step *step, keel_tensor *const *inputs) {
    keel_context *context = step ? step->object.context : NULL;
    if (context)
        keel_settle(context);
    if (context && context->skips_init)
        keel_raise(context, KEEL_ERROR_STATE, "step: cannot run under keel_set_skip_init");
    for (int i = 0; keel_usable(context) && i < step->call.input_count; i++) {
        if (!inputs || keel_tensor_context(inputs[i]) != context)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "step: input %d is NULL, or belongs to another context", i);
        if (inputs[i]->node && !context->tracing)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "step: no gradient can flow out through input %d, which is a result "
                               "of %s; use keel_detach",
                               i, inputs[i]->node->origin.op);
        if (!context->tracing)
            keel_check_computed(context, "step", inputs[i]->view.storage);
    }
    return keel_usable(context);
}

static uint64_t revision_for(const keel_step_call *call) {
    return call->context->revision + (call->rechecks ? 0 : call->context->settings_revision);
}

/* It calls the function at most once, since that may count its calls. */
static keel_cached_plan *choose_plan(keel_step *step, const keel_step_call *call) {
    keel_context *context = call->context;
    if (step->revision != revision_for(call) || step->is_outdated)
        drop_plans(step, &step->plans);
    step->is_outdated = false;
    keel_cached_plan *entry = call->rechecks ? NULL : find_plan(step, call, NULL);
    if (entry)
        return entry;
    keel_range_begin(context, "trace a step");
    keel_graph *trace = keel_trace(call);
    entry = trace && call->rechecks ? find_plan(step, call, trace) : NULL;
    if (entry)
        keel_graph_free(trace);
    keel_range_end(context);
    step->revision = revision_for(call);
    return entry || !trace ? entry : make_plan(step, call, trace);
}

/* Trades a held output for one of the current scope, with no gradient. A result that nothing else
 * holds takes no memory for that, so a step that has updated its weights does not fail here. */
static keel_tensor *hand_over(keel_tensor *output) {
    bool is_alone = output && output->references == 1 && !output->is_literal;
    if (is_alone && output->node) {
        keel_node_release(output->context, output->node);
        output->node = NULL;
        output->requires_grad = false;
    }
    keel_tensor *result =
        is_alone && !output->requires_grad ? keel_own(output) : keel_detach(output);
    keel_release(output);
    return result;
}

/* Like a replay, a call that fails changes nothing, and uses up no random numbers. */
static void call_directly(const keel_step_call *call, keel_tensor **outputs) {
    keel_context *context = call->context;
    uint64_t next_stream = context->random.next_stream;
    if (!KEEL_RESERVE(&context->memory, &context->scopes,
                      context->scopes.count + call->output_count))
        return;
    keel_journal journal;
    keel_journal_open(context, &journal, true);
    journal.is_sealed = context->tracing != NULL;
    keel_scope scope = keel_scope_begin(context);
    if (keel_usable(context))
        call->function(call->inputs, outputs, call->user);
    for (int i = 0; i < call->output_count; i++)
        keel_hold(outputs[i]);
    keel_scope_end(scope);
    for (int i = 0; i < call->output_count; i++)
        outputs[i] = hand_over(outputs[i]);
    keel_journal_close(&journal, KEEL_UNDO_IF_FAILED);
    if (!keel_usable(context))
        context->random.next_stream = next_stream;
}

bool keel_step_run(keel_step *step, keel_tensor *const *inputs, keel_tensor **outputs) {
    if (!step)
        return false;
    keel_step_call call = step->call;
    call.inputs = inputs;
    if (!outputs && call.output_count > 0)
        return KEEL_REFUSE(call.context, KEEL_ERROR_ARGUMENT,
                           "step: it has outputs, and the array for them is NULL");
    keel_object_hold(step); /* The function may free it. */
    /* Apart from the caller's array, which may be that of the inputs too. */
    keel_tensor *results[KEEL_MAX_STEP_TENSORS] = {0};
    if (check_inputs(step, inputs)) {
        /* Inside another step's trace, this one is simply part of it. */
        bool direct = step->settings.eager || call.context->tracing;
        keel_cached_plan *entry = direct ? NULL : choose_plan(step, &call);
        if (direct)
            call_directly(&call, results);
        else if (entry)
            keel_plan_run(entry->plan, inputs, results);
    }
    for (int i = 0; outputs && i < call.output_count; i++)
        outputs[i] = keel_usable(call.context) ? results[i] : NULL;
    keel_object_release(step);
    return keel_usable(call.context);
}

bool keel_step_prepare(keel_step *step, keel_tensor *const *inputs) {
    if (!check_inputs(step, inputs))
        return false;
    keel_step_call call = step->call;
    call.inputs = inputs;
    return step->settings.eager || call.context->tracing || choose_plan(step, &call);
}

void keel_step_recheck(keel_step *step) {
    if (step && !step->settings.recheck)
        step->is_outdated = true;
}

const keel_step_info *keel_step_describe(keel_step *step) {
    if (!step)
        return NULL;
    keel_step_info *info = &step->info;
    *info = (keel_step_info){.plans_made = info->plans_made};
    for (const keel_cached_plan *entry = step->plans; entry; entry = entry->next)
        info->plans++;
    if (!step->plans)
        return info;
    const keel_plan *plan = step->plans->plan;
    info->traced_kernels = plan->graph->tasks.count;
    info->kernels = plan->tasks.count;
    info->arena_bytes = (int64_t)plan->arena_bytes;
    for (int64_t i = 0; i < plan->packings.count; i++)
        info->packed_bytes += (int64_t)plan->packings.items[i]->packed->bytes;
    return info;
}

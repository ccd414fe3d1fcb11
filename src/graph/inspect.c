#include "graph/inspect.h"

#include <math.h>

/* What is known of one op, from its inputs on. */
typedef struct event {
    keel_finding finding;
    bool elementwise;
    bool infinite_constant;
    int64_t infinities; /* among the inputs, counted over the result's positions */
    int64_t inherited;  /* the finding behind a bad input; or -1 */
    int standing;       /* how strongly that input is suspected */
    bool from_outside;  /* that input has no finding */
} event;

/* A parameter that starts at zero, as a bias does, has not grown until it passes this. */
#define SMALLEST_START 0.1

static void note_growth(keel_inspector *inspector, const keel_storage *storage,
                        const keel_tensor_summary *summary) {
    double now = keel_magnitude(summary),
           factor = now / fmax(storage->first_magnitude, SMALLEST_START);
    if (storage->measured && factor > inspector->growth.factor)
        inspector->growth = (keel_growth){summary->name, storage->first_magnitude, now, factor};
}

/* From the least suspect: a mask; -inf alone, which may be a mask made with a logarithm; the rest.
 */
static int standing_of(const keel_tensor_summary *summary, const keel_finding *finding) {
    bool only_negative = summary->nans == 0 && summary->positive_infinities == 0;
    if (finding ? finding->blame == KEEL_BLAME_MASK : only_negative)
        return 1;
    return only_negative ? 2 : 3;
}

static void add_input(keel_inspector *inspector, event *self, const keel_view *view,
                      int64_t positions) {
    keel_tensor_summary summary = keel_summarize(view);
    const keel_storage *storage = view->storage;
    if (self->finding.input_count < KEEL_REPORTED_INPUTS)
        self->finding.inputs[self->finding.input_count++] = summary;
    note_growth(inspector, storage, &summary);
    if (!keel_is_bad(&summary))
        return;
    self->infinities +=
        keel_infinities(&summary) * keel_larger(positions / keel_shape_count(&view->shape), 1);
    int64_t finding = storage->inspected_by == inspector->id ? storage->finding : -1;
    int standing = standing_of(&summary, finding < 0 ? NULL : &inspector->findings.items[finding]);
    /* One from outside is first read now, so any finding is earlier. */
    if (standing > self->standing || (standing == self->standing && finding >= 0 &&
                                      (self->from_outside || finding < self->inherited))) {
        self->standing = standing;
        self->inherited = finding;
        self->from_outside = finding < 0;
        self->finding.from_data = finding < 0 && !storage->name;
        self->finding.bad_parameter = finding < 0 && storage->is_parameter;
    }
}

/* Returns the finding for a bad result, which may be a new one; or -1 if memory runs out. */
static int64_t blame(keel_inspector *inspector, event *self, const keel_tensor_summary *output) {
    bool masked = self->standing == 1 || self->infinite_constant;
    bool spread =
        self->elementwise && !self->infinite_constant && keel_infinities(output) > self->infinities;
    keel_blame verdict = KEEL_BLAME_OP;
    if (self->standing > 1)
        verdict = KEEL_BLAME_OUTSIDE;
    else if (masked && !spread)
        verdict = output->nans == 0    ? KEEL_BLAME_MASK
                  : self->from_outside ? KEEL_BLAME_OUTSIDE
                                       : KEEL_BLAME_UNMASK;
    if (self->inherited >= 0 && (self->standing > 1 || verdict == KEEL_BLAME_MASK))
        return self->inherited;
    self->finding.blame = verdict;
    self->finding.output = *output;
    self->finding.in_f16 |= output->dtype == KEEL_F16;
    self->finding.growth = inspector->growth;
    return KEEL_PUSH(&inspector->context->memory, &inspector->findings, self->finding)
               ? inspector->findings.count - 1
               : -1;
}

static void add_output(keel_inspector *inspector, event *self, const keel_view *view) {
    if (!keel_is_float(view->dtype))
        return;
    keel_tensor_summary summary = keel_summarize(view);
    int64_t finding = keel_is_bad(&summary) ? blame(inspector, self, &summary) : -1;
    keel_storage *storage = view->storage;
    /* A write to one part of a tensor, as in a concat, leaves the fault of another part standing.
     */
    bool partial =
        (size_t)(keel_shape_count(&view->shape) * keel_element_bytes(view->dtype)) < storage->bytes;
    bool keeps = partial && storage->inspected_by == inspector->id &&
                 inspector->findings.items[storage->finding].blame != KEEL_BLAME_MASK;
    if (finding >= 0 && !keeps) {
        storage->inspected_by = inspector->id;
        storage->finding = finding;
    }
}

static void note_check(keel_inspector *inspector, event *self) {
    if (self->standing == 0)
        return;
    int64_t finding =
        self->inherited >= 0 ? self->inherited : blame(inspector, self, &self->finding.inputs[0]);
    if (inspector->suspect < 0 || (finding >= 0 && finding < inspector->suspect))
        inspector->suspect = finding;
}

static void note_raise(keel_inspector *inspector, const keel_launch *launch) {
    if (keel_summarize(&launch->inputs[0]).max > 0) {
        inspector->culprit = inspector->suspect;
        inspector->step = (int64_t)keel_summarize(&launch->inputs[1]).max + 1;
    }
    inspector->suspect = -1;
}

static void read_program(event *self, const keel_program *program) {
    for (int i = 0; i < program->length; i++) {
        const keel_instruction *instruction = &program->instructions[i];
        if (instruction->opcode > KEEL_CODE_STORE)
            self->finding.opcode = instruction->opcode;
        self->infinite_constant |= instruction->opcode == KEEL_CODE_CONSTANT &&
                                   instruction->dtype != KEEL_I64 &&
                                   isinf(instruction->constant.real);
    }
}

void keel_inspect_launch(keel_inspector *inspector, keel_device *device,
                         const keel_launch *launch) {
    event self = {.finding = {.origin = launch->origin},
                  .elementwise = launch->kernel == KEEL_KERNEL_MAP,
                  .inherited = -1};
    self.finding.in_f16 = keel_launch_precision(launch) == KEEL_F16;
    read_program(&self, &launch->program);
    for (int i = 0; i < launch->input_count; i++)
        if (launch->inputs[i].storage)
            add_input(inspector, &self, &launch->inputs[i], 0);
    for (int i = 0; keel_kernel_of(launch)->updates_in_place && i < launch->output_count; i++)
        add_input(inspector, &self, &launch->outputs[i], 0);
    if (launch->kernel == KEEL_KERNEL_RAISE)
        note_raise(inspector, launch);
    if (launch->kernel == KEEL_KERNEL_REDUCE &&
        launch->attributes.reduce.fold == KEEL_FOLD_NONFINITE)
        note_check(inspector, &self);
    device->interface->launch(device, launch);
    for (int i = 0; i < launch->output_count; i++)
        add_output(inspector, &self, &launch->outputs[i]);
}

void keel_inspect_node(keel_inspector *inspector, const keel_node *node) {
    const keel_view *result = &node->outputs[0].view;
    if (result->storage == keel_input_view(node, 0)->storage)
        return;
    event self = {.finding = {.origin = {node->origin.op, node->origin.module, KEEL_PASS_FORWARD},
                              .opcode = node->op->opcode},
                  .elementwise = node->op->opcode != KEEL_CODE_LOAD,
                  .inherited = -1};
    for (int i = 0; i < node->input_count; i++) {
        const keel_tensor *input = node->inputs[i].tensor;
        if (input && input->is_literal)
            self.infinite_constant |= isinf(keel_literal_value(input)) != 0;
        else if (input)
            add_input(inspector, &self, &input->view, keel_shape_count(&result->shape));
    }
    for (int i = 0; i < node->output_count; i++)
        add_output(inspector, &self, &node->outputs[i].view);
}

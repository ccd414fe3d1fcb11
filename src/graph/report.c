/* The report of a divergence: its likely cause, and its wording. */
#include "base/number.h"
#include "graph/diagnose.h"

#include <math.h>

/* Weights that are this many times their first size count as having grown. */
#define NOTABLE_GROWTH 100
#define LARGEST_F16 65504

struct keel_report {
    keel_divergence divergence;
    keel_finding finding;
    char advice[400];
};

static const char *const advice[] = {
    [KEEL_CAUSE_UNKNOWN] = "none is evident from the inputs. Check the op's formula for this range",
    [KEEL_CAUSE_F16_OVERFLOW] = "overflow of f16, whose largest value is 65504. Scale or normalize "
                                "these values, or use bf16",
    [KEEL_CAUSE_OVERFLOW] = "overflow. Scale or normalize these values, or lower the learning rate",
    [KEEL_CAUSE_LOG_OF_ZERO] = "log of zero. Use keel_log_softmax or keel_log1p, or keep the input "
                               "above 0 with keel_clamp",
    [KEEL_CAUSE_DIVISION_BY_ZERO] =
        "division by zero, which includes the slope of a root at zero. Add a small constant first",
    [KEEL_CAUSE_DOMAIN] = "a negative input, where the op is not defined. Use keel_clamp",
    [KEEL_CAUSE_BAD_DATA] =
        "NaN or infinity in the data, or in something computed with no gradient before this op",
    [KEEL_CAUSE_MASK] = "the infinity of a mask reached a place where it counts, such as a masked "
                        "target or a product with 0",
};

static bool is_log(keel_opcode opcode) {
    return opcode == KEEL_CODE_LOG || opcode == KEEL_CODE_LOG1P;
}

/* For an op that made a bad value from good ones. */
static keel_cause own_cause(const keel_finding *finding) {
    keel_opcode opcode = finding->opcode;
    const keel_tensor_summary *output = &finding->output;
    bool zero_last =
        finding->input_count > 0 && finding->inputs[finding->input_count - 1].zeros > 0;
    bool divides = opcode == KEEL_CODE_DIV || opcode == KEEL_CODE_RECIPROCAL ||
                   opcode == KEEL_CODE_RSQRT || opcode == KEEL_CODE_FLOOR_DIVIDE ||
                   opcode == KEEL_CODE_REMAINDER;
    bool takes_root =
        opcode == KEEL_CODE_SQRT || opcode == KEEL_CODE_RSQRT || opcode == KEEL_CODE_POW;
    if ((is_log(opcode) || takes_root) && output->nans > 0)
        return KEEL_CAUSE_DOMAIN;
    if (is_log(opcode))
        return KEEL_CAUSE_LOG_OF_ZERO;
    if ((divides && zero_last) || (opcode == KEEL_CODE_POW && finding->inputs[0].zeros > 0))
        return KEEL_CAUSE_DIVISION_BY_ZERO;
    /* Two infinities of one sum leave only NaN. */
    double product = 1;
    for (int i = 0; i < finding->input_count; i++)
        product *= fmax(keel_magnitude(&finding->inputs[i]), 1);
    if (keel_infinities(output) == 0 && product < (finding->in_f16 ? LARGEST_F16 : 1e30))
        return KEEL_CAUSE_UNKNOWN;
    return finding->in_f16 ? KEEL_CAUSE_F16_OVERFLOW : KEEL_CAUSE_OVERFLOW;
}

static void explain(struct keel_report *report) {
    const keel_finding *finding = &report->finding;
    const keel_growth *growth = &finding->growth;
    keel_cause cause = finding->blame == KEEL_BLAME_OP ? own_cause(finding)
                       : finding->blame == KEEL_BLAME_OUTSIDE || finding->from_data
                           ? KEEL_CAUSE_BAD_DATA
                           : KEEL_CAUSE_MASK;
    bool overflows = cause == KEEL_CAUSE_F16_OVERFLOW || cause == KEEL_CAUSE_OVERFLOW;
    if (cause == KEEL_CAUSE_BAD_DATA && finding->bad_parameter) {
        cause = KEEL_CAUSE_GROWING_WEIGHTS;
        keel_format(report->advice, sizeof report->advice,
                    "weights that were not finite before this step. Lower the learning rate");
    } else if (cause == KEEL_CAUSE_BAD_DATA && finding->origin.pass == KEEL_PASS_UPDATE) {
        cause = KEEL_CAUSE_UNKNOWN;
        keel_format(report->advice, sizeof report->advice,
                    "the gradient was not finite when the step began. With keel_optimizer_backward "
                    "in place of keel_backward, keel names the op");
    } else if (overflows && growth->factor >= NOTABLE_GROWTH) {
        keel_format(report->advice, sizeof report->advice,
                    "weights that had been growing, until %s overflowed: the largest in \"%s\" "
                    "went from %.3g to %.3g. Lower the learning rate, or clip the gradients",
                    finding->in_f16 ? "f16" : "the result", growth->name, growth->first,
                    growth->now);
        cause = KEEL_CAUSE_GROWING_WEIGHTS;
    } else {
        keel_format(report->advice, sizeof report->advice, "%s", advice[cause]);
    }
    report->divergence.cause = cause;
}

static void write_message(keel_context *context, const struct keel_report *report,
                          keel_text *text) {
    keel_memory *memory = &context->memory;
    const keel_finding *finding = &report->finding;
    keel_text_append(memory, text,
                     "training diverged at step %" PRId64 ": the first bad value came from %s%s",
                     report->divergence.step, finding->origin.op, KEEL_PLACE(&finding->origin));
    keel_text_append(memory, text, "%s",
                     finding->origin.pass == KEEL_PASS_FORWARD ? ", in the forward pass" : "");
    keel_text_append(memory, text, "\n  likely cause: %s.", report->advice);
    for (int i = 0; i <= finding->input_count; i++) {
        keel_text_append(memory, text, "\n  %s ", i < finding->input_count ? "input: " : "result:");
        keel_describe_summary(memory, text,
                              i < finding->input_count ? &finding->inputs[i] : &finding->output);
    }
    keel_text_append(memory, text,
                     "\n  The optimizer's weights are as they were before this step.");
}

void keel_report_divergence(const keel_inspector *inspector, const keel_error *original) {
    keel_context *context = inspector->context;
    bool out_of_memory = context->error.code == KEEL_ERROR_MEMORY;
    context->error.code = KEEL_OK;
    struct keel_report *report =
        inspector->culprit < 0 ? NULL : keel_allocate(&context->memory, sizeof *report);
    keel_text text = {0};
    if (report) {
        report->finding = inspector->findings.items[inspector->culprit];
        const keel_origin *origin = &report->finding.origin;
        report->divergence = (keel_divergence){inspector->step,
                                               origin->op,
                                               origin->module,
                                               origin->pass != KEEL_PASS_FORWARD,
                                               0,
                                               report->advice,
                                               report->finding.input_count};
        explain(report);
        write_message(context, report, &text);
    }
    bool written = report && keel_usable(context);
    out_of_memory |= !keel_usable(context);
    context->error.code = KEEL_OK;
    context->report = report;
    if (written)
        keel_error_set(&context->error, KEEL_ERROR_DIVERGED, "%s", text.items);
    else
        keel_error_set(&context->error, KEEL_ERROR_DIVERGED, "%s; %s", original->message,
                       out_of_memory ? "there is no memory left to find the op"
                                     : "a second run of the step came out clean, so some kernel of "
                                       "your own does not repeat itself");
    keel_free(&context->memory, text.items);
}

static const struct keel_report *standing_report(const keel_context *context) {
    return keel_error_code(context) == KEEL_ERROR_DIVERGED ? context->report : NULL;
}

const keel_divergence *keel_divergence_report(const keel_context *context) {
    const struct keel_report *report = standing_report(context);
    return report ? &report->divergence : NULL;
}

const keel_tensor_summary *keel_divergence_input(const keel_context *context, int index) {
    const struct keel_report *report = standing_report(context);
    return report && index >= 0 && index < report->finding.input_count
               ? &report->finding.inputs[index]
               : NULL;
}

const keel_tensor_summary *keel_divergence_output(const keel_context *context) {
    const struct keel_report *report = standing_report(context);
    return report ? &report->finding.output : NULL;
}

bool keel_set_divergence_check(keel_context *context, bool enabled) {
    if (!context)
        return false;
    bool was = context->checks_divergence;
    context->checks_divergence = enabled;
    return was;
}

/* Comparing two traces of a step, to catch C logic that a replay would freeze. */
#include "base/number.h"
#include "graph/trace.h"

#include <string.h>

#define FOR_A_VALUE                                                                                \
    "Keep a value that changes in a tensor: pass it as an input, or make it once and keel_assign " \
    "to it between steps."
#define FOR_A_BRANCH "Declare a branch of your own with keel_set_variant before the step."

typedef struct comparison {
    keel_context *context;
    int64_t replays;
    const keel_origin *origin;
} comparison;

static bool KEEL_PRINTF(3)
    differ(const comparison *self, const char *advice, const char *format, ...) {
    char what[800];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(what, sizeof what, format, arguments);
    va_end(arguments);
    keel_raise(self->context, KEEL_ERROR_CAPTURE,
               "capture: after %" PRId64 " run%s, the step function no longer does what was "
               "captured: %s%s %s. %s Or run the step eagerly.",
               self->replays, self->replays == 1 ? "" : "s", self->origin->op,
               KEEL_PLACE(self->origin), what, advice);
    return false;
}

static void describe_window(const keel_window *window, const char *name, int64_t value, char *text,
                            size_t size) {
#define PAIR "%" PRId64 " x %" PRId64
    keel_format(text, size,
                "kernel " PAIR ", stride " PAIR ", padding " PAIR ", dilation " PAIR
                ", %s %" PRId64,
                window->kernel[0], window->kernel[1], window->stride[0], window->stride[1],
                window->padding[0], window->padding[1], window->dilation[0], window->dilation[1],
                name, value);
}

/* For the kernels of layers and of searching; empty if it has none. */
static void describe_layer(const keel_launch *launch, char *text, size_t size) {
    const keel_attributes *a = &launch->attributes;
    keel_kernel kernel = launch->kernel;
    text[0] = '\0';
    if (kernel >= KEEL_KERNEL_CONVOLVE && kernel <= KEEL_KERNEL_CONVOLVE_WEIGHTS)
        describe_window(&a->convolution.window, "groups", a->convolution.groups, text, size);
    else if (kernel == KEEL_KERNEL_POOL || kernel == KEEL_KERNEL_POOL_GRADIENT)
        describe_window(&a->pool.window, "adaptive", a->pool.adaptive, text, size);
    else if (kernel == KEEL_KERNEL_RECURRENT || kernel == KEEL_KERNEL_RECURRENT_GRADIENT)
        keel_format(text, size, "reverse %d", a->recurrent.reverse);
    else if (kernel == KEEL_KERNEL_ATTENTION || kernel == KEEL_KERNEL_ATTENTION_GRADIENT)
        keel_format(text, size, "causal %d, scale %.9g, dropout %.9g", a->attention.causal,
                    a->attention.scale, a->attention.dropout);
    else if (kernel == KEEL_KERNEL_SORT)
        keel_format(text, size, "descending %d", a->descending);
    else if (kernel == KEEL_KERNEL_SEARCH)
        keel_format(text, size, "right %d", a->right);
}

/* Every setting that the views and the program do not show. */
static void describe_settings(const keel_launch *launch, char *text, size_t size) {
    const keel_attributes *a = &launch->attributes;
    switch (launch->kernel) {
    case KEEL_KERNEL_REDUCE:
        keel_format(text, size, "fold %d over axes 0x%x", (int)a->reduce.fold, a->reduce.axes);
        break;
    case KEEL_KERNEL_MATMUL:
        keel_format(text, size, "precision %s", keel_dtype_name(a->matmul.precision));
        break;
    case KEEL_KERNEL_SOFTMAX:
    case KEEL_KERNEL_SOFTMAX_GRADIENT:
        keel_format(text, size, "logarithm %d", a->logarithm);
        break;
    case KEEL_KERNEL_NORMALIZE:
        keel_format(text, size, "epsilon %.9g, about zero %d", a->normalize.epsilon,
                    a->normalize.about_zero);
        break;
    case KEEL_KERNEL_CROSS_ENTROPY:
    case KEEL_KERNEL_CROSS_ENTROPY_GRADIENT:
        keel_format(text, size, "ignored target %" PRId64 ", smoothing %.9g",
                    a->cross_entropy.ignore_index, a->cross_entropy.smoothing);
        break;
    case KEEL_KERNEL_GATHER:
    case KEEL_KERNEL_SCATTER_ADD:
    case KEEL_KERNEL_CHECK_INDICES:
        keel_format(text, size, "axis %d", a->axis);
        break;
    case KEEL_KERNEL_CUMSUM:
        keel_format(text, size, "axis %d", a->cumsum.axis);
        break;
    case KEEL_KERNEL_SEQUENCE:
        keel_format(text, size, "start %" PRId64 ", step %" PRId64, a->sequence.first,
                    a->sequence.step);
        break;
    case KEEL_KERNEL_RANDOM:
        keel_format(text, size,
                    "distribution %d, shift %.9g, scale %.9g, %" PRIu64 " integers from %" PRId64,
                    (int)a->random.distribution, a->random.shift, a->random.scale, a->random.range,
                    a->random.low);
        break;
    case KEEL_KERNEL_ADAM:
        keel_format(text, size, "betas %.9g and %.9g, epsilon %.9g, decay %.9g", a->adam.beta1,
                    a->adam.beta2, a->adam.epsilon,
                    a->adam.coupled_decay + a->adam.decoupled_decay);
        break;
    case KEEL_KERNEL_HOST:
        keel_format(text, size, "function 0x%" PRIxPTR ", user data %p",
                    (uintptr_t)a->host.function, a->host.user);
        break;
    case KEEL_KERNEL_OWN:
        keel_format(text, size, "the source at %p", (const void *)a->source);
        break;
    default:
        describe_layer(launch, text, size);
    }
}

static bool same_bytes(const keel_storage *a, const keel_storage *b) {
    if (a->bytes != b->bytes)
        return false;
    char first[4096], second[sizeof first];
    for (size_t done = 0; done < a->bytes; done += sizeof first) {
        size_t count = a->bytes - done < sizeof first ? a->bytes - done : sizeof first;
        a->device->interface->read(a->device, a->buffer, a->offset + done, first, count);
        b->device->interface->read(b->device, b->buffer, b->offset + done, second, count);
        if (memcmp(first, second, count) != 0)
            return false;
    }
    return true;
}

static bool same_operand(const comparison *self, const keel_view *first, const keel_view *later) {
    const keel_value *a = keel_value_of(first), *b = keel_value_of(later);
    if (!a && !b)
        return true;
    if (!a || !b || a->kind != b->kind || a->index != b->index)
        return differ(self, FOR_A_BRANCH, "has another tensor as an operand");
    if (a->kind == KEEL_VALUE_EXTERNAL && a->source != b->source) {
        if (!a->made_inside || !b->made_inside)
            return differ(self, FOR_A_VALUE, "uses another tensor %s from outside the step",
                          KEEL_SHOW(&later->shape));
        if (!same_bytes(a->source, b->source))
            return differ(self, FOR_A_VALUE, "makes a tensor %s from other host data",
                          KEEL_SHOW(&later->shape));
    }
    keel_view moved = *later;
    moved.storage = first->storage;
    return keel_view_equal(first, &moved) ||
           differ(self,
                  "Pass a slice that moves as an input, or take it with "
                  "keel_index_select. " FOR_A_BRANCH,
                  "had %s %s at offset %" PRId64
                  " as an operand, and now has %s %s at offset %" PRId64,
                  keel_dtype_name(first->dtype), KEEL_SHOW(&first->shape), first->offset,
                  keel_dtype_name(later->dtype), KEEL_SHOW(&later->shape), later->offset);
}

static double constant_of(const keel_instruction *instruction) {
    return instruction->dtype == KEEL_I64 ? (double)instruction->constant.integer
                                          : instruction->constant.real;
}

static bool same_program(const comparison *self, const keel_program *first,
                         const keel_program *later) {
    for (int i = 0; i < first->length; i++) {
        const keel_instruction *a = &first->instructions[i], *b = &later->instructions[i];
        if (a->opcode != b->opcode || a->dtype != b->dtype || a->operand != b->operand)
            return differ(self, FOR_A_BRANCH, "now computes something else");
        if (a->constant.integer != b->constant.integer)
            return differ(self, FOR_A_VALUE, "had the constant %.9g, and now has %.9g",
                          constant_of(a), constant_of(b));
    }
    return true;
}

static bool same_launch(const comparison *self, const keel_launch *first,
                        const keel_launch *later) {
    if (first->kernel != later->kernel || strcmp(first->origin.op, later->origin.op) != 0 ||
        first->input_count != later->input_count || first->output_count != later->output_count ||
        first->program.length != later->program.length)
        return differ(self, FOR_A_BRANCH, "now runs where %s%s did", first->origin.op,
                      KEEL_PLACE(&first->origin));
    char settings[2][256];
    describe_settings(first, settings[0], sizeof settings[0]);
    describe_settings(later, settings[1], sizeof settings[1]);
    if (strcmp(settings[0], settings[1]) != 0)
        return differ(self,
                      first->kernel == KEEL_KERNEL_HOST
                          ? "A kernel's user data must stay where it is for as long as the step."
                          : "Give each setting a number with keel_set_variant.",
                      "had %s, and now has %s", settings[0], settings[1]);
    for (int i = 0; i < keel_operand_count(first); i++)
        if (!same_operand(self, &first->inputs[i], &later->inputs[i]))
            return false;
    return same_program(self, &first->program, &later->program);
}

bool keel_check_same_trace(const keel_graph *first, const keel_graph *later, int64_t replays) {
    comparison self = {first->context, replays, NULL};
    for (int64_t i = 0; i < keel_larger(first->tasks.count, later->tasks.count); i++) {
        self.origin = &(i < later->tasks.count ? later : first)->tasks.items[i]->launch.origin;
        if (i >= first->tasks.count || i >= later->tasks.count)
            return differ(&self, FOR_A_BRANCH, "%s",
                          i < later->tasks.count ? "is new" : "no longer runs");
        if (!same_launch(&self, &first->tasks.items[i]->launch, &later->tasks.items[i]->launch))
            return false;
    }
    self.origin = &(keel_origin){"the list of outputs", "", KEEL_PASS_FORWARD};
    for (int64_t i = 0; i < first->outputs.count; i++)
        if (!same_operand(&self, &first->outputs.items[i], &later->outputs.items[i]))
            return false;
    return true;
}

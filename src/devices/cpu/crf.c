/* The CRF for scores of any size: sums of exponentials in f64, each around its own largest term.
 *
 * Every score is taken relative to the largest of its kind, and each step's to the best so far. A
 * path's probability is that of its last tag, times that of each tag given the next. So the loss is
 * a sum of terms that are not negative, and nothing large cancels. */
#include "devices/cpu/cpu.h"
#include "tensor/operands.h"

#include <math.h>
#include <string.h>

/* Below this, exp gives 0, and takes long over it. */
#define LEAST_EXPONENT (-750)

typedef struct chain {
    const keel_launch *launch;
    int64_t tags, length;
    const int64_t *path;
    /* By the inputs' numbers. Of the emissions, they have one sequence's. */
    double *scores[CRF_PATHS], *gradients[CRF_PATHS];
    double *forward; /* [length, tags]: the log of the sum over the paths up to each tag */
    double *terms;   /* [tags] */
} chain;

/* Takes the largest off each, unless it is not finite, and returns what it took. */
static double lower(double *values, int64_t count) {
    double largest = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        largest = values[i] > largest ? values[i] : largest;
    largest = isfinite(largest) ? largest : 0;
    for (int64_t i = 0; i < count; i++)
        values[i] -= largest;
    return largest;
}

/* Sets `terms` to the score of the paths that go on from each tag at position `at` to `next`, or to
 * the end, less the largest, which it returns. */
static double score_paths(const chain *self, int64_t at, int64_t next) {
    int64_t tags = self->tags;
    for (int64_t tag = 0; tag < tags; tag++)
        self->terms[tag] = self->forward[at * tags + tag] +
                           (at + 1 < self->length ? self->scores[CRF_TRANSITIONS][tag * tags + next]
                                                  : self->scores[CRF_ENDS][tag]);
    return lower(self->terms, tags);
}

/* Turns those terms into shares of their sum, and returns its log. */
static double share_out(const chain *self) {
    double sum = 0;
    for (int64_t tag = 0; tag < self->tags; tag++)
        sum += self->terms[tag] = self->terms[tag] < LEAST_EXPONENT ? 0 : exp(self->terms[tag]);
    for (int64_t tag = 0; sum != 0 && tag < self->tags; tag++)
        self->terms[tag] /= sum;
    return log(sum);
}

static void go_forward(const chain *self) {
    int64_t tags = self->tags;
    for (int64_t at = 0; at < self->length; at++) {
        double *emissions = self->scores[CRF_EMISSIONS] + at * tags,
               *here = self->forward + at * tags;
        lower(emissions, tags);
        for (int64_t tag = 0; tag < tags; tag++) {
            double largest =
                at == 0 ? self->scores[CRF_STARTS][tag] : score_paths(self, at - 1, tag);
            here[tag] = emissions[tag] + largest + (at == 0 ? 0 : share_out(self));
        }
        lower(here, tags);
    }
}

static double find_loss(const chain *self) {
    double loss = 0;
    for (int64_t at = 0; at < self->length; at++) {
        score_paths(self, at, at + 1 < self->length ? self->path[at + 1] : 0);
        double own = self->terms[self->path[at]];
        loss += own == -INFINITY ? INFINITY : share_out(self) - own;
    }
    return loss;
}

static void add_row(double *totals, int64_t stride, const chain *self, double weight) {
    for (int64_t tag = 0; tag < self->tags; tag++)
        totals[tag * stride] += weight * self->terms[tag];
}

/* A score's gradient is how often all paths use it, by their probabilities, less the given path's
 * count. Each tag hands its probability back to the tags before it. */
static void add_gradients(const chain *self, double upstream) {
    int64_t tags = self->tags, last = self->length - 1;
    const int64_t *path = self->path;
    double *const *gradients = self->gradients, *uses = gradients[CRF_EMISSIONS];
    score_paths(self, last, 0);
    share_out(self);
    add_row(uses + last * tags, 1, self, upstream);
    add_row(gradients[CRF_ENDS], 1, self, upstream);
    for (int64_t at = last; at > 0; at--) {
        for (int64_t tag = 0; tag < tags; tag++) {
            if (uses[at * tags + tag] == 0)
                continue;
            score_paths(self, at - 1, tag);
            share_out(self);
            add_row(uses + (at - 1) * tags, 1, self, uses[at * tags + tag]);
            add_row(gradients[CRF_TRANSITIONS] + tag, tags, self, uses[at * tags + tag]);
        }
        gradients[CRF_TRANSITIONS][path[at - 1] * tags + path[at]] -= upstream;
    }
    for (int64_t at = 0; at <= last; at++)
        uses[at * tags + path[at]] -= upstream;
    for (int64_t tag = 0; tag < tags; tag++)
        gradients[CRF_STARTS][tag] += uses[tag];
    gradients[CRF_ENDS][path[last]] -= upstream;
}

static void read_scores(double *values, const keel_view *view, int64_t first, int64_t count) {
    keel_convert(values, KEEL_F64, 1,
                 keel_cpu_address(view) + first * keel_element_bytes(view->dtype), view->dtype, 1,
                 count);
}

static void write_result(const keel_view *view, int64_t first, const double *values,
                         int64_t count) {
    keel_convert(keel_cpu_address(view) + first * keel_element_bytes(view->dtype), view->dtype, 1,
                 values, KEEL_F64, 1, count);
}

static void run_sequences(chain *self, const int64_t *counts) {
    const keel_view *inputs = self->launch->inputs, *outputs = self->launch->outputs;
    bool backward = self->launch->kernel == KEEL_KERNEL_CRF_GRADIENT;
    for (int i = CRF_TRANSITIONS; i <= CRF_ENDS; i++) {
        read_scores(self->scores[i], &inputs[i], 0, counts[i]);
        lower(self->scores[i], counts[i]);
        memset(self->gradients[i], 0, (size_t)counts[i] * sizeof(double));
    }
    for (int64_t row = 0; row < inputs->shape.sizes[0]; row++) {
        self->length = ((const int64_t *)keel_cpu_address(&inputs[CRF_LENGTHS]))[row];
        self->path =
            (const int64_t *)keel_cpu_address(&inputs[CRF_PATHS]) + row * inputs->shape.sizes[1];
        if (self->length == 0)
            continue;
        int64_t first = row * counts[CRF_EMISSIONS], count = self->length * self->tags;
        read_scores(self->scores[CRF_EMISSIONS], inputs, first, count);
        go_forward(self);
        if (!backward) {
            write_result(outputs, row, &(double){find_loss(self)}, 1);
            continue;
        }
        memset(self->gradients[CRF_EMISSIONS], 0, (size_t)count * sizeof(double));
        add_gradients(self, keel_cpu_number(&inputs[CRF_UPSTREAM], row, 0));
        write_result(outputs, first, self->gradients[CRF_EMISSIONS], count);
    }
    for (int i = CRF_TRANSITIONS; backward && i <= CRF_ENDS; i++)
        write_result(&outputs[i], 0, self->gradients[i], counts[i]);
}

void keel_cpu_crf(keel_cpu *cpu, const keel_launch *launch) {
    const int64_t *sizes = launch->inputs->shape.sizes,
                  *lengths = (const int64_t *)keel_cpu_address(&launch->inputs[CRF_LENGTHS]);
    int64_t tags = sizes[2], counts[] = {sizes[1] * tags, tags * tags, tags, tags}, total = 0;
    for (int i = 0; i < KEEL_COUNT(counts); i++)
        total += 2 * counts[i];
    /* Before it is known to be needed, so that a replay never allocates. */
    double *scratch = (double *)keel_cpu_scratch(cpu, (total + counts[CRF_EMISSIONS] + tags) *
                                                          (int64_t)sizeof(double));
    if (!scratch)
        return;
    for (int i = 0; i < launch->output_count; i++)
        memset(keel_cpu_address(&launch->outputs[i]), 0,
               (size_t)(keel_shape_count(&launch->outputs[i].shape) *
                        keel_element_bytes(launch->outputs[i].dtype)));
    chain self = {.launch = launch, .tags = tags, .terms = scratch, .forward = scratch + tags};
    scratch += tags + counts[CRF_EMISSIONS];
    for (int i = 0; i < KEEL_COUNT(counts); scratch += 2 * counts[i++]) {
        self.scores[i] = scratch;
        self.gradients[i] = scratch + counts[i];
    }
    bool has_work = false;
    for (int64_t row = 0; row < sizes[0]; row++)
        has_work |= lengths[row] > 0;
    if (has_work)
        run_sequences(&self, counts);
}

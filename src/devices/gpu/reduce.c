/* Reductions. With few results, the positions are split among many groups, and a second pass folds
 * their totals. The split follows from the shapes alone. */
#include "devices/gpu/drivers.h"

#include <math.h>

enum {
    ENOUGH_GROUPS = 1024,
    FOURS_PER_THREAD = 4,
    NEIGHBOURS =
        16 /* of fours of results that lie side by side, so that a read takes whole lines */
};

typedef struct pass {
    keel_dtype dtype;
    const keel_view *result, *notes, *earlier; /* any may be NULL */
    int64_t lanes, splits;
    bool along;
} pass;

static int contiguous_operands(const keel_gpu_axes *axes) {
    int count = axes->rank > 0 ? 0 : -1;
    for (int i = 0; axes->rank > 0 && i < axes->operands; i++)
        count += axes->strides[i][0] == 1;
    return count;
}

static void find_axes(const keel_launch *launch, int count, const keel_view *views,
                      keel_gpu_axes axes[2]) {
    axes[0] = keel_gpu_merge_axes(&launch->domain, ~launch->attributes.reduce.axes, count, views);
    axes[1] = keel_gpu_merge_axes(&launch->domain, launch->attributes.reduce.axes, count, views);
}

static pass plan_pass(const keel_gpu *gpu, const keel_launch *launch) {
    keel_gpu_axes axes[2];
    find_axes(launch, launch->input_count, launch->inputs, axes);
    pass self = {keel_compute_dtype(launch->program.instructions[launch->program.result].dtype),
                 .along = contiguous_operands(&axes[1]) >= contiguous_operands(&axes[0])};
    int64_t results = self.along ? axes[0].count : keel_count_fours(&axes[0]),
            length = self.along ? keel_count_fours(&axes[1]) : axes[1].count;
    int64_t most = gpu->group_size / (self.along ? 1 : keel_power_of_two(results, NEIGHBOURS));
    self.lanes = keel_power_of_two(length / 2, most);
    int64_t groups = keel_larger(keel_divide_up(results, gpu->group_size / self.lanes), 1),
            each = length / self.lanes;
    /* A second launch costs as much as several turns of the loop. */
    self.splits =
        each <= (int64_t)2 * FOURS_PER_THREAD
            ? 1
            : keel_larger(keel_smaller(ENOUGH_GROUPS / groups, each / FOURS_PER_THREAD), 1);
    return self;
}

static void give_number(keel_gpu *gpu, const char *name, keel_dtype dtype, double value) {
    if (dtype == KEEL_I64)
        keel_give_integer(gpu, name,
                          isinf(value) ? (value > 0 ? INT64_MAX : INT64_MIN) : (int64_t)value);
    else
        keel_give_real(gpu, name, dtype, value);
}

/* Whether the kernel keeps each sum a second time, against overflow. */
static bool shrinks(const keel_launch *launch, const pass *self) {
    return launch->attributes.reduce.fold == KEEL_FOLD_SUM && self->dtype != KEEL_I64;
}

static void run_pass(keel_gpu *gpu, const keel_launch *launch, const pass *self) {
    keel_fold fold = launch->attributes.reduce.fold;
    bool sums = fold == KEEL_FOLD_SUM || fold == KEEL_FOLD_NONFINITE,
         largest = fold == KEEL_FOLD_MAX || fold == KEEL_FOLD_ARGMAX;
    keel_view views[KEEL_MAX_OPERANDS];
    keel_gpu_axes axes[2];
    keel_dispatch_begin(gpu, "reduce", self->dtype);
    find_axes(launch, keel_give_program(gpu, launch, views), views, axes);
    /* A program of constants has no operand, but C has no empty arrays. */
    axes[0].operands = (int)keel_larger(axes[0].operands, 1);
    KEEL_DEFINE(gpu, "SUMS", sums ? "1" : "0");
    KEEL_DEFINE(gpu, "SHRINKS", shrinks(launch, self) ? "1" : "0");
    KEEL_DEFINE(gpu, "LARGEST", largest ? "1" : "0");
    KEEL_DEFINE(gpu, "CHECKS", fold == KEEL_FOLD_NONFINITE ? "1" : "0");
    keel_give_tensor(gpu, "result", self->result);
    keel_give_tensor(gpu, "noted", self->notes);
    keel_give_tensor(gpu, "earlier", self->earlier);
    give_number(gpu, "start", self->dtype, sums ? 0 : largest ? -INFINITY : INFINITY);
    give_number(gpu, "divisor", self->dtype,
                self->splits > 1 || !sums ? 1 : launch->attributes.reduce.divisor);
    int64_t fours = keel_give_fours(gpu, &axes[self->along]);
    int64_t results = self->along ? axes[0].count : fours,
            length = self->along ? fours : axes[1].count;
    KEEL_DEFINE(gpu, "ALONG", self->along ? "1" : "0");
    keel_give_size(gpu, "results", results);
    keel_give_size(gpu, "length", length);
    keel_give_size(gpu, "share", keel_round_up(keel_divide_up(length, self->splits), self->lanes));
    keel_give_size(gpu, "lanes", self->lanes);
    keel_give_size(gpu, "splits", self->splits);
    keel_give_layout(gpu, 2, axes);
    keel_dispatch_groups(gpu,
                         keel_divide_up(results, gpu->group_size / self->lanes) * self->splits);
}

void keel_gpu_reduce(keel_gpu *gpu, const keel_launch *launch) {
    keel_fold fold = launch->attributes.reduce.fold;
    bool seeks = fold == KEEL_FOLD_ARGMAX || fold == KEEL_FOLD_ARGMIN;
    pass self = plan_pass(gpu, launch);
    keel_launch last = *launch;
    keel_shape partial = {2, {keel_shape_count(&launch->outputs->shape), self.splits}};
    keel_view totals, notes = {0};
    keel_instruction load = {KEEL_CODE_LOAD, self.dtype};
    if (self.splits > 1) {
        totals = keel_gpu_scratch(gpu, self.dtype, partial);
        if (seeks || shrinks(launch, &self))
            notes = keel_gpu_scratch(gpu, seeks ? KEEL_I64 : self.dtype, partial);
        self.result = &totals;
        self.notes = &notes;
        run_pass(gpu, launch, &self);
        last = (keel_launch){KEEL_KERNEL_REDUCE, 1,       1,          &totals,
                             launch->outputs,    partial, {1, &load}, launch->attributes};
        last.attributes.reduce.axes = 1u << 1;
        self = (pass){self.dtype, .lanes = keel_power_of_two(self.splits / 4, gpu->group_size),
                      .splits = 1, .along = true};
    }
    self.earlier = &notes;
    *(seeks ? &self.notes : &self.result) = launch->outputs;
    run_pass(gpu, &last, &self);
}

void keel_gpu_fold(keel_gpu *gpu, int count, keel_view *inputs, keel_program program,
                   keel_fold fold, unsigned axes, keel_view result) {
    program.result = program.length - 1;
    keel_gpu_reduce(gpu, &(keel_launch){KEEL_KERNEL_REDUCE,
                                        count,
                                        1,
                                        inputs,
                                        &result,
                                        inputs->shape,
                                        program,
                                        {.reduce = {fold, axes, 1}}});
}

void keel_gpu_channel_sums(keel_gpu *gpu, const keel_launch *launch) {
    keel_dtype dtype = launch->outputs->dtype;
    for (int factors = 1; factors <= 2; factors++) {
        keel_view inputs[4];
        keel_instruction instructions[8];
        keel_program program = {0, instructions};
        uint8_t values[2];
        int count = 0;
        for (int i = 0; i < factors; i++) {
            inputs[count] = launch->inputs[i];
            values[i] = keel_emit(&program, (keel_instruction){KEEL_CODE_LOAD, dtype, count++});
            if (!launch->inputs[2 + i].storage)
                continue;
            inputs[count] = launch->inputs[2 + i];
            keel_view_expand(&inputs[count], &inputs->shape);
            uint8_t centre =
                keel_emit(&program, (keel_instruction){KEEL_CODE_LOAD, dtype, count++});
            values[i] = keel_emit(&program, (keel_instruction){KEEL_CODE_SUB, dtype,
                                                               .arguments = {values[i], centre}});
        }
        if (factors == 2)
            keel_emit(&program, (keel_instruction){KEEL_CODE_MUL, dtype,
                                                   .arguments = {values[0], values[1]}});
        keel_gpu_fold(gpu, count, inputs, program, KEEL_FOLD_SUM, 1u << 0,
                      launch->outputs[factors - 1]);
    }
}

void keel_gpu_rescaled_sums(keel_gpu *gpu, const keel_launch *launch) {
    static const char *const inputs[] = {"a", "b", "a_centre", "b_centre", "units"};
    const int64_t *sizes = launch->inputs->shape.sizes;
    keel_dispatch_begin(gpu, "rescaled_sums", launch->outputs->dtype);
    for (int i = 0; i < KEEL_COUNT(inputs); i++)
        keel_give_tensor(gpu, inputs[i], &launch->inputs[i]);
    keel_give_tensor(gpu, "out0", &launch->outputs[0]);
    keel_give_tensor(gpu, "out1", &launch->outputs[1]);
    keel_give_size(gpu, "length", sizes[0]);
    keel_dispatch_groups(gpu, keel_give_rows(gpu, sizes[1], sizes[0]));
}

/* The driver for convolution in narrow groups, down to depthwise.
 *
 * A task is an area of one image's result, in a slab of the channels. It first copies the pixels
 * that it draws on, as reals and with their padding, so the loops meet no edge. The transpose is a
 * convolution of the small image for each phase of the stride, with the taps that reach that phase.
 */
#include "devices/cpu/convolution.h"

#include <string.h>

enum {
    WIDEST_GROUP = 32,
    SLAB = 64,
    WHOLE_PIXEL = 256, /* in channels */
    AREA_PIXELS = 256,
    AREA_VALUES = 24576,
    SLICE_PIXELS = 512, /* the least that have a sum of weights of their own */
    MOST_PARTIAL_BYTES = 16 << 20
};

typedef struct grouped_job {
    const keel_cpu *cpu;
    const keel_kernels *kernels;
    keel_kernel kernel;
    keel_window window;
    const keel_view *source, *result, *weight; /* for the weights, `result` is its gradient */
    keel_dtype dtype, precision;
    int64_t bytes, channels, group, taps;
    int64_t slab, slabs, stride;    /* the last is that of a copied pixel */
    int64_t area[2], across, areas; /* the areas of a row of them, and of an image */
    int64_t slices;                 /* of all the areas; for the weights, each with its own sum */
    char *weights, *biases, *scratch;
    int64_t weight_bytes, source_bytes, result_bytes, scratch_bytes;
} grouped_job;

typedef struct task {
    int64_t image;
    keel_range channels, area[2], reach[2]; /* the last is in the source, and may pass its edges */
    char *source, *result;                  /* the copies */
    keel_tap *taps;
} task;

static int64_t extent_of(const keel_window *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilation[axis];
}

bool keel_has_narrow_groups(const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    keel_convolution_operands operands = keel_sort_convolution(launch);
    const int64_t *large = operands.large->shape.sizes, group = large[3] / settings->groups;
    bool fits = settings->groups > 1 && large[3] == operands.small->shape.sizes[3] &&
                group <= WIDEST_GROUP && (group & (group - 1)) == 0;
    /* A copy must not be nearly all padding. */
    for (int axis = 0; axis < 2; axis++)
        fits &= extent_of(&settings->window, axis) <= 2 * large[1 + axis] + SLAB;
    return fits;
}

static int64_t divide_down(int64_t value, int64_t divisor) {
    return value >= 0 ? value / divisor : -keel_divide_up(-value, divisor);
}

static keel_range reach_of(const grouped_job *job, int axis, keel_range area) {
    int64_t stride = job->window.stride[axis], padding = job->window.padding[axis],
            extent = extent_of(&job->window, axis);
    if (job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED)
        return (keel_range){divide_down(area.begin + padding - extent, stride),
                            (area.end - 1 + padding) / stride + 1};
    return (keel_range){area.begin * stride - padding,
                        (area.end - 1) * stride - padding + extent + 1};
}

static int64_t length_of(keel_range range) {
    return range.end - range.begin;
}

static char *pixel_at(const task *self, const keel_view *view, int64_t y, int64_t x) {
    const int64_t *sizes = view->shape.sizes;
    return keel_cpu_address(view) +
           (((self->image * sizes[1] + y) * sizes[2] + x) * sizes[3] + self->channels.begin) *
               keel_element_bytes(view->dtype);
}

static void copy_in(const grouped_job *job, const task *self, const keel_view *view,
                    const keel_range *area, char *copy) {
    const int64_t *sizes = view->shape.sizes, pixel = job->stride * job->bytes,
                  width = length_of(area[1]);
    for (int64_t y = area[0].begin; y < area[0].end; y++, copy += width * pixel) {
        int64_t first = keel_smaller(keel_larger(-area[1].begin, 0), width),
                end = y < 0 || y >= sizes[1]
                          ? first
                          : keel_larger(keel_smaller(sizes[2] - area[1].begin, width), first);
        memset(copy, 0, (size_t)(first * pixel));
        if (first < end)
            job->kernels->gemm->pack_left(
                copy + first * pixel, job->stride,
                &(keel_panel){pixel_at(self, view, y, area[1].begin + first), view->dtype,
                              job->precision, end - first, length_of(self->channels), sizes[3], 1});
        memset(copy + end * pixel, 0, (size_t)((width - end) * pixel));
    }
}

/* Where in the copy that tap is for position `at` of the result; -1 if it does not reach that. */
static int64_t place_of(const grouped_job *job, const task *self, int axis, int64_t at,
                        int64_t tap) {
    int64_t stride = job->window.stride[axis],
            shift = tap * job->window.dilation[axis] - job->window.padding[axis];
    if (job->kernel != KEEL_KERNEL_CONVOLVE_TRANSPOSED)
        return at * stride + shift - self->reach[axis].begin;
    return (at - shift) % stride == 0 ? (at - shift) / stride - self->reach[axis].begin : -1;
}

static int64_t list_taps(const grouped_job *job, const task *self, int64_t y, int64_t x) {
    int64_t count = 0;
    for (int64_t row = 0; row < job->window.kernel[0]; row++) {
        int64_t down = place_of(job, self, 0, y, row);
        for (int64_t column = 0; down >= 0 && column < job->window.kernel[1]; column++) {
            int64_t across = place_of(job, self, 1, x, column);
            if (across >= 0)
                self->taps[count++] =
                    (keel_tap){(down * length_of(self->reach[1]) + across) * job->stride,
                               row * job->window.kernel[1] + column};
        }
    }
    return count;
}

static void run_area(const grouped_job *job, const task *self, char *weights) {
    bool is_transposed = job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED,
         for_weights = job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS;
    int64_t count = length_of(self->channels), width = length_of(self->area[1]),
            channels = keel_round_up(count, job->kernels->gemm->lanes);
    bool is_copied = for_weights || job->result->dtype != job->dtype || count < channels;
    const int64_t ones[] = {1, 1}, *phases = is_transposed ? job->window.stride : ones,
                  *steps = is_transposed ? ones : job->window.stride;
    int64_t pixel = is_copied ? job->stride : job->channels,
            line = pixel * (is_copied ? width : job->result->shape.sizes[2]);
    char *corner = is_copied
                       ? self->result
                       : pixel_at(self, job->result, self->area[0].begin, self->area[1].begin);
    copy_in(job, self, job->source, self->reach, self->source);
    if (for_weights)
        copy_in(job, self, job->result, self->area, self->result);
    for (int64_t y = 0; y < keel_smaller(phases[0], length_of(self->area[0])); y++)
        for (int64_t x = 0; x < keel_smaller(phases[1], width); x++)
            job->kernels->grouped[for_weights](&(keel_grouped){
                .source = self->source,
                .result = corner + (y * line + x * pixel) * job->bytes,
                .weights = weights + self->channels.begin * job->group * job->taps * job->bytes,
                .biases = job->biases + self->channels.begin * job->bytes,
                .rows = keel_divide_up(length_of(self->area[0]) - y, phases[0]),
                .columns = keel_divide_up(width - x, phases[1]),
                .channels = channels,
                .group = job->group,
                .source_steps = {steps[0] * length_of(self->reach[1]) * job->stride,
                                 steps[1] * job->stride},
                .result_steps = {phases[0] * line, phases[1] * pixel},
                .taps = self->taps,
                .tap_count = list_taps(job, self, self->area[0].begin + y, self->area[1].begin + x),
                .window_taps = job->taps});
    for (int64_t y = self->area[0].begin; is_copied && !for_weights && y < self->area[0].end; y++)
        for (int64_t x = self->area[1].begin; x < self->area[1].end;
             x++, corner += pixel * job->bytes)
            keel_cpu_convert(job->cpu, pixel_at(self, job->result, y, x), job->result->dtype, 1,
                             corner, job->dtype, 1, count);
}

static void run_tasks(void *argument, keel_range tasks, int thread) {
    const grouped_job *job = argument;
    const int64_t *sizes = job->result->shape.sizes;
    task self = {.source = job->scratch + thread * job->scratch_bytes};
    self.result = self.source + job->source_bytes;
    self.taps = (keel_tap *)(self.result + job->result_bytes);
    for (int64_t number = tasks.begin; number < tasks.end; number++) {
        int64_t slice = number / job->slabs, first = number % job->slabs * job->slab,
                each = job->group * job->taps * job->bytes;
        self.channels = (keel_range){first, keel_smaller(first + job->slab, job->channels)};
        char *weights = job->weights;
        if (job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS) {
            weights += slice * job->weight_bytes;
            memset(weights + first * each, 0, (size_t)(job->slab * each));
        }
        keel_range areas = keel_share(sizes[0] * job->areas, 1, slice, job->slices);
        for (int64_t area = areas.begin; area < areas.end; area++) {
            self.image = area / job->areas;
            for (int axis = 0; axis < 2; axis++) {
                int64_t begin = job->area[axis] *
                                (axis == 0 ? area % job->areas / job->across : area % job->across);
                self.area[axis] =
                    (keel_range){begin, keel_smaller(begin + job->area[axis], sizes[1 + axis])};
                self.reach[axis] = reach_of(job, axis, self.area[axis]);
            }
            run_area(job, &self, weights);
        }
    }
}

#define MOVE_FILTER(type)                                                                          \
    for (int64_t tap = 0; tap < job->taps; tap++)                                                  \
        if (job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS)                                           \
            ((type *)filter)[tap] = ((type *)place)[tap * partners * lanes];                       \
        else                                                                                       \
            ((type *)place)[tap * partners * lanes] = ((type *)filter)[tap];

/* Between the launch's weight and the layout of keel_grouped, for the outputs of some slabs. */
static void move_weights(void *argument, keel_range slabs, int thread) {
    const grouped_job *job = argument;
    const int64_t lanes = job->kernels->gemm->lanes, group = job->group, row = group * job->taps,
                  partners = keel_smaller(keel_smaller(group, lanes), KEEL_MOST_PARTNERS);
    char *rounded = job->scratch + thread * job->scratch_bytes;
    keel_dtype dtype = job->weight->dtype;
    for (int64_t output = slabs.begin * job->slab; output < slabs.end * job->slab; output++) {
        char *filters = rounded,
             *stored = keel_cpu_address(job->weight) +
                       keel_smaller(output, job->channels) * row * keel_element_bytes(dtype);
        if (output >= job->channels)
            memset(rounded, 0, (size_t)(row * job->bytes));
        else if (job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS ||
                 (dtype == job->dtype && dtype == job->precision))
            filters = stored;
        else
            job->kernels->gemm->pack_left(
                rounded, row, &(keel_panel){stored, dtype, job->precision, 1, row, row, 1});
        for (int64_t partner = 0; partner < group; partner++) {
            int64_t input = output ^ partner,
                    own = job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED ? output : input,
                    start = ((own & -lanes) * group + (partner & -partners) * lanes) * job->taps;
            char *filter = filters + (input & (group - 1)) * job->taps * job->bytes,
                 *place = job->weights +
                          (start + (partner & (partners - 1)) * lanes + (own & (lanes - 1))) *
                              job->bytes;
            if (job->dtype == KEEL_F32)
                MOVE_FILTER(float)
            else
                MOVE_FILTER(double)
        }
    }
}

/* An area is no smaller than a window, so that most of a copy is its own. Long strides make it
 * smaller, so that the copy stays in the cache. */
static void plan(grouped_job *job) {
    const int64_t *sizes = job->result->shape.sizes;
    /* Memory is quickest read in order, so a slab has whole pixels where those are short. */
    job->slab = keel_round_up(job->channels, KEEL_MAX_LANES);
    if (job->slab > keel_smaller(WHOLE_PIXEL, 2L * WHOLE_PIXEL / job->group))
        job->slab = keel_smaller(job->slab, job->group >= WIDEST_GROUP / 2 ? WIDEST_GROUP : SLAB);
    job->slabs = keel_divide_up(job->channels, job->slab);
    job->stride = job->slab | KEEL_MAX_LANES;
    int64_t counts[2], pixels = 1, most = keel_smaller(sizes[1], 8);
    for (int axis = 1; axis >= 0; axis--) {
        int64_t step = job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED
                           ? 1
                           : keel_divide_up(job->window.stride[axis], 2);
        most = keel_larger(keel_larger(AREA_PIXELS, AREA_VALUES / job->slab) / most,
                           extent_of(&job->window, axis)) /
               step;
        counts[axis] = keel_divide_up(sizes[1 + axis], keel_larger(most, 1));
        most = job->area[axis] = keel_divide_up(sizes[1 + axis], counts[axis]);
        counts[axis] = keel_divide_up(sizes[1 + axis], most);
        pixels *= length_of(reach_of(job, axis, (keel_range){0, most})) + 1;
        most = (most - 1) * step + 1;
    }
    job->across = counts[1];
    job->slices = sizes[0] * (job->areas = counts[0] * counts[1]);
    job->weight_bytes = job->slabs * job->slab * job->group * job->taps * job->bytes;
    if (job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS)
        job->slices = keel_larger(
            keel_smaller(keel_smaller(sizes[0] * sizes[1] * sizes[2] / SLICE_PIXELS, job->slices),
                         MOST_PARTIAL_BYTES / job->weight_bytes),
            1);
    job->source_bytes = keel_larger(pixels, job->taps) * job->stride * job->bytes;
    job->result_bytes = job->area[0] * job->area[1] * job->stride * job->bytes;
    job->scratch_bytes = job->source_bytes + job->result_bytes +
                         keel_round_up(job->taps * (int64_t)sizeof(keel_tap), KEEL_ALIGNMENT);
}

void keel_convolve_in_groups(keel_cpu *cpu, const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    keel_convolution_operands operands = keel_sort_convolution(launch);
    bool for_weights = launch->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS;
    keel_dtype dtype = keel_compute_dtype(settings->precision);
    grouped_job job = {.cpu = cpu,
                       .kernels = keel_cpu_kernels(cpu, dtype),
                       .kernel = launch->kernel,
                       .window = settings->window,
                       .source = launch->inputs,
                       .result = for_weights ? operands.small : launch->outputs,
                       .weight = operands.weight,
                       .dtype = dtype,
                       .precision = settings->precision,
                       .bytes = keel_element_bytes(dtype),
                       .channels = operands.large->shape.sizes[3],
                       .group = operands.weight->shape.sizes[1],
                       .taps = settings->window.kernel[0] * settings->window.kernel[1]};
    plan(&job);
    int64_t work = keel_shape_count(&operands.small->shape) * (job.taps * job.group / 6 + 4),
            bias_bytes = job.slabs * job.slab * job.bytes,
            shared = job.weight_bytes * (for_weights ? job.slices : 1);
    keel_shares shares = keel_cpu_share(cpu, work, job.slices * job.slabs, 1),
                moving = keel_cpu_share(cpu, job.weight_bytes, job.slabs, 1);
    job.weights = keel_cpu_scratch(
        cpu, shared + bias_bytes + keel_larger(shares.threads, moving.threads) * job.scratch_bytes);
    if (!job.weights)
        return;
    job.biases = memset(job.weights + shared, 0, (size_t)bias_bytes);
    job.scratch = job.biases + bias_bytes;
    if (operands.bias)
        memcpy(job.biases, operands.bias, (size_t)(job.channels * job.bytes));
    if (!for_weights)
        keel_pool_run(cpu->pool, moving, move_weights, &job);
    keel_pool_run(cpu->pool, shares, run_tasks, &job);
    if (for_weights) {
        keel_add_slices(cpu, dtype, job.weights, job.weights + job.weight_bytes, job.slices - 1,
                        job.weight_bytes / job.bytes);
        keel_pool_run(cpu->pool, moving, move_weights, &job);
    }
}

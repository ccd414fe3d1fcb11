/* Loops over images whose channels come last: pooling, patches, and sums for each channel. */
#ifndef KEEL_DEVICES_CPU_KERNELS_CHANNELS_H
#define KEEL_DEVICES_CPU_KERNELS_CHANNELS_H

#include "devices/cpu/kernels/convert.h"

/* The positions of one axis that an output draws on: begin, begin + step, ... below end. */
typedef struct reach {
    int64_t begin, end, step;
} reach;

INLINE reach reach_of(const keel_pool_settings *pool, int axis, int64_t position, int64_t inputs,
                      int64_t outputs) {
    if (pool->adaptive)
        return (reach){position * inputs / outputs,
                       keel_divide_up((position + 1) * inputs, outputs), 1};
    const keel_window *window = &pool->window;
    reach part = {position * window->stride[axis] - window->padding[axis], 0,
                  window->dilation[axis]};
    part.end = keel_smaller(part.begin + (window->kernel[axis] - 1) * part.step + 1, inputs);
    while (part.begin < 0)
        part.begin += part.step;
    return part;
}

#define EACH_TAP(...)                                                                              \
    for (int64_t y = down.begin; y < down.end; y += down.step)                                     \
        for (int64_t tap = y * job->width + across.begin; tap < y * job->width + across.end;       \
             tap += across.step) {                                                                 \
            __VA_ARGS__;                                                                           \
        }

INLINE real pool_divisor(const keel_pool_settings *pool, reach down, reach across) {
    return (real)(pool->adaptive ? (down.end - down.begin) * (across.end - across.begin)
                                 : pool->window.kernel[0] * pool->window.kernel[1]);
}

INLINE void pool_lanes(const keel_pooling *job, reach down, reach across, int64_t i, int64_t out,
                       int64_t lanes) {
    const real *large = (const real *)job->large + i;
    if (!job->positions) {
        real divisor = pool_divisor(job->settings, down, across);
        vec sum = vec_splat(0), shares = sum;
        EACH_TAP(sum += load(large + tap * job->channels, lanes))
        vec mean = sum / divisor;
        mask overflowed = vec_equal(vec_abs(sum), vec_splat(INFINITY));
        if (vec_any(overflowed)) {
            EACH_TAP(shares += load(large + tap * job->channels, lanes) / divisor)
            mean = vec_select(overflowed, shares, mean);
        }
        store((real *)job->small + out, mean, lanes);
        return;
    }
    vec best = vec_splat(-INFINITY),
        position = vec_splat((real)(down.begin * job->width + across.begin));
    EACH_TAP({
        vec x = load(large + tap * job->channels, lanes), here = vec_splat((real)tap);
        position = vec_select(vec_equal(x, x), vec_select(vec_less(best, x), here, position), here);
        best = vec_maximum(best, x);
    })
    store((real *)job->small + out, best, lanes);
    store((real *)job->positions + out, position, lanes);
}

INLINE void unpool_lanes(const keel_pooling *job, reach down, reach across, int64_t i, int64_t out,
                         int64_t lanes) {
    real *large = (real *)job->large + i;
    vec gradient = load((const real *)job->small + out, lanes), position = gradient;
    if (job->positions)
        position = load((const real *)job->positions + out, lanes);
    else
        gradient = gradient / pool_divisor(job->settings, down, across);
    EACH_TAP({
        vec part = gradient;
        if (job->positions)
            part = vec_select(vec_equal(position, vec_splat((real)tap)), gradient, vec_splat(0));
        store(large + tap * job->channels, load(large + tap * job->channels, lanes) + part, lanes);
    })
}

#undef EACH_TAP

INLINE void pool_either_way(bool backward, const keel_pooling *given) {
    const keel_pool_settings settings = *given->settings;
    keel_pooling job = *given;
    job.settings = &settings;
    for (int64_t row = 0, out = 0, cleared = 0; row < job.small_height; row++) {
        reach down = reach_of(&settings, 0, row, job.height, job.small_height);
        /* Just ahead of their use, so that they are still in the cache. */
        int64_t needed =
            (row + 1 < job.small_height ? down.end : job.height) * job.width * job.channels;
        if (backward && needed > cleared) {
            memset((real *)job.large + cleared, 0, (size_t)(needed - cleared) * sizeof(real));
            cleared = needed;
        }
        for (int64_t column = 0; column < job.small_width; column++, out += job.channels) {
            reach across = reach_of(&settings, 1, column, job.width, job.small_width);
            EACH_VECTOR(job.channels, (backward ? unpool_lanes : pool_lanes)(&job, down, across, i,
                                                                             out + i, lanes));
        }
    }
}

static void pool(const keel_pooling *job) {
    pool_either_way(false, job);
}

static void unpool(const keel_pooling *job) {
    pool_either_way(true, job);
}

INLINE void move_run(bool adds, real *patch, real *image, int64_t count) {
    if (adds)
        EACH_VECTOR(count,
                    store(image + i, load(image + i, lanes) + load(patch + i, lanes), lanes));
    else
        EACH_VECTOR(count, store(patch + i, load(image + i, lanes), lanes));
}

INLINE void clear_run(bool adds, real *patch, int64_t count) {
    if (!adds)
        EACH_VECTOR(count, store(patch + i, vec_splat(0), lanes));
}

/* One row of the patches of some columns, tap by tap. */
INLINE void move_taps(bool adds, const keel_patches *job, real *patch, real *line,
                      keel_range columns) {
    const keel_window *window = &job->window;
    for (int64_t x = columns.begin; x < columns.end; x++) {
        int64_t place = x * window->stride[1] - window->padding[1];
        for (int64_t tap = 0; tap < window->kernel[1]; tap++, place += window->dilation[1]) {
            real *part = patch + x * job->patch_stride + tap * job->channels;
            if (line && place >= 0 && place < job->width)
                move_run(adds, part, line + place * job->pixel_stride, job->channels);
            else
                clear_run(adds, part, job->channels);
        }
    }
}

/* The same where the taps lie side by side and clear of the padding. */
INLINE void move_whole_rows(bool adds, const keel_patches *job, real *patch, real *line,
                            keel_range columns) {
    const int64_t run = job->window.kernel[1] * job->channels,
                  step = job->window.stride[1] * job->channels;
    const int64_t lead = job->window.padding[1] * job->channels, stride = job->patch_stride;
    for (int64_t x = columns.begin; run < LANES && x < columns.end; x++)
        move_run(adds, patch + x * stride, line + (x * step - lead), run & (LANES - 1));
    for (int64_t x = columns.begin; run >= LANES && x < columns.end; x++)
        move_run(adds, patch + x * stride, line + (x * step - lead), run);
}

INLINE void move_patches(bool adds, const keel_patches *given) {
    const keel_patches job = *given;
    const keel_window *window = &job.window;
    int64_t last_start = job.width + window->padding[1] - window->kernel[1];
    bool has_runs = window->dilation[1] == 1 && job.channels == job.pixel_stride && last_start >= 0;
    keel_range clear = {keel_divide_up(window->padding[1], window->stride[1]),
                        has_runs ? last_start / window->stride[1] + 1 : 0};
    for (int64_t done = 0, count; done < job.count; done += count) {
        int64_t row = (job.first + done) / job.small_width,
                first = (job.first + done) % job.small_width;
        count = keel_smaller(job.count - done, job.small_width - first);
        for (int64_t tap = 0; tap < window->kernel[0]; tap++) {
            int64_t y = row * window->stride[0] - window->padding[0] + tap * window->dilation[0];
            real *patch = (real *)job.patches + (done - first) * job.patch_stride +
                          tap * window->kernel[1] * job.channels;
            real *line = y >= job.rows.begin && y < job.rows.end
                             ? (real *)job.image + y * job.width * job.pixel_stride
                             : NULL;
            int64_t begin = keel_smaller(keel_larger(first, clear.begin), first + count);
            int64_t end = line ? keel_larger(keel_smaller(first + count, clear.end), begin) : begin;
            move_taps(adds, &job, patch, line, (keel_range){first, begin});
            move_whole_rows(adds, &job, patch, line, (keel_range){begin, end});
            move_taps(adds, &job, patch, line, (keel_range){end, first + count});
        }
    }
}

static void gather_patches(const keel_patches *job) {
    move_patches(false, job);
}

static void scatter_patches(const keel_patches *job) {
    move_patches(true, job);
}

/* Two chains for each sum, so that the additions overlap. */
static void channel_sums(double *totals, const void *const *operands, int64_t rows,
                         int64_t channels) {
    const real *a = operands[0], *b = operands[1], *a_centre = operands[2], *b_centre = operands[3];
    EACH_VECTOR(channels, {
        vec first = a_centre ? load(a_centre + i, lanes) : vec_splat(0),
            second = load(b_centre + i, lanes);
        vec sums[2] = {0}, products[2] = {0};
        for (int64_t row = 0; row < rows; row += 2) {
            for (int64_t chain = 0; chain < 2 && row + chain < rows; chain++) {
                vec offset = load(a + (row + chain) * channels + i, lanes) - first;
                sums[chain] += offset;
                products[chain] =
                    vec_fma(offset, load(b + (row + chain) * channels + i, lanes) - second,
                            products[chain]);
            }
        }
        real values[2][LANES];
        vec_store(values[0], sums[0] + sums[1]);
        vec_store(values[1], products[0] + products[1]);
        for (int64_t lane = 0; lane < lanes; lane++) {
            totals[i + lane] += values[0][lane];
            totals[channels + i + lane] += values[1][lane];
        }
    });
}

#endif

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

/* With `is_only`, the windows tile the image, so nothing needs clearing or adding to. */
INLINE void unpool_lanes(bool is_only, const keel_pooling *job, reach down, reach across, int64_t i,
                         int64_t out, int64_t lanes) {
    real *large = (real *)job->large + i;
    vec gradient = load((const real *)job->small + out, lanes), position = gradient;
    if (job->positions)
        position = load((const real *)job->positions + out, lanes);
    else
        gradient = gradient / pool_divisor(job->settings, down, across);
    while (down.begin < job->rows.begin)
        down.begin += down.step;
    down.end = keel_smaller(down.end, job->rows.end);
    EACH_TAP({
        vec part = gradient;
        if (job->positions)
            part = vec_select(vec_equal(position, vec_splat((real)tap)), gradient, vec_splat(0));
        real *place = large + tap * job->channels;
        store(place, (is_only ? vec_splat(0) : load(place, lanes)) + part, lanes);
    })
}

#undef EACH_TAP

INLINE void pool_either_way(bool backward, bool is_only, const keel_pooling *given) {
    const keel_pool_settings settings = *given->settings;
    keel_pooling job = *given;
    job.settings = &settings;
    const keel_range rows = backward ? (keel_range){0, job.small_height} : job.rows;
    const int64_t line = job.width * job.channels;
    for (int64_t row = rows.begin, cleared = job.rows.begin; row < rows.end; row++) {
        reach down = reach_of(&settings, 0, row, job.height, job.small_height);
        /* Just ahead of their use, so that they are still in the cache. */
        int64_t needed = keel_smaller(row + 1 < rows.end ? down.end : job.height, job.rows.end),
                out = row * job.small_width * job.channels;
        if (backward && !is_only && needed > cleared) {
            memset((real *)job.large + cleared * line, 0,
                   (size_t)((needed - cleared) * line) * sizeof(real));
            cleared = needed;
        }
        if (backward && (down.end <= job.rows.begin || down.begin >= job.rows.end))
            continue;
        for (int64_t column = 0; column < job.small_width; column++, out += job.channels) {
            reach across = reach_of(&settings, 1, column, job.width, job.small_width);
            if (backward)
                EACH_VECTOR(job.channels,
                            unpool_lanes(is_only, &job, down, across, i, out + i, lanes));
            else
                EACH_VECTOR(job.channels, pool_lanes(&job, down, across, i, out + i, lanes));
        }
    }
}

static void pool(const keel_pooling *job) {
    pool_either_way(false, false, job);
}

static void unpool(const keel_pooling *job) {
    const keel_window *window = &job->settings->window;
    const int64_t large[] = {job->height, job->width},
                  small[] = {job->small_height, job->small_width};
    bool is_tiled = !job->settings->adaptive;
    for (int axis = 0; axis < 2; axis++)
        is_tiled &= window->stride[axis] == window->kernel[axis] && window->dilation[axis] == 1 &&
                    window->padding[axis] == 0 && small[axis] * window->kernel[axis] == large[axis];
    if (is_tiled)
        pool_either_way(true, true, job);
    else
        pool_either_way(true, false, job);
}

typedef enum motion {
    GATHER,
    /* AVX2 is slow to store part of a vector. This stores a whole one, which the next run mends. */
    GATHER_LOOSELY,
    SCATTER
} motion;

INLINE void move_run(motion way, real *patch, real *image, int64_t count) {
    if (way == SCATTER)
        EACH_VECTOR(count,
                    store(image + i, load(image + i, lanes) + load(patch + i, lanes), lanes));
    else
        EACH_VECTOR(count, store(patch + i, load(image + i, lanes), way == GATHER ? lanes : LANES));
}

INLINE void clear_run(motion way, real *patch, int64_t count) {
    if (way != SCATTER)
        EACH_VECTOR(count, store(patch + i, vec_splat(0), way == GATHER ? lanes : LANES));
}

/* One row of the patches of some columns, tap by tap. */
INLINE void move_taps(motion way, const keel_patches *job, real *patch, real *line,
                      keel_range columns) {
    const keel_window *window = &job->window;
    for (int64_t x = columns.begin; x < columns.end; x++) {
        int64_t place = x * window->stride[1] - window->padding[1];
        for (int64_t tap = 0; tap < window->kernel[1]; tap++, place += window->dilation[1]) {
            real *part = patch + x * job->patch_stride + tap * job->channels;
            if (line && place >= 0 && place < job->width)
                move_run(way, part, line + place * job->pixel_stride, job->channels);
            else
                clear_run(way, part, job->channels);
        }
    }
}

/* The same where the taps lie side by side and clear of the padding. */
INLINE void move_whole_rows(motion way, const keel_patches *job, real *patch, real *line,
                            keel_range columns) {
    const int64_t run = job->window.kernel[1] * job->channels,
                  step = job->window.stride[1] * job->channels;
    const int64_t lead = job->window.padding[1] * job->channels, stride = job->patch_stride;
    for (int64_t x = columns.begin; run < LANES && x < columns.end; x++)
        move_run(way, patch + x * stride, line + (x * step - lead), run & (LANES - 1));
    for (int64_t x = columns.begin; run >= LANES && x < columns.end; x++)
        move_run(way, patch + x * stride, line + (x * step - lead), run);
}

INLINE void move_patches(motion way, const keel_patches *given) {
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
            move_taps(way, &job, patch, line, (keel_range){first, begin});
            move_whole_rows(way, &job, patch, line, (keel_range){begin, end});
            move_taps(way, &job, patch, line, (keel_range){end, first + count});
        }
    }
}

static void gather_patches(const keel_patches *job) {
    int64_t depth = job->window.kernel[0] * job->window.kernel[1] * job->channels;
    if (depth + LANES - 1 <= job->patch_stride && job->channels % LANES != 0 && LANES == 8)
        move_patches(GATHER_LOOSELY, job);
    else
        move_patches(GATHER, job);
}

static void scatter_patches(const keel_patches *job) {
    move_patches(SCATTER, job);
}

INLINE void add_channel_rows(int64_t rows, const keel_channel_rows *job, int64_t first, int64_t i,
                             int64_t lanes) {
    const real *a = (const real *)job->a.data + first * job->a.stride + i,
               *b = (const real *)job->b.data + first * job->b.stride + i;
    vec a_centre = job->a_centre ? load((const real *)job->a_centre + i, lanes) : vec_splat(0),
        b_centre = load((const real *)job->b_centre + i, lanes), sum = vec_splat(0), product = sum;
    EACH_BELOW(row, rows) {
        vec offset = load(a + row * job->a.stride, lanes) - a_centre;
        sum += offset;
        product = vec_fma(offset, load(b + row * job->b.stride, lanes) - b_centre, product);
    }
    vec_store((real *)job->sums + i, vec_load((real *)job->sums + i) + sum);
    vec_store((real *)job->products + i, vec_load((real *)job->products + i) + product);
}

/* Along a few rows at once, so that memory is read nearly in order. */
static void channel_sums(const keel_channel_rows *given) {
    const keel_channel_rows job = *given;
    int64_t row = 0;
    for (; row + 4 <= job.rows; row += 4)
        EACH_VECTOR(job.channels, add_channel_rows(4, &job, row, i, lanes));
    for (; row < job.rows; row++)
        EACH_VECTOR(job.channels, add_channel_rows(1, &job, row, i, lanes));
}

#endif

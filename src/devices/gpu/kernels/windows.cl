/* Windows over images whose channels come last: the patches of a convolution, and pooling. What goes back
 * to the large image is gathered by each of its elements, so nothing needs atomics. */

/* Declares the channel, x, y and image of element i of [images, down, across, channels]. */
#define SPLIT(i, down, across) \
    place channel = (i) % channels, x = (i) / channels % across, y = (i) / channels / across % down, \
          image = (i) / channels / across / down

#define LARGE(y, x) (((image * height + (y)) * width + (x)) * channels + channel)
#define SMALL(y, x) (((image * small_height + (y)) * small_width + (x)) * channels + channel)

/* Along one axis: where a window begins and ends, and the first and last windows that may hold a place. */
#define WINDOW_BEGIN(at, axis, size) (adaptive ? (place)((long)(at) * size / small_##size) : (at) * stride_##axis - padding_##axis)
#define WINDOW_END(at, axis, size) \
    (adaptive ? (place)((((long)(at) + 1) * size + small_##size - 1) / small_##size) \
              : WINDOW_BEGIN(at, axis, size) + (kernel_##axis - 1) * dilation_##axis + 1)
#define FIRST_WINDOW(at, axis, size) \
    max((place)0, adaptive ? (place)((long)(at) * small_##size / size) : ((at) + padding_##axis - (kernel_##axis - 1) * dilation_##axis) / stride_##axis)
#define LAST_WINDOW(at, axis, size) \
    min(small_##size - 1, adaptive ? (place)(((long)(at) + 1) * small_##size / size) : ((at) + padding_##axis) / stride_##axis)
#define HOLDS(window, at, axis, size) \
    ((at) >= WINDOW_BEGIN(window, axis, size) && (at) < WINDOW_END(window, axis, size) && ((at) - WINDOW_BEGIN(window, axis, size)) % dilation_##axis == 0)
#define EACH_WINDOW \
    for (place v = FIRST_WINDOW(y, y, height); v <= LAST_WINDOW(y, y, height); v++) \
        for (place u = FIRST_WINDOW(x, x, width); u <= LAST_WINDOW(x, x, width); u++) \
            if (HOLDS(v, y, y, height) && HOLDS(u, x, x, width))
#define AREA(v, u) \
    (real)(adaptive ? (WINDOW_END(v, y, height) - WINDOW_BEGIN(v, y, height)) * (WINDOW_END(u, x, width) - WINDOW_BEGIN(u, x, width)) : kernel_y * kernel_x)

/* A thread has several neighbouring channels, which share the divisions that find their place. */
#define EACH_CHANNEL UNROLL for (int k = 0; k < CHANNELS; k++)

KERNEL run(PARAMETERS) {
    BEGIN;
    EACH(thread, count / CHANNELS) {
        const place i = thread * CHANNELS;
#if defined KERNEL_patches
        /* `small` is [positions, groups, kernel_y, kernel_x, channels / groups]. */
        place each = channels / groups, tap = i / each % (kernel_y * kernel_x), patch = i / each / (kernel_y * kernel_x);
        place position = patch / groups, channel = patch % groups * each + i % each, image = position / small_width / small_height;
        place y = WINDOW_BEGIN(position / small_width % small_height, y, height) + tap / kernel_x * dilation_y;
        place x = WINDOW_BEGIN(position % small_width, x, width) + tap % kernel_x * dilation_x;
        real values[CHANNELS];
        EACH_CHANNEL values[k] = y >= 0 && y < height && x >= 0 && x < width ? LOAD(large, LARGE(y, x) + k) : 0;
        EACH_CHANNEL STORE(small, i + k, values[k]);
#elif defined KERNEL_add_patches
        SPLIT(i, height, width);
        place each = channels / groups;
        real sums[CHANNELS];
        EACH_CHANNEL sums[k] = extra_given ? LOAD(extra, channel + k) : 0;
        EACH_WINDOW {
            place patch = ((image * small_height + v) * small_width + u) * groups + channel / each;
            place tap = (y - WINDOW_BEGIN(v, y, height)) / dilation_y * kernel_x + (x - WINDOW_BEGIN(u, x, width)) / dilation_x;
            EACH_CHANNEL sums[k] += LOAD(small, (patch * kernel_y * kernel_x + tap) * each + channel % each + k);
        }
        EACH_CHANNEL STORE(large, i + k, sums[k]);
#elif defined KERNEL_pool
        /* `extra` has the positions of a maximum. A thread has one channel. */
        SPLIT(i, small_height, small_width);
        real total = extra_given ? -INFINITY : 0, shrunk = 0;
        place best = -1;
        for (place v = WINDOW_BEGIN(y, y, height); v < min(height, WINDOW_END(y, y, height)); v += dilation_y) {
            for (place u = WINDOW_BEGIN(x, x, width); v >= 0 && u < min(width, WINDOW_END(x, x, width)); u += dilation_x) {
                if (u < 0)
                    continue;
                real value = LOAD(large, LARGE(v, u));
                bool wins = best < 0 || value > total || value != value;
                best = wins ? v * width + u : best;
                total = !extra_given ? total + value : wins ? value : total;
                shrunk += value * 0x1p-32f;
            }
        }
        STORE(small, i, extra_given ? total : fabs(total) < INFINITY ? total / AREA(y, x) : shrunk / AREA(y, x) * 0x1p32f);
        if (extra_given)
            STORE(extra, i, (real)best);
#else
        SPLIT(i, height, width);
        real sums[CHANNELS] = {0};
        EACH_WINDOW EACH_CHANNEL {
            real gradient = LOAD(small, SMALL(v, u) + k);
            sums[k] += !extra_given ? gradient / AREA(v, u) : LOAD(extra, SMALL(v, u) + k) == (real)(y * width + x) ? gradient : 0;
        }
        EACH_CHANNEL STORE(large, i + k, sums[k]);
#endif
    }
}

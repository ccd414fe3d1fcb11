/* What convolution and pooling share. Both work on [batch, height, width, channels]; in one
 * dimension the height is 1. */
#ifndef KEEL_OPS_WINDOW_H
#define KEEL_OPS_WINDOW_H

#include "ops/map.h"

bool keel_read_window_options(keel_context *context, const keel_window_options *options,
                              keel_window_options *settings);

/* Checks `x`, and gives it as a contiguous image. */
keel_tensor *keel_as_image(const char *op, keel_tensor *x);

typedef enum keel_window_use {
    KEEL_WINDOW_CONVOLVES,
    KEEL_WINDOW_TRANSPOSES,
    KEEL_WINDOW_POOLS
} keel_window_use;

/* The window for that many dimensions. A stride of 0 becomes the kernel in pooling, and else 1.
 * Settings that contradict `kernel`, or that do not apply to the use, are an error. */
bool keel_make_window(keel_context *context, const char *op, const keel_window_options *settings,
                      int dimensions, const int64_t *kernel, keel_window_use use,
                      keel_window *window);

/* Changes an image's height and width to how many times the window fits; it is an error if never.
 */
bool keel_count_windows(keel_context *context, const char *op, const keel_window *window,
                        keel_shape *shape);

#endif

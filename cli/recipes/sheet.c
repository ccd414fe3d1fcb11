#include "recipes/sheet.h"

#include <keel/image.h>
#include <keel/keel.h>

#include <math.h>

enum {
    SAMPLES_AT_ONCE = 256
};

/* From a context of their own, so that a run's random numbers stay as they are. */
static keel_tensor *draw_noise(keel_context *context, int64_t count, int64_t width, uint64_t seed) {
    keel_context *own = keel_context_new(NULL);
    keel_seed(own, seed);
    const void *values = keel_data(keel_normal(own, 0, 1, KEEL_F32, KEEL_SHAPE(count, width)));
    if (!values)
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for the samples' noise");
    keel_tensor *noise = keel_from_data(context, values, KEEL_F32, KEEL_SHAPE(count, width));
    keel_context_free(own);
    return noise;
}

/* u8 [cells, height, width, channels], black after the samples. */
static keel_tensor *draw_samples(keel_context *context, keel_module *gan, keel_tensor *noise,
                                 int64_t cells) {
    keel_tensor *all = NULL;
    for (int64_t first = 0; first < keel_size(noise, 0); first += SAMPLES_AT_ONCE) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *images = keel_cast(
            keel_forward(gan, keel_slice(noise, 0, first, first + SAMPLES_AT_ONCE, 1)), KEEL_F32);
        keel_tensor *pixels = keel_scope_escape(
            scope, keel_cast(keel_add_scalar(keel_mul_scalar(images, 127.5), 128), KEEL_U8));
        if (first == 0)
            all = keel_zeros(context, KEEL_U8,
                             KEEL_SHAPE(cells, keel_size(pixels, 1), keel_size(pixels, 2),
                                        keel_size(pixels, 3)));
        keel_assign(keel_slice(all, 0, first, first + keel_size(pixels, 0), 1), pixels);
    }
    return all;
}

keel_tensor *keel_write_samples(const keel_predictor_info *gan, int64_t count, uint64_t seed,
                                const char *path) {
    keel_context *context = keel_module_context(gan->module);
    int64_t columns = (int64_t)ceil(sqrt((double)count)), rows = (count - 1) / columns + 1;
    keel_scope scope = keel_scope_begin(context);
    bool was_training = keel_is_training(gan->module),
         was_enabled = keel_set_grad_enabled(context, false);
    keel_set_training(gan->module, false);
    keel_tensor *noise = draw_noise(
        context, count, keel_size(keel_find_tensor(gan->module, "generator.0.weight"), 1), seed);
    keel_tensor *cells = draw_samples(context, gan->module, noise, rows * columns);
    keel_set_training(gan->module, was_training);
    keel_set_grad_enabled(context, was_enabled);
    int64_t height = keel_size(cells, 1), width = keel_size(cells, 2);
    keel_tensor *grid =
        keel_transpose(keel_reshape(cells, KEEL_SHAPE(rows, columns, height, -1)), 1, 2);
    keel_tensor *sheet =
        keel_contiguous(keel_reshape(grid, KEEL_SHAPE(rows * height, columns * width, -1)));
    keel_save_png(sheet, path);
    return keel_scope_escape(scope, keel_ok(context) ? sheet : NULL);
}

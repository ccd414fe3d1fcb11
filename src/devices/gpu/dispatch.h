/* Putting together one launch of a template.
 *
 * Each keel_give call adds a parameter to the kernel's source and its value to the launch, so the
 * two cannot disagree. Only the definitions and the operands' dtypes make another kernel. */
#ifndef KEEL_DEVICES_GPU_DISPATCH_H
#define KEEL_DEVICES_GPU_DISPATCH_H

#include "devices/gpu/gpu.h"

/* `real` is the dtype that the template computes in. */
void keel_dispatch_begin(keel_gpu *gpu, const char *template, keel_dtype real);

/* Adds the strings, up to a NULL, to the definitions. */
void keel_write_definitions(keel_gpu *gpu, const char *const *strings);
#define KEEL_WRITE(gpu, ...) keel_write_definitions(gpu, (const char *const[]){__VA_ARGS__, NULL})
#define KEEL_DEFINE(gpu, name, value) KEEL_WRITE(gpu, "#define ", name, " ", value, "\n")

/* Defines KERNEL_ and the name, which picks a part of the template. */
void keel_define_variant(keel_gpu *gpu, const char *name);

/* A dtype's name in kernels; and the digits of a number below 1000. */
const char *keel_gpu_type(keel_dtype dtype);

typedef struct keel_digits {
    char text[4];
} keel_digits;

keel_digits keel_digits_of(int number);

/* A pointer to the view's first element, with NAME_dtype and NAME_given. The view may be NULL or
 * absent. */
void keel_give_tensor(keel_gpu *gpu, const char *name, const keel_view *view);

/* The same for each of the launch's operands, under its name in the kernel's row. */
void keel_give_operands(keel_gpu *gpu, const keel_launch *launch);

/* A `place`, a long, and a float or a double. */
void keel_give_size(keel_gpu *gpu, const char *name, int64_t value);
void keel_give_integer(keel_gpu *gpu, const char *name, int64_t value);
void keel_give_real(keel_gpu *gpu, const char *name, keel_dtype dtype, double value);

/* The place NAME_SUFFIX. */
void keel_give_stride(keel_gpu *gpu, const char *name, const char *suffix, int64_t value);

/* Some axes of a shape, the innermost first, merged wherever every operand allows it. */
typedef struct keel_gpu_axes {
    int rank, operands;
    int64_t count, sizes[KEEL_MAX_RANK], strides[KEEL_MAX_OPERANDS][KEEL_MAX_RANK];
} keel_gpu_axes;

/* `chosen` has a bit for each axis. */
keel_gpu_axes keel_gpu_merge_axes(const keel_shape *shape, unsigned chosen, int count,
                                  const keel_view *views);

/* The `axes` of layout.cl, from one or two lists, each of which gets an equal part. It comes last,
 * once the width of a place is known. */
void keel_give_layout(keel_gpu *gpu, int count, const keel_gpu_axes *lists);

/* How many fours, as in fours.cl, the axes have. The second also gives those of one line. */
static inline int64_t keel_count_fours(const keel_gpu_axes *axes) {
    return axes->count > 0 ? axes->count / axes->sizes[0] * keel_divide_up(axes->sizes[0], 4) : 0;
}

int64_t keel_give_fours(keel_gpu *gpu, const keel_gpu_axes *axes);

/* Gives `rows` and `lanes` as lanes.cl takes them, and returns the groups. */
int64_t keel_give_rows(keel_gpu *gpu, int64_t rows, int64_t length);

/* Launches it: with that many groups, or with enough for a loop over EACH of that many. */
void keel_dispatch_groups(keel_gpu *gpu, int64_t groups);
void keel_dispatch_each(keel_gpu *gpu, int64_t count);

/* Has the vendor's library multiply. */
void keel_dispatch_product(keel_gpu *gpu, const keel_gpu_product *product);

/* The least power of two that is not below `value`, up to `most`. */
static inline int64_t keel_power_of_two(int64_t value, int64_t most) {
    int64_t power = 1;
    while (power < value && power < most)
        power *= 2;
    return power;
}

#endif

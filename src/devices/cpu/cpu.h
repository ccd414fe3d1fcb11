/* The CPU device, and what its drivers share. A driver cuts a launch into parts for the threads,
 * and calls the inner loops of kernels.h. */
#ifndef KEEL_DEVICES_CPU_CPU_H
#define KEEL_DEVICES_CPU_CPU_H

#include "base/integer.h"
#include "devices/cpu/kernels.h"
#include "devices/cpu/quantized.h"
#include "tensor/storage.h"

typedef struct keel_cpu {
    keel_device device;
    keel_memory *memory;
    keel_pool *pool;
    const keel_kernels *kernels; /* for f32 */
    const keel_quantized_loops *quantized;
    int64_t cache_bytes; /* one core's second-level cache */
    char *scratch;
    int64_t scratch_bytes;
    keel_error status;
} keel_cpu;

keel_device *keel_cpu_open(const char *isa, keel_memory *memory, keel_pool *pool);

/* Sets the kernels and the name of the instruction set. NULL asks for the default. */
bool keel_cpu_choose_isa(keel_cpu *cpu, const char *isa, keel_error *error);

static inline const keel_kernels *keel_cpu_kernels(const keel_cpu *cpu, keel_dtype dtype) {
    return dtype == KEEL_F64 ? &keel_kernels_f64 : cpu->kernels;
}

/* The view's first element; NULL for an operand that is absent. */
static inline char *keel_cpu_address(const keel_view *view) {
    if (!view->storage)
        return NULL;
    return (char *)view->storage->buffer + view->storage->offset +
           view->offset * keel_element_bytes(view->dtype);
}

/* Of the last axis with 1, and of the one before with 2. */
static inline int64_t keel_stride_from_end(const keel_view *view, int back) {
    return view->strides[view->shape.rank - back];
}

/* Element `index` of a contiguous view, or `otherwise` if the view is absent. */
static inline double keel_cpu_number(const keel_view *view, int64_t index, double otherwise) {
    if (view->storage)
        keel_convert(&otherwise, KEEL_F64, 1,
                     keel_cpu_address(view) + index * keel_element_bytes(view->dtype), view->dtype,
                     1, 1);
    return otherwise;
}

/* Lists the launch's inputs and then its outputs, with their addresses, and returns their count. */
int keel_cpu_list_operands(const keel_launch *launch, const keel_view **views, char **addresses);

/* How many threads that much work is worth, at most `limit`. Its unit is one cheap operation on one
 * element. Handing work to another core costs about as much as thirty thousand of those. */
static inline int keel_cpu_threads(const keel_cpu *cpu, int64_t work, int64_t limit) {
    return (int)keel_larger(
        1, keel_smaller(keel_smaller(work / 32768, limit), keel_pool_threads(cpu->pool)));
}

/* That work as tasks of equal size, which go in multiples of `unit`. */
keel_shares keel_cpu_share(const keel_cpu *cpu, int64_t work, int64_t tasks, int64_t unit);

/* Shares and runs a job, on no more threads than keel_cpu_threads gives for that work. */
void keel_cpu_run(const keel_cpu *cpu, int64_t work, int64_t tasks, int64_t unit, keel_job job,
                  void *argument);

/* Adds `count` adjacent slices of `length` reals to the total, in order. */
void keel_add_slices(const keel_cpu *cpu, keel_dtype dtype, char *total, const char *slices,
                     int64_t count, int64_t length);

/* Memory for the current launch alone. It only ever grows. NULL, with the status set, on failure.
 */
char *keel_cpu_scratch(keel_cpu *cpu, int64_t bytes);

/* keel_convert, with vector code where there is some. */
void keel_cpu_convert(const keel_cpu *cpu, void *destination, keel_dtype destination_dtype,
                      int64_t destination_stride, const void *source, keel_dtype source_dtype,
                      int64_t source_stride, int64_t count);

/* Contiguous floats in the dtype that kernels compute in: themselves, or else a copy in `stage`. */
static inline char *keel_cpu_as_reals(const keel_cpu *cpu, char *values, keel_dtype dtype,
                                      int64_t count, char *stage) {
    if (!keel_is_half(dtype))
        return values;
    cpu->kernels->widen(stage, values, dtype, count);
    return stage;
}

/* Checks that each value of an i64 view lies below `limit` and is not negative, or equals
 * `*allowed` if that is given. Otherwise it sets the status, calling the value `noun` and the limit
 * `unit`. */
bool keel_cpu_check_indices(keel_cpu *cpu, const keel_launch *launch, const keel_view *indices,
                            int64_t limit, const int64_t *allowed, const char *noun,
                            const char *unit);

/* The drivers. They are hidden, so that a shared library that lacks one does not link. Kernels that
 * share a driver each declare it. */
#define KEEL_DECLARE_CPU_DRIVER(code, driver, ...)                                                 \
    __attribute__((visibility("hidden"))) void keel_cpu_##driver(keel_cpu *cpu,                    \
                                                                 const keel_launch *launch);

KEEL_KERNELS(KEEL_DECLARE_CPU_DRIVER) /* NOLINT(readability-redundant-declaration) */

size_t keel_cpu_packed_bytes(keel_device *device, const keel_launch *matmul);

#endif

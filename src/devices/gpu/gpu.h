/* What CUDA and OpenCL share, which is all but a thin driver: memory, the status, the kernels and
 * their cache, and recording. */
#ifndef KEEL_DEVICES_GPU_GPU_H
#define KEEL_DEVICES_GPU_GPU_H

#include "base/integer.h"
#include "base/vocabulary.h"
#include "tensor/storage.h"

typedef struct keel_gpu keel_gpu;

/* A CUdeviceptr or a cl_mem. */
typedef uint64_t keel_gpu_handle;

enum {
    KEEL_GPU_SIZE_CLASSES = 8 * 64,
    KEEL_GPU_STAGING_BYTES = 8 << 20,
    KEEL_GPU_MOST_ARGUMENTS = 160,
    KEEL_GPU_BRANCHES = 4,
    KEEL_GPU_TURNS = 64
};

struct keel_buffer {
    keel_gpu_handle handle;
    size_t bytes;
    int size_class;
    keel_buffer *next;
};

/* Row-major matrices, or their transposes, which lie `batch_stride` apart. All count elements. */
typedef struct keel_gpu_matrix {
    keel_gpu_handle handle;
    int64_t offset, row_stride, batch_stride;
    keel_dtype dtype;
    bool transposed;
} keel_gpu_matrix;

typedef struct keel_gpu_product {
    keel_gpu_matrix a, b, c;
    int64_t m, n, k, batch;
    bool accumulates;
} keel_gpu_product;

/* All work goes to one queue, in order. A call that fails sets the GPU's status, and returns false
 * or 0. */
typedef struct keel_gpu_driver {
    void (*close)(keel_gpu *gpu);
    /* 0 with no status if there is no room. */
    keel_gpu_handle (*allocate)(keel_gpu *gpu, size_t bytes);
    void (*release)(keel_gpu *gpu, keel_gpu_handle handle);
    /* A write comes from the staging memory, and may end later; a read waits. */
    bool (*write)(keel_gpu *gpu, keel_gpu_handle handle, size_t offset, const void *source,
                  size_t bytes);
    bool (*read)(keel_gpu *gpu, keel_gpu_handle handle, size_t offset, void *destination,
                 size_t bytes);
    bool (*copy)(keel_gpu *gpu, keel_gpu_handle to, size_t to_offset, keel_gpu_handle from,
                 size_t from_offset, size_t bytes);
    bool (*finish)(keel_gpu *gpu);

    /* Each gives the dispatch's function. The first appends to `binary` what the second takes; the
     * second gives NULL, with no status, for a binary that it does not accept. */
    void *(*compile)(keel_gpu *gpu, const char *source, keel_text *binary);
    void *(*load)(keel_gpu *gpu, keel_span binary);
    void (*unload)(keel_gpu *gpu, void *kernel);
    bool (*launch)(keel_gpu *gpu, void *kernel, int64_t groups, int count, void **values,
                   const size_t *sizes);
    bool (*multiply)(keel_gpu *gpu, const keel_gpu_product *product);

    /* A mark notes when the queue reached it. A driver with `allow_marks` makes them only while
     * they are allowed, which changes only while the queue is empty. */
    void *(*mark)(keel_gpu *gpu);
    double (*seconds_between)(keel_gpu *gpu, void *earlier, void *later);
    void (*free_mark)(keel_gpu *gpu, void *mark);
    bool (*allow_marks)(keel_gpu *gpu, bool allowed);

    /* Graphs, where there are any: the work between the first two calls is kept, and not run. */
    bool (*begin_graph)(keel_gpu *gpu);
    void *(*end_graph)(keel_gpu *gpu);
    /* In a graph, work goes to the GPU's `branch`. A turn is all that a branch was given until it
     * ended. Any branch but the first starts by awaiting one, and has its last awaited. */
    void (*end_turn)(keel_gpu *gpu, int number);
    void (*await_turn)(keel_gpu *gpu, int number);
    bool (*run_graph)(keel_gpu *gpu, void *graph);
    void (*free_graph)(keel_gpu *gpu, void *graph);
} keel_gpu_driver;

/* Launches and products, ready for the driver; dispatch.c has the layout. */
typedef KEEL_ARRAY(uint64_t) keel_gpu_commands;

/* The launch that is being put together. */
typedef struct keel_dispatch {
    const char *template, *body;
    char name[64]; /* of the function on CUDA, which is what NVIDIA's profilers show */
    keel_text definitions, parameters, set_up;
    keel_gpu_commands words;
    int64_t largest; /* of the indices that it can meet */
    bool needs_f64;
} keel_dispatch;

typedef struct keel_gpu_kernel {
    void *function;
    char *source;
} keel_gpu_kernel;

typedef struct keel_scratch_block {
    keel_storage storage;
    struct keel_scratch_block *earlier;
} keel_scratch_block;

typedef struct keel_gpu_span {
    int64_t record;
    void *before, *after;
} keel_gpu_span;

typedef struct keel_gpu_timing {
    void *origin; /* a mark; or NULL */
    double origin_seconds;
    KEEL_ARRAY(keel_gpu_span) spans; /* in the recorder's memory */
    bool is_open;
} keel_gpu_timing;

struct keel_gpu {
    keel_device device;
    keel_memory *memory;
    keel_error status;

    /* The driver fills these in. */
    const keel_gpu_driver *driver;
    char name[32], model[256];
    char identity[1024]; /* all that a binary depends on beside its source */
    char *staging;
    int group_size;           /* a power of two, 32 or more */
    bool has_tensor_cores;    /* those that tensor_cores.cl needs */
    unsigned vendor_products; /* a bit for each dtype of operands that `multiply` takes */

    int64_t most_for_int; /* past it, indices are 64 bits wide */
    keel_buffer *flags;   /* the status on the device; check.cl has its layout */
    bool has_work;        /* since that was last read */
    size_t staged;
    keel_buffer *free_buffers[KEEL_GPU_SIZE_CLASSES];
    /* Recordings point into the earlier blocks, so they stay. */
    keel_scratch_block *scratch[KEEL_GPU_BRANCHES];
    size_t scratch_used;

    const keel_origin *origin; /* of the current launch; or NULL */
    int branch;                /* that it runs on; 0 outside a graph */
    bool may_halt;             /* it can set the status */
    keel_dispatch dispatch;
    keel_vocabulary kernel_keys;
    KEEL_ARRAY(keel_gpu_kernel) kernels;
    keel_gpu_commands *recording; /* while it is set, commands go there */
    keel_gpu_timing timing;
};

static inline bool keel_gpu_sound(const keel_gpu *gpu) {
    return gpu->status.code == KEEL_OK;
}

/* In elements, from the start of the buffer. */
static inline int64_t keel_gpu_offset(const keel_view *view) {
    return (int64_t)view->storage->offset / keel_element_bytes(view->dtype) + view->offset;
}

static inline size_t keel_gpu_first_byte(const keel_view *view) {
    return view->storage->offset + (size_t)(view->offset * keel_element_bytes(view->dtype));
}

static inline size_t keel_gpu_held(const keel_gpu *gpu) {
    return gpu->device.usage.used + gpu->device.usage.cached;
}

/* The first makes `size` zeroed bytes that start with a keel_gpu. Once the driver has done its
 * part, or has failed, the second does the rest; or closes it and moves the status to the memory's
 * error. */
void *keel_gpu_new(keel_memory *memory, size_t size, const keel_gpu_driver *driver);
keel_device *keel_gpu_start(keel_gpu *gpu);

/* Sets the status for a vendor's call, with the kernel that it was for. Returns false. */
bool keel_gpu_fail(keel_gpu *gpu, const char *call, const char *message, const char *log);

/* Takes the memory's error, if it has one, as the status. Returns false. */
bool keel_gpu_lacked_memory(keel_gpu *gpu);

/* memory.c */
keel_buffer *keel_gpu_allocate(keel_device *device, size_t bytes);
void keel_gpu_release(keel_device *device, keel_buffer *buffer);
void keel_gpu_trim(keel_device *device);
void keel_gpu_write(keel_device *device, keel_buffer *buffer, size_t offset, const void *source,
                    size_t bytes);
void keel_gpu_read(keel_device *device, keel_buffer *buffer, size_t offset, void *destination,
                   size_t bytes);
void keel_gpu_free_memory(keel_gpu *gpu);

/* Row-major room that lasts for the current launch, or until `scratch_used` is set back. After a
 * failure it has no storage. */
keel_view keel_gpu_scratch(keel_gpu *gpu, keel_dtype dtype, keel_shape shape);

/* compile.c. The kernel for the dispatch, from memory, from the disk or anew; NULL after a failure.
 */
void *keel_gpu_find_kernel(keel_gpu *gpu);
void keel_gpu_free_kernels(keel_gpu *gpu);

/* timing.c. If keel_gpu_begin_copy returns true, keel_gpu_end_timing must follow the copy. */
void keel_gpu_begin_timing(keel_device *device, int64_t record);
void keel_gpu_end_timing(keel_device *device);
void keel_gpu_read_times(keel_device *device);
bool keel_gpu_begin_copy(keel_gpu *gpu, const char *name, size_t bytes);

/* dispatch.c */
void keel_gpu_run_commands(keel_gpu *gpu, const keel_gpu_commands *commands);

#endif

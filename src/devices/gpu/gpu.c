/* The device interface over a GPU's driver. */
#include "devices/gpu/branches.h"
#include "devices/gpu/drivers.h"

#include <inttypes.h>

enum {
    STATUS_WORDS = 6
};

static void collect(keel_device *device, bool wait, keel_error *error);

bool keel_gpu_fail(keel_gpu *gpu, const char *call, const char *message, const char *log) {
    const char *kernel = gpu->origin ? gpu->dispatch.template : NULL;
    return keel_error_set(&gpu->status, KEEL_ERROR_DEVICE, "%s: %s failed%s%s%s%s: %s%s%s",
                          gpu->name, call, kernel ? " for the kernel " : "", kernel ? kernel : "",
                          kernel ? " of " : "", kernel ? gpu->origin->op : "", message,
                          log ? "\n" : "", log ? log : "");
}

bool keel_gpu_lacked_memory(keel_gpu *gpu) {
    const keel_error *error = gpu->memory->error;
    return keel_error_set(&gpu->status, KEEL_ERROR_MEMORY, "%s",
                          error->code == KEEL_ERROR_MEMORY ? error->message : "out of memory");
}

static size_t dense_bytes(const keel_view *view) {
    return (size_t)(keel_shape_count(&view->shape) * keel_element_bytes(view->dtype));
}

/* The user's C function needs host memory, so its operands go there and back. */
void keel_gpu_host_kernel(keel_gpu *gpu, const keel_launch *launch) {
    keel_error earlier = {0};
    collect(&gpu->device, true, &earlier);
    gpu->status = earlier;
    void *blocks[KEEL_MAX_OPERANDS] = {0};
    int64_t counts[KEEL_MAX_OPERANDS];
    int inputs = launch->input_count;
    for (int i = 0; i <= inputs && keel_gpu_sound(gpu); i++) {
        const keel_view *view = i < inputs ? &launch->inputs[i] : launch->outputs;
        counts[i] = keel_shape_count(&view->shape);
        blocks[i] = keel_allocate(gpu->memory, dense_bytes(view));
        if (!blocks[i])
            keel_gpu_lacked_memory(gpu);
        else if (i < inputs)
            keel_gpu_read(&gpu->device, view->storage->buffer, keel_gpu_first_byte(view), blocks[i],
                          dense_bytes(view));
    }
    const char *failure = blocks[inputs] && keel_gpu_sound(gpu)
                              ? launch->attributes.host.function(
                                    blocks[inputs], counts[inputs], (const void *const *)blocks,
                                    counts, launch->attributes.host.user)
                              : NULL;
    if (failure)
        keel_error_set(&gpu->status, KEEL_ERROR_USER, "%s: %s", launch->origin.op, failure);
    if (keel_gpu_sound(gpu))
        keel_gpu_write(&gpu->device, launch->outputs->storage->buffer,
                       keel_gpu_first_byte(launch->outputs), blocks[inputs],
                       dense_bytes(launch->outputs));
    for (int i = 0; i <= inputs; i++)
        keel_free(gpu->memory, blocks[i]);
}

/* The kernels that are never launched here. */
#define keel_gpu_pack NULL
#define keel_gpu_exchange NULL

#define LIST_DRIVER(code, driver, ...) keel_gpu_##driver,

static void (*const drivers[])(keel_gpu *gpu,
                               const keel_launch *launch) = {KEEL_KERNELS(LIST_DRIVER)};

static void launch_kernel(keel_device *device, const keel_launch *launch) {
    keel_gpu *gpu = (keel_gpu *)device;
    if (!keel_gpu_sound(gpu))
        return;
    gpu->origin = &launch->origin;
    gpu->scratch_used = 0;
    drivers[launch->kernel](gpu, launch);
    gpu->origin = NULL;
}

/* The kernel was given the addresses of the strings. */
static void read_status(keel_gpu *gpu, keel_error *error) {
    union {
        int64_t integer;
        int32_t code;
        const char *text;
    } words[STATUS_WORDS];
    gpu->has_work = false;
    if (!gpu->driver->read(gpu, gpu->flags->handle, 0, words, sizeof words))
        return;
    gpu->staged = 0;
    if (words[0].code == KEEL_OK)
        return;
    if (words[0].code == KEEL_ERROR_DIVERGED)
        keel_error_set(error, KEEL_ERROR_DIVERGED, "training diverged at step %" PRId64,
                       words[1].integer);
    else
        keel_error_set(error, KEEL_ERROR_INDEX,
                       "%s: %s %" PRId64 " is out of range for %" PRId64 " %s", words[3].text,
                       words[4].text, words[1].integer, words[2].integer, words[5].text);
    keel_gpu_write(&gpu->device, gpu->flags, 0, &(int32_t){KEEL_OK}, sizeof(int32_t));
}

static void collect(keel_device *device, bool wait, keel_error *error) {
    keel_gpu *gpu = (keel_gpu *)device;
    if (gpu->has_work && (wait || !keel_gpu_sound(gpu)))
        read_status(gpu, error);
    if (!keel_gpu_sound(gpu))
        keel_error_set(error, gpu->status.code, "%s", gpu->status.message);
    gpu->status.code = KEEL_OK;
}

static void copy(keel_device *device, const keel_storage *to, const keel_storage *from,
                 size_t bytes) {
    keel_gpu *gpu = (keel_gpu *)device;
    bool is_timed = keel_gpu_begin_copy(gpu, "Memcpy DtoD", bytes);
    if (bytes > 0 && keel_gpu_sound(gpu))
        gpu->driver->copy(gpu, to->buffer->handle, to->offset, from->buffer->handle, from->offset,
                          bytes);
    if (is_timed)
        keel_gpu_end_timing(device);
}

struct keel_recording {
    keel_gpu_commands commands;
    void *graph;
};

static void forget(keel_device *device, keel_recording *recording) {
    keel_gpu *gpu = (keel_gpu *)device;
    if (recording->graph)
        gpu->driver->free_graph(gpu, recording->graph);
    keel_free(gpu->memory, recording->commands.items);
    keel_free(gpu->memory, recording);
}

/* All compiling and allocating is done before a graph begins, in which neither is allowed. */
static keel_recording *record(keel_device *device, int64_t count,
                              const keel_launch *const *launches) {
    keel_gpu *gpu = (keel_gpu *)device;
    keel_recording *recording = keel_allocate_zeroed(gpu->memory, 1, sizeof *recording);
    if (!recording)
        return NULL;
    gpu->recording = &recording->commands;
    bool has_graphs = gpu->driver->begin_graph != NULL;
    keel_branches branches = {0};
    for (int64_t i = 0; i < count; i++) {
        if (has_graphs)
            keel_begin_turn(gpu, &branches, launches[i]);
        launch_kernel(device, launches[i]);
        if (has_graphs)
            keel_end_turn(gpu, &branches, launches[i]);
    }
    gpu->recording = NULL;
    if (has_graphs)
        recording->graph = keel_make_graph(gpu, &branches, &recording->commands);
    keel_free(gpu->memory, branches.turns.items);
    if (keel_gpu_sound(gpu))
        return recording;
    forget(device, recording);
    return NULL;
}

static void replay(keel_device *device, const keel_recording *recording) {
    keel_gpu *gpu = (keel_gpu *)device;
    gpu->has_work = true;
    if (!recording->graph)
        keel_gpu_run_commands(gpu, &recording->commands);
    else if (keel_gpu_sound(gpu))
        gpu->driver->run_graph(gpu, recording->graph);
}

static const char *kernel_source(keel_device *device, int64_t number) {
    const keel_gpu *gpu = (keel_gpu *)device;
    return number >= 0 && number < gpu->kernels.count ? gpu->kernels.items[number].source : NULL;
}

static void close_gpu(keel_device *device) {
    keel_gpu *gpu = (keel_gpu *)device;
    if (gpu->flags)
        gpu->driver->finish(gpu);
    keel_gpu_free_kernels(gpu);
    keel_gpu_free_memory(gpu);
    gpu->driver->close(gpu);
    keel_free(gpu->memory, gpu);
}

static const keel_device_interface interface = {
    .close = close_gpu,
    .allocate = keel_gpu_allocate,
    .release = keel_gpu_release,
    .write = keel_gpu_write,
    .read = keel_gpu_read,
    .launch = launch_kernel,
    .collect = collect,
    .trim = keel_gpu_trim,
    .copy = copy,
    .record = record,
    .replay = replay,
    .forget = forget,
    .kernel_source = kernel_source,
    .begin_timing = keel_gpu_begin_timing,
    .end_timing = keel_gpu_end_timing,
    .read_times = keel_gpu_read_times,
};

void *keel_gpu_new(keel_memory *memory, size_t size, const keel_gpu_driver *driver) {
    keel_gpu *gpu = keel_allocate_zeroed(memory, 1, size);
    if (gpu)
        *gpu = (keel_gpu){
            {&interface, gpu->name, gpu->model}, memory, .driver = driver, .most_for_int = 1 << 29};
    return gpu;
}

keel_device *keel_gpu_start(keel_gpu *gpu) {
    static const int64_t clear[STATUS_WORDS];
    gpu->flags = keel_gpu_sound(gpu) ? keel_gpu_allocate(&gpu->device, sizeof clear) : NULL;
    if (gpu->flags)
        keel_gpu_write(&gpu->device, gpu->flags, 0, clear, sizeof clear);
    if (gpu->flags && keel_gpu_sound(gpu))
        return &gpu->device;
    keel_error_set(gpu->memory->error, gpu->status.code, "%s", gpu->status.message);
    close_gpu(&gpu->device);
    return NULL;
}

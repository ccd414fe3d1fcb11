#include "devices/cpu/cpu.h"

#include "base/float_mode.h"
#include "os/cores.h"

#include <inttypes.h>
#include <string.h>

void keel_cpu_raise(keel_cpu *cpu, const keel_launch *launch) {
    if (*keel_cpu_address(&launch->inputs[0]))
        keel_error_set(&cpu->status, KEEL_ERROR_DIVERGED, "training diverged at step %" PRId64,
                       *(const int64_t *)keel_cpu_address(&launch->inputs[1]) + 1);
}

void keel_cpu_host_kernel(keel_cpu *cpu, const keel_launch *launch) {
    const void *inputs[KEEL_MAX_OPERANDS];
    int64_t counts[KEEL_MAX_OPERANDS];
    for (int i = 0; i < launch->input_count; i++) {
        inputs[i] = keel_cpu_address(&launch->inputs[i]);
        counts[i] = keel_shape_count(&launch->inputs[i].shape);
    }
    const char *failure = launch->attributes.host.function(
        keel_cpu_address(launch->outputs), keel_shape_count(&launch->outputs->shape), inputs,
        counts, launch->attributes.host.user);
    if (failure)
        keel_error_set(&cpu->status, KEEL_ERROR_USER, "%s: %s", launch->origin.op, failure);
}

/* The kernels that are never launched here. */
#define keel_cpu_own_kernel NULL
#define keel_cpu_exchange NULL

#define LIST_DRIVER(code, driver, ...) keel_cpu_##driver,

static void (*const drivers[])(keel_cpu *cpu,
                               const keel_launch *launch) = {KEEL_KERNELS(LIST_DRIVER)};

static void launch_kernel(keel_device *device, const keel_launch *launch) {
    keel_cpu *cpu = (keel_cpu *)device;
    if (cpu->status.code != KEEL_OK)
        return;
    /* The user's code runs in the user's floating-point mode. */
    if (launch->kernel == KEEL_KERNEL_HOST) {
        keel_cpu_host_kernel(cpu, launch);
        return;
    }
    uint64_t mode = keel_flush_denormals();
    drivers[launch->kernel](cpu, launch);
    keel_restore_float_mode(mode);
}

/* Launches end before they return, so there is never anything to wait for. */
static void collect(keel_device *device, bool wait, keel_error *error) {
    keel_cpu *cpu = (keel_cpu *)device;
    if (cpu->status.code != KEEL_OK)
        keel_error_set(error, cpu->status.code, "%s", cpu->status.message);
    cpu->status.code = KEEL_OK;
}

static keel_buffer *allocate(keel_device *device, size_t bytes) {
    return keel_allocate(((keel_cpu *)device)->memory, bytes);
}

static void release(keel_device *device, keel_buffer *buffer) {
    keel_free(((keel_cpu *)device)->memory, buffer);
}

static keel_buffer *wrap(void *data) {
    return data;
}

static void *address(keel_buffer *buffer) {
    return buffer;
}

static void write_bytes(keel_device *device, keel_buffer *buffer, size_t offset, const void *source,
                        size_t bytes) {
    memcpy((char *)buffer + offset, source, bytes);
}

static void read_bytes(keel_device *device, keel_buffer *buffer, size_t offset, void *destination,
                       size_t bytes) {
    memmove(destination, (char *)buffer + offset, bytes);
}

static void close_cpu(keel_device *device) {
    keel_cpu *cpu = (keel_cpu *)device;
    keel_free(cpu->memory, cpu->scratch);
    keel_free(cpu->memory, cpu);
}

static const keel_device_interface interface = {
    .close = close_cpu,
    .allocate = allocate,
    .release = release,
    .wrap = wrap,
    .address = address,
    .write = write_bytes,
    .read = read_bytes,
    .launch = launch_kernel,
    .packed_bytes = keel_cpu_packed_bytes,
    .collect = collect,
};

static int64_t second_level_cache(void) {
    int64_t bytes = keel_second_level_cache();
    return bytes > 0 ? keel_larger(keel_smaller(bytes, 2 << 20), 256 << 10) : 512 << 10;
}

keel_device *keel_cpu_open(const char *isa, keel_memory *memory, keel_pool *pool) {
    keel_cpu *cpu = keel_allocate(memory, sizeof *cpu);
    if (!cpu)
        return NULL;
    *cpu = (keel_cpu){.device = {&interface, "cpu", NULL},
                      .memory = memory,
                      .pool = pool,
                      .cache_bytes = second_level_cache()};
    if (keel_cpu_choose_isa(cpu, isa, memory->error))
        return &cpu->device;
    keel_free(memory, cpu);
    return NULL;
}

int keel_cpu_list_operands(const keel_launch *launch, const keel_view **views, char **addresses) {
    int count = launch->input_count + launch->output_count;
    for (int i = 0; i < count; i++) {
        views[i] = i < launch->input_count ? &launch->inputs[i]
                                           : &launch->outputs[i - launch->input_count];
        addresses[i] = keel_cpu_address(views[i]);
    }
    return count;
}

keel_shares keel_cpu_share(const keel_cpu *cpu, int64_t work, int64_t tasks, int64_t unit) {
    const int64_t piece_work = 1 << 18; /* about 50 microseconds */
    int64_t units = keel_divide_up(tasks, unit);
    int threads = keel_cpu_threads(cpu, work, units);
    if (threads == 1)
        return (keel_shares){tasks, unit, 1, 1};
    int64_t each = keel_larger(keel_smaller(work / piece_work, KEEL_MAX_PIECES) / threads, 1);
    return (keel_shares){tasks, unit, (int)keel_smaller(each * threads, units), threads};
}

void keel_cpu_run(const keel_cpu *cpu, int64_t work, int64_t tasks, int64_t unit, keel_job job,
                  void *argument) {
    keel_pool_run(cpu->pool, keel_cpu_share(cpu, work, tasks, unit), job, argument);
}

char *keel_cpu_scratch(keel_cpu *cpu, int64_t bytes) {
    if (bytes <= cpu->scratch_bytes && cpu->scratch)
        return cpu->scratch;
    keel_free(cpu->memory, cpu->scratch);
    cpu->scratch = keel_allocate(cpu->memory, (size_t)bytes);
    cpu->scratch_bytes = bytes;
    if (!cpu->scratch)
        cpu->status = *cpu->memory->error;
    return cpu->scratch;
}

void keel_cpu_convert(const keel_cpu *cpu, void *destination, keel_dtype destination_dtype,
                      int64_t destination_stride, const void *source, keel_dtype source_dtype,
                      int64_t source_stride, int64_t count) {
    bool dense = destination_stride == 1 && source_stride == 1;
    if (dense && destination_dtype == KEEL_F32 && keel_element_bytes(source_dtype) < 4)
        cpu->kernels->widen(destination, source, source_dtype, count);
    else if (dense && source_dtype == KEEL_F32 &&
             (keel_is_half(destination_dtype) || destination_dtype == KEEL_BOOL))
        cpu->kernels->narrow(destination, destination_dtype, source, count);
    else if (destination_stride == 1 && source_stride == 0 && destination_dtype == KEEL_F32 &&
             source_dtype == KEEL_F32)
        cpu->kernels->fill(destination, source, count);
    else
        keel_convert(destination, destination_dtype, destination_stride, source, source_dtype,
                     source_stride, count);
}

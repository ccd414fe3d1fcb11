/* A GPU's memory: a cache of buffers by size, scratch, and copies to and from the host. All work is
 * in one queue, so a buffer can be used again as soon as it is released. */
#include "devices/gpu/gpu.h"

enum {
    SMALLEST_BUFFER = 512,
    CLASSES_PER_DOUBLING = 8,
    SCRATCH_ALIGNMENT = 256,
    FIRST_SCRATCH = 1 << 16
};

static int round_to_class(size_t *bytes) {
    size_t wanted = *bytes < SMALLEST_BUFFER ? SMALLEST_BUFFER : *bytes;
    int shift = 60 - __builtin_clzll(wanted - 1);
    size_t units = ((wanted - 1) >> shift) + 1;
    *bytes = units << shift;
    return shift * CLASSES_PER_DOUBLING + (int)units - CLASSES_PER_DOUBLING - 1;
}

void keel_gpu_trim(keel_device *device) {
    keel_gpu *gpu = (keel_gpu *)device;
    gpu->driver->finish(gpu);
    for (int size_class = 0; size_class < KEEL_GPU_SIZE_CLASSES; size_class++) {
        for (keel_buffer *buffer; (buffer = gpu->free_buffers[size_class]);) {
            gpu->free_buffers[size_class] = buffer->next;
            gpu->driver->release(gpu, buffer->handle);
            device->usage.cached -= buffer->bytes;
            keel_free(gpu->memory, buffer);
        }
    }
}

static keel_buffer *put_to_use(keel_usage *usage, keel_buffer *buffer) {
    usage->used += buffer->bytes;
    if (usage->used > usage->peak)
        usage->peak = usage->used;
    return buffer;
}

keel_buffer *keel_gpu_allocate(keel_device *device, size_t bytes) {
    keel_gpu *gpu = (keel_gpu *)device;
    size_t rounded = bytes;
    int size_class = round_to_class(&rounded);
    keel_buffer *buffer = gpu->free_buffers[size_class];
    if (buffer) {
        gpu->free_buffers[size_class] = buffer->next;
        device->usage.cached -= rounded;
        return put_to_use(&device->usage, buffer);
    }
    buffer = keel_allocate(gpu->memory, sizeof *buffer);
    if (!buffer)
        return NULL;
    *buffer = (keel_buffer){gpu->driver->allocate(gpu, rounded), rounded, size_class};
    if (!buffer->handle && keel_gpu_sound(gpu)) {
        keel_gpu_trim(device);
        buffer->handle = gpu->driver->allocate(gpu, rounded);
    }
    if (buffer->handle)
        return put_to_use(&device->usage, buffer);
    keel_free(gpu->memory, buffer);
    if (!keel_gpu_sound(gpu))
        keel_error_set(gpu->memory->error, gpu->status.code, "%s", gpu->status.message);
    keel_error_set(
        gpu->memory->error, KEEL_ERROR_MEMORY,
        "out of memory on %s: %zu bytes were asked for, and this context holds %zu there",
        gpu->name, bytes, keel_gpu_held(gpu));
    return NULL;
}

void keel_gpu_release(keel_device *device, keel_buffer *buffer) {
    keel_gpu *gpu = (keel_gpu *)device;
    device->usage.used -= buffer->bytes;
    device->usage.cached += buffer->bytes;
    buffer->next = gpu->free_buffers[buffer->size_class];
    gpu->free_buffers[buffer->size_class] = buffer;
}

void keel_gpu_free_memory(keel_gpu *gpu) {
    for (int branch = 0; branch < KEEL_GPU_BRANCHES; branch++) {
        for (keel_scratch_block *block; (block = gpu->scratch[branch]);) {
            gpu->scratch[branch] = block->earlier;
            keel_gpu_release(&gpu->device, block->storage.buffer);
            keel_free(gpu->memory, block);
        }
    }
    if (!gpu->flags)
        return;
    keel_gpu_release(&gpu->device, gpu->flags);
    keel_gpu_trim(&gpu->device);
}

/* A new block leaves the room that is in use unused, so that setting `scratch_used` back stays
 * right. */
static bool grow_scratch(keel_gpu *gpu, size_t needed) {
    size_t bytes = needed < FIRST_SCRATCH ? FIRST_SCRATCH : needed + needed / 2;
    keel_scratch_block *block = keel_allocate(gpu->memory, sizeof *block);
    keel_buffer *buffer = block ? keel_gpu_allocate(&gpu->device, bytes) : NULL;
    if (!buffer) {
        keel_free(gpu->memory, block);
        return keel_gpu_lacked_memory(gpu);
    }
    *block = (keel_scratch_block){{&gpu->device, buffer, .bytes = buffer->bytes},
                                  gpu->scratch[gpu->branch]};
    gpu->scratch[gpu->branch] = block;
    return true;
}

keel_view keel_gpu_scratch(keel_gpu *gpu, keel_dtype dtype, keel_shape shape) {
    keel_view view = keel_view_row_major(NULL, dtype, &shape);
    size_t end = gpu->scratch_used +
                 (size_t)keel_round_up(keel_shape_count(&shape) * keel_element_bytes(dtype),
                                       SCRATCH_ALIGNMENT);
    keel_scratch_block *const *block = &gpu->scratch[gpu->branch];
    if (!keel_gpu_sound(gpu) ||
        ((!*block || end > (*block)->storage.bytes) && !grow_scratch(gpu, end)))
        return view;
    view.storage = &(*block)->storage;
    view.offset = (int64_t)gpu->scratch_used / keel_element_bytes(dtype);
    gpu->scratch_used = end;
    return view;
}

/* Through the staging memory, which is used again once all that was queued has ended. */
void keel_gpu_write(keel_device *device, keel_buffer *buffer, size_t offset, const void *source,
                    size_t bytes) {
    keel_gpu *gpu = (keel_gpu *)device;
    bool is_timed = keel_gpu_begin_copy(gpu, "Memcpy HtoD", bytes);
    for (size_t done = 0, length; done < bytes; done += length) {
        if (gpu->staged == KEEL_GPU_STAGING_BYTES) {
            if (!gpu->driver->finish(gpu))
                break;
            gpu->staged = 0;
        }
        length = (size_t)keel_smaller((int64_t)(bytes - done),
                                      KEEL_GPU_STAGING_BYTES - (int64_t)gpu->staged);
        void *stage = memcpy(gpu->staging + gpu->staged, (const char *)source + done, length);
        gpu->staged += (size_t)keel_round_up((int64_t)length, KEEL_ALIGNMENT);
        if (!gpu->driver->write(gpu, buffer->handle, offset + done, stage, length))
            break;
    }
    if (is_timed)
        keel_gpu_end_timing(device);
}

void keel_gpu_read(keel_device *device, keel_buffer *buffer, size_t offset, void *destination,
                   size_t bytes) {
    keel_gpu *gpu = (keel_gpu *)device;
    bool is_timed = keel_gpu_begin_copy(gpu, "Memcpy DtoH", bytes);
    if (bytes > 0 && !gpu->driver->read(gpu, buffer->handle, offset, destination, bytes))
        memset(destination, 0, bytes);
    if (is_timed)
        keel_gpu_end_timing(device);
}

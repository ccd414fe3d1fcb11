/* The device interface. Work is queued in order and may end after the call that queued it. */
#ifndef KEEL_TENSOR_DEVICE_H
#define KEEL_TENSOR_DEVICE_H

#include "os/pool.h"
#include "tensor/launch.h"

#include <keel/context.h>

typedef struct keel_device keel_device;
typedef struct keel_buffer keel_buffer; /* each device's own */
typedef struct keel_recording keel_recording;
struct keel_storage;

/* Failures of the calls themselves go straight to the context's error. */
typedef struct keel_device_interface {
    void (*close)(keel_device *device);
    keel_buffer *(*allocate)(keel_device *device, size_t bytes);
    void (*release)(keel_device *device, keel_buffer *buffer);

    /* Only a device that computes in host memory has these two. */
    keel_buffer *(*wrap)(void *data);
    void *(*address)(keel_buffer *buffer);

    /* The host's side of either copy is free for reuse on return. */
    void (*write)(keel_device *device, keel_buffer *buffer, size_t offset, const void *source,
                  size_t bytes);
    void (*read)(keel_device *device, keel_buffer *buffer, size_t offset, void *destination,
                 size_t bytes);

    /* A kernel that meets a bad value sets the device's status, and while that is set no launch
     * changes anything. */
    void (*launch)(keel_device *device, const keel_launch *launch);

    /* The bytes that a matmul's right operand takes when packed, or 0 if packing would not help. */
    size_t (*packed_bytes)(keel_device *device, const keel_launch *matmul);

    /* Moves the status, if it is set, to `error`. With `wait`, all queued work ends first. */
    void (*collect)(keel_device *device, bool wait, keel_error *error);

    /* The rest are a GPU's alone. The first gives cached buffers back to the driver. */
    void (*trim)(keel_device *device);
    void (*copy)(keel_device *device, const struct keel_storage *to,
                 const struct keel_storage *from, size_t bytes);

    /* Keeps launches, with their operands' addresses, and runs none of them. NULL after a failure.
     */
    keel_recording *(*record)(keel_device *device, int64_t count,
                              const keel_launch *const *launches);
    void (*replay)(keel_device *device, const keel_recording *recording);
    void (*forget)(keel_device *device, keel_recording *recording);
    const char *(*kernel_source)(keel_device *device, int64_t number);

    /* The device's time for the work between the first two goes to that record of the device's
     * recorder, when the third is called. That one waits, and must come before the recorder goes.
     */
    void (*begin_timing)(keel_device *device, int64_t record);
    void (*end_timing)(keel_device *device);
    void (*read_times)(keel_device *device);
} keel_device_interface;

enum {
    KEEL_GROUP_ID_BYTES = 128,
    KEEL_ROW_UNIT = 8 /* tensor cores want rows of whole 16 bytes */
};

/* Sums among the ranks' devices, with no copy to the host. Failures set the device's status, and
 * the calls work while it is set. */
typedef struct keel_device_group {
    /* All that can fail on one rank alone. Rank 0 gets the id that all then join with. */
    void (*prepare)(keel_device *device, void *id);
    void (*join)(keel_device *device, const void *id, int rank, int ranks);
    /* A sum in place starts after the work queued so far, and runs beside what follows. Work that
     * is queued after `await` starts after all sums. */
    void (*start_sum)(keel_device *device, keel_buffer *buffer, size_t offset, int64_t count,
                      keel_dtype dtype);
    void (*await)(keel_device *device);
    void (*leave)(keel_device *device); /* drops any sums that are under way */
} keel_device_group;

typedef struct keel_usage {
    size_t used, peak, cached;
} keel_usage;

struct keel_device {
    const keel_device_interface *interface;
    const char *name;
    const char *isa;                /* or a GPU's model */
    const keel_device_group *group; /* or NULL */
    bool rounds_ahead;              /* its products cannot round their operands as they read them */
    bool lacks_f64;
    keel_usage usage;               /* of a GPU's memory */
    struct keel_recorder *recorder; /* a GPU's copy of its context's */
};

#endif

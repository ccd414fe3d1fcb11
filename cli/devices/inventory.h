/* The processors and accelerators of this machine, and what each is doing. A figure that cannot be
 * known is NaN. */
#ifndef KEEL_CLI_DEVICES_INVENTORY_H
#define KEEL_CLI_DEVICES_INVENTORY_H

#include "base/text.h"
#include "devices/nvml_api.h"

#include <sys/types.h>

#define KEEL_MIB 1048576.0

enum {
    KEEL_UUID_ROOM = NVML_DEVICE_UUID_V2_BUFFER_SIZE
};

typedef enum keel_unit_kind {
    KEEL_UNIT_CPU,
    KEEL_UNIT_CUDA,
    KEEL_UNIT_OPENCL,
    KEEL_UNIT_TPU
} keel_unit_kind;

typedef enum keel_use {
    KEEL_USE_UNKNOWN,
    KEEL_USE_FREE,
    KEEL_USE_BUSY
} keel_use;

typedef struct keel_user {
    pid_t pid;
    double bytes;
} keel_user;

/* The CPUs together, a GPU, an instance of a GPU under MIG, or the TPU chips together. */
typedef struct keel_unit {
    keel_unit_kind kind;
    char id[KEEL_UUID_ROOM], name[256], uuid[KEEL_UUID_ROOM]; /* an unknown one is empty */
    keel_use use;
    bool is_claimed; /* by a `keel watch --wait-free` */
    bool knows_users;
    KEEL_ARRAY(keel_user) users;
    double memory_total, memory_used, utilization, watts; /* bytes, and percent */
    double cores;

    /* Of NVIDIA's only. An instance has the index and the UUID of its card here. */
    nvmlDevice_t handle;
    int index;
    char card_uuid[KEEL_UUID_ROOM];
} keel_unit;

typedef struct keel_inventory {
    keel_memory *memory;
    KEEL_ARRAY(keel_unit) units;
    keel_error warning; /* why a device that seems to be there is not listed */
    keel_nvml nvml;
    keel_nvml_reserve reserve;
    bool has_nvml;
} keel_inventory;

/* Each of these adds the units of one kind, with their present figures. The first takes a fifth of
 * a second. The second adds only what CUDA_VISIBLE_DEVICES leaves. */
void keel_find_cpu(keel_inventory *inventory);
void keel_find_nvidia(keel_inventory *inventory);
void keel_find_opencl(keel_inventory *inventory);
void keel_find_tpu(keel_inventory *inventory);

void keel_refresh_nvidia(keel_inventory *inventory, keel_unit *unit);
void keel_refresh_tpu(keel_inventory *inventory, keel_unit *unit);

/* A unit of which nothing is known yet, valid until the next is added; or NULL. */
keel_unit *keel_add_unit(keel_inventory *inventory, keel_unit_kind kind);

/* A process is listed once, with the sum of its bytes. */
void keel_add_user(keel_inventory *inventory, keel_unit *unit, pid_t pid, double bytes);

void keel_inventory_free(keel_inventory *inventory);

#endif

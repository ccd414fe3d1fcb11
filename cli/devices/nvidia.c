/* NVIDIA's GPUs, through NVML. Any one call may be unsupported or forbidden, which leaves only that
 * figure unknown. */
#include "devices/inventory.h"
#include "devices/visible.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

#define LIBRARY "libnvidia-ml.so.1"

/* An idle card holds a little for its driver and perhaps a display: the larger of these. */
#define IDLE_BYTES (256 * KEEL_MIB)
#define IDLE_SHARE 0.01

enum {
    SPARE_PROCESSES = 16,
    LISTING_ATTEMPTS = 4
};

static bool succeeded(keel_inventory *inventory, const char *subject, nvmlReturn_t code) {
    static const char *const causes[] = {
        [NVML_ERROR_NO_PERMISSION] = "permission denied",
        [NVML_ERROR_DRIVER_NOT_LOADED] = "the driver is not loaded",
        [NVML_ERROR_GPU_IS_LOST] = "it has fallen off the bus",
        [NVML_ERROR_LIB_RM_VERSION_MISMATCH] = "the driver and its library differ in version"};
    const char *cause = code >= 0 && code < KEEL_COUNT(causes) ? causes[code] : NULL;
    return code == NVML_SUCCESS || keel_error_set(&inventory->warning, KEEL_ERROR_DEVICE,
                                                  "cannot list %s: %s (NVML error %d)", subject,
                                                  cause ? cause : "the driver failed", code);
}

/* The first version of the call counts what the driver reserves as used, and nvidia-smi does not.
 */
static void read_memory(const keel_inventory *inventory, keel_unit *unit) {
    nvmlMemory_v2_t parts = {.version = nvmlMemory_v2};
    nvmlMemory_t whole;
    unit->memory_total = unit->memory_used = NAN;
    if (inventory->reserve.nvmlDeviceGetMemoryInfo_v2 &&
        inventory->reserve.nvmlDeviceGetMemoryInfo_v2(unit->handle, &parts) == NVML_SUCCESS)
        whole = (nvmlMemory_t){.total = parts.total, .used = parts.used};
    else if (inventory->nvml.nvmlDeviceGetMemoryInfo(unit->handle, &whole) != NVML_SUCCESS)
        return;
    unit->memory_total = (double)whole.total;
    unit->memory_used = (double)whole.used;
}

/* More processes may start between learning their number and asking again. */
static void read_users(keel_inventory *inventory, keel_unit *unit) {
    KEEL_ARRAY(nvmlProcessInfo_v2_t) found = {0};
    nvmlReturn_t code = NVML_ERROR_INSUFFICIENT_SIZE;
    unsigned count = 0;
    for (int i = 0; i < LISTING_ATTEMPTS && code == NVML_ERROR_INSUFFICIENT_SIZE; i++) {
        count += SPARE_PROCESSES;
        if (!KEEL_RESERVE(inventory->memory, &found, (int64_t)count))
            break;
        code = inventory->nvml.nvmlDeviceGetComputeRunningProcesses_v2(unit->handle, &count,
                                                                       found.items);
    }
    unit->users.count = 0;
    unit->knows_users = code == NVML_SUCCESS;
    for (unsigned i = 0; unit->knows_users && i < count && i < found.capacity; i++) {
        unsigned long long bytes = found.items[i].usedGpuMemory;
        keel_add_user(inventory, unit, (pid_t)found.items[i].pid,
                      bytes == ~0ULL ? NAN : (double)bytes);
    }
    keel_free(inventory->memory, found.items);
}

void keel_refresh_nvidia(keel_inventory *inventory, keel_unit *unit) {
    const keel_nvml *nvml = &inventory->nvml;
    nvmlUtilization_t rates;
    unsigned milliwatts;
    unit->utilization = unit->watts = NAN;
    if (nvml->nvmlDeviceGetUtilizationRates(unit->handle, &rates) == NVML_SUCCESS)
        unit->utilization = rates.gpu;
    if (nvml->nvmlDeviceGetPowerUsage(unit->handle, &milliwatts) == NVML_SUCCESS)
        unit->watts = milliwatts / 1e3;
    read_memory(inventory, unit);
    read_users(inventory, unit);
    /* The memory gives away the processes of other containers, which may not be listed. */
    if (unit->users.count > 0 ||
        unit->memory_used > fmax(IDLE_BYTES, IDLE_SHARE * unit->memory_total))
        unit->use = KEEL_USE_BUSY;
    else
        unit->use =
            unit->knows_users || !isnan(unit->memory_used) ? KEEL_USE_FREE : KEEL_USE_UNKNOWN;
}

static void read_text(nvmlReturn_t (*call)(nvmlDevice_t, char *, unsigned), nvmlDevice_t handle,
                      char *text, unsigned capacity) {
    text[call(handle, text, capacity) == NVML_SUCCESS ? capacity - 1 : 0] = '\0';
}

static void add_gpu(keel_inventory *inventory, int index, nvmlDevice_t card, nvmlDevice_t handle) {
    keel_unit *unit = keel_add_unit(inventory, KEEL_UNIT_CUDA);
    if (!unit)
        return;
    unit->index = index;
    unit->handle = handle;
    read_text(inventory->nvml.nvmlDeviceGetName, handle, unit->name, sizeof unit->name);
    read_text(inventory->nvml.nvmlDeviceGetUUID, handle, unit->uuid, sizeof unit->uuid);
    read_text(inventory->nvml.nvmlDeviceGetUUID, card, unit->card_uuid, sizeof unit->card_uuid);
}

/* A card under MIG computes only through its instances, whose numbers may have gaps. */
static void add_card(keel_inventory *inventory, const keel_nvml_mig *mig, int index) {
    char subject[32];
    snprintf(subject, sizeof subject, "GPU %d", index);
    nvmlDevice_t card, instance;
    unsigned mode, next_mode, most;
    if (!succeeded(inventory, subject,
                   inventory->nvml.nvmlDeviceGetHandleByIndex_v2((unsigned)index, &card)))
        return;
    if (!mig || mig->nvmlDeviceGetMigMode(card, &mode, &next_mode) != NVML_SUCCESS ||
        mode != NVML_DEVICE_MIG_ENABLE) {
        add_gpu(inventory, index, card, card);
        return;
    }
    int64_t before = inventory->units.count;
    if (succeeded(inventory, subject, mig->nvmlDeviceGetMaxMigDeviceCount(card, &most)))
        for (unsigned i = 0; i < most; i++)
            if (mig->nvmlDeviceGetMigDeviceHandleByIndex(card, i, &instance) == NVML_SUCCESS)
                add_gpu(inventory, index, card, instance);
    if (inventory->units.count == before)
        keel_error_set(&inventory->warning, KEEL_ERROR_DEVICE,
                       "%s is in MIG mode, and has no instance to compute on", subject);
}

void keel_find_nvidia(keel_inventory *inventory) {
    /* A machine without the library has no such GPU, which needs no warning. */
    if (!dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL) ||
        !keel_load_nvml(&inventory->warning, LIBRARY, &inventory->nvml))
        return;
    inventory->has_nvml = succeeded(inventory, "NVIDIA's GPUs", inventory->nvml.nvmlInit_v2());
    unsigned cards;
    if (!inventory->has_nvml ||
        !succeeded(inventory, "NVIDIA's GPUs", inventory->nvml.nvmlDeviceGetCount_v2(&cards)))
        return;
    keel_nvml_mig mig;
    bool has_mig = keel_load_nvml_mig(&(keel_error){0}, LIBRARY, &mig);
    keel_load_nvml_reserve(&(keel_error){0}, LIBRARY, &inventory->reserve);
    int64_t first = inventory->units.count;
    for (int i = 0; i < (int)cards; i++)
        add_card(inventory, has_mig ? &mig : NULL, i);
    keel_keep_visible(inventory, first);
    for (int64_t i = first; i < inventory->units.count; i++)
        keel_refresh_nvidia(inventory, &inventory->units.items[i]);
}

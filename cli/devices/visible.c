#include "devices/visible.h"

#include "base/number.h"
#include "devices/order_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first `kept` are those chosen so far. */
typedef struct choice {
    keel_unit *units;
    int64_t count, kept;
} choice;

static bool is_instance(const keel_unit *unit) {
    return strcmp(unit->uuid, unit->card_uuid) != 0;
}

static void move_up(keel_unit *units, int64_t from, int64_t to) {
    keel_unit moved = units[from];
    memmove(units + to + 1, units + to, (size_t)(from - to) * sizeof *units);
    units[to] = moved;
}

/* An entry is a card's index, or the start of the UUID of a card or of an instance. */
static bool names(const char *entry, const keel_unit *unit) {
    int64_t index;
    if (keel_parse_integer(entry, &index))
        return index == unit->index;
    const char *uuid = strncmp(entry, "MIG-", 4) == 0 ? unit->uuid : unit->card_uuid;
    return strlen(entry) > strlen("GPU-") && strncasecmp(entry, uuid, strlen(entry)) == 0;
}

/* False if the entry names nothing or is ambiguous. Naming a GPU twice hides them all. */
static bool keep_entry(choice *self, const char *entry) {
    const keel_unit *found = NULL;
    for (int64_t i = 0; i < self->count; i++) {
        if (!names(entry, &self->units[i]))
            continue;
        if (found && (found->index != self->units[i].index || *entry == 'M'))
            return false;
        found = &self->units[i];
    }
    if (found && found - self->units < self->kept) {
        self->kept = 0;
        return false;
    }
    for (int64_t i = self->kept; i < self->count; i++)
        if (names(entry, &self->units[i]))
            move_up(self->units, i, self->kept++);
    return found;
}

/* As in CUDA, the list ends at its first invalid entry. */
static void keep_listed(choice *self, const char *list, keel_error *warning) {
    for (const char *rest = list; *rest; rest += *rest == ',') {
        char entry[2 * KEEL_UUID_ROOM];
        rest += strspn(rest, " ");
        keel_format(entry, sizeof entry, "%.*s", (int)strcspn(rest, ", "), rest);
        if (!keep_entry(self, entry))
            break;
        rest += strcspn(rest, ",");
    }
    if (self->kept == 0)
        keel_error_set(warning, KEEL_ERROR_DEVICE,
                       "CUDA_VISIBLE_DEVICES is \"%.200s\", which hides every NVIDIA GPU", list);
}

/* CUDA puts its fastest card first, while NVML goes by the bus; and which instances CUDA takes
 * depends on the driver's version. */
static bool only_cuda_knows(const choice *self) {
    const char *order = getenv("CUDA_DEVICE_ORDER");
    bool by_bus = order && strcmp(order, "PCI_BUS_ID") == 0;
    for (int64_t i = 0; i < self->count; i++)
        if (is_instance(&self->units[i]) ||
            (!by_bus && strcmp(self->units[i].name, self->units[0].name) != 0))
            return true;
    return false;
}

static void write_cuda_order(int file) {
    keel_cuda_order calls;
    if (!keel_load_cuda_order(&(keel_error){0}, "libcuda.so.1", &calls) ||
        calls.cuInit(0) != CUDA_SUCCESS)
        return;
    CUdevice device;
    CUuuid uuid;
    for (int i = 0; calls.cuDeviceGet(&device, i) == CUDA_SUCCESS; i++)
        if (calls.cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS ||
            write(file, &uuid, sizeof uuid) < 0)
            return;
}

static bool has_uuid(const keel_unit *unit, const CUuuid *uuid) {
    char digits[KEEL_UUID_ROOM], *end = digits;
    for (int i = 0; i < KEEL_COUNT(uuid->bytes); i++)
        end += sprintf(end, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                       uuid->bytes[i]);
    return strcasestr(unit->uuid, digits);
}

/* Puts the units that CUDA numbers first, and returns how many they are. A child asks, since a
 * process cannot let go of the driver, and a waiter may live for days. */
static int64_t ask_cuda(choice *self) {
    int ends[2];
    if (pipe(ends) != 0)
        return 0;
    pid_t child = fork();
    if (child == 0) {
        write_cuda_order(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    int64_t numbered = 0;
    for (CUuuid uuid; read(ends[0], &uuid, sizeof uuid) == sizeof uuid; numbered++) {
        int64_t place = numbered;
        while (place < self->count && !has_uuid(&self->units[place], &uuid))
            place++;
        if (place == self->count)
            break;
        self->kept += place >= self->kept;
        move_up(self->units, place, numbered);
    }
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return numbered;
}

static int64_t first_instance(const choice *self) {
    int64_t place = 0;
    while (place < self->kept && !is_instance(&self->units[place]))
        place++;
    return place;
}

void keel_keep_visible(keel_inventory *inventory, int64_t first) {
    if (inventory->units.count == first)
        return;
    choice self = {inventory->units.items + first, inventory->units.count - first};
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (list)
        keep_listed(&self, list, &inventory->warning);
    else
        self.kept = self.count;
    int64_t numbered = self.kept > 0 && only_cuda_knows(&self) ? ask_cuda(&self) : 0;
    int64_t instance = first_instance(&self);
    if (instance == self.kept) {
        numbered = self.kept = numbered > 0 ? numbered : self.kept;
    } else if (numbered == 0) {
        /* Every driver that has MIG takes the first instance, and then no whole card. */
        move_up(self.units, instance, 0);
        numbered = 1;
    }
    for (int64_t i = 0; i < self.kept; i++) {
        keel_unit *unit = &self.units[i];
        if (i < numbered)
            snprintf(unit->id, sizeof unit->id, "cuda:%d", (int)i);
        else
            memcpy(unit->id, unit->uuid, sizeof unit->id);
    }
    inventory->units.count = first + self.kept;
}

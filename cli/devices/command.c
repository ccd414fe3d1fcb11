/* keel devices: the processors and accelerators, and who is using them. */
#include "commands.h"
#include "devices/claims.h"
#include "devices/printing.h"
#include "os/pages.h"

#include <stdio.h>
#include <unistd.h>

#define COMMAND "keel devices"

typedef struct request {
    bool waits, json;
} request;

static const keel_flag flags[] = {
    {"--wait-free", NULL, KEEL_FLAG_SWITCH, offsetof(request, waits),
     "wait until a GPU or TPU is free, and print its id"},
    {"--json", NULL, KEEL_FLAG_SWITCH, offsetof(request, json), "print one JSON array"},
    {0},
};

static void list_all(keel_inventory *inventory, bool json) {
    keel_find_cpu(inventory);
    keel_find_nvidia(inventory);
    keel_find_opencl(inventory);
    keel_find_tpu(inventory);
    for (int64_t i = 0; i < inventory->units.count; i++)
        keel_note_claim(&inventory->units.items[i]);
    keel_print_units(inventory->memory, inventory->units.items, inventory->units.count, json);
    if (inventory->warning.code != KEEL_OK)
        keel_print_message(inventory->memory, COMMAND, inventory->warning.message);
}

static bool sleep_for(void *user, double seconds) {
    usleep((useconds_t)(1e6 * seconds));
    return true;
}

static void wait_for_one(keel_inventory *inventory, bool json) {
    keel_find_nvidia(inventory);
    keel_find_tpu(inventory);
    const keel_unit *unit =
        keel_wait_for_accelerator(inventory, &(keel_waiter){COMMAND, .pause = sleep_for});
    if (unit && json)
        keel_print_units(inventory->memory, unit, 1, true);
    else if (unit)
        puts(unit->id);
}

static int run(const keel_arguments *arguments) {
    const request *self = arguments->user;
    keel_error error = {0};
    keel_memory memory = {keel_system_allocate, keel_system_release, .error = &error};
    keel_inventory inventory = {&memory};
    (self->waits ? wait_for_one : list_all)(&inventory, self->json);
    if (error.code != KEEL_OK)
        keel_print_message(&memory, COMMAND, error.message);
    keel_inventory_free(&inventory);
    keel_memory_trim(&memory);
    return error.code == KEEL_OK ? KEEL_EXIT_DONE : KEEL_EXIT_FAILED;
}

void keel_devices_command(keel_command *command) {
    static request self;
    self = (request){0};
    command->name = COMMAND;
    command->summary =
        "Lists the CPU, NVIDIA GPUs, OpenCL devices and Cloud TPUs, and who is using each.";
    command->example = "keel train cnn --data images --device \"$(" COMMAND " --wait-free)\"";
    command->flags = flags;
    command->user = &self;
    command->run = run;
}

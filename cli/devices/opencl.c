/* OpenCL names its devices, but cannot say who is using them. */
#include "devices/inventory.h"
#include "devices/opencl/platforms.h"

#include <stdio.h>

void keel_find_opencl(keel_inventory *inventory) {
    keel_opencl calls;
    if (!keel_load_opencl(&(keel_error){0}, KEEL_OPENCL_LIBRARY, &calls))
        return;
    cl_device_id devices[KEEL_MOST_OPENCL_DEVICES];
    int count = keel_find_opencl_devices(&calls, devices);
    for (int i = 0; i < count; i++) {
        keel_unit *unit = keel_add_unit(inventory, KEEL_UNIT_OPENCL);
        if (!unit)
            return;
        snprintf(unit->id, sizeof unit->id, "opencl:%d", i);
        calls.clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof unit->name - 1, unit->name, NULL);
        cl_ulong bytes;
        if (calls.clGetDeviceInfo(devices[i], CL_DEVICE_GLOBAL_MEM_SIZE, sizeof bytes, &bytes,
                                  NULL) == CL_SUCCESS)
            unit->memory_total = (double)bytes;
    }
}

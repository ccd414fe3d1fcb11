#include "devices/opencl/platforms.h"

#include "base/integer.h"

enum {
    MOST = KEEL_MOST_OPENCL_DEVICES
};

/* A platform that has none of a kind answers with an error. */
int keel_find_opencl_devices(const keel_opencl *calls,
                             cl_device_id devices[KEEL_MOST_OPENCL_DEVICES]) {
    static const cl_ulong kinds[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                     CL_DEVICE_TYPE_CPU};
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0, found;
    int count = 0;
    if (calls->clGetPlatformIDs(MOST, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    for (int kind = 0; kind < KEEL_COUNT(kinds); kind++)
        for (int i = 0; i < keel_smaller(platform_count, MOST) && count < MOST; i++)
            if (calls->clGetDeviceIDs(platforms[i], kinds[kind], (cl_uint)(MOST - count),
                                      devices + count, &found) == CL_SUCCESS)
                count = (int)keel_smaller(count + (int64_t)found, MOST);
    return count;
}

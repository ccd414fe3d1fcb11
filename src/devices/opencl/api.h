/* What keel uses of CLBlast. */
#ifndef KEEL_DEVICES_OPENCL_API_H
#define KEEL_DEVICES_OPENCL_API_H

#include "devices/opencl/platforms.h"

/* clang-format off */
#define KEEL_CLBLAST_API(TYPE, CONSTANT, CALL) \
    TYPE(CLBlastStatusCode, int) TYPE(CLBlastLayout, int) TYPE(CLBlastTranspose, int) \
    CONSTANT(CLBlastLayoutRowMajor, 101) CONSTANT(CLBlastTransposeNo, 111) CONSTANT(CLBlastTransposeYes, 112) \
    CALL(CLBlastStatusCode, CLBlastSgemm, CLBlastLayout, CLBlastTranspose, CLBlastTranspose, size_t, size_t, size_t, \
         float, cl_mem, size_t, size_t, cl_mem, size_t, size_t, float, cl_mem, size_t, size_t, cl_command_queue *, cl_event *) \
    CALL(CLBlastStatusCode, CLBlastSgemmStridedBatched, CLBlastLayout, CLBlastTranspose, CLBlastTranspose, size_t, size_t, \
         size_t, float, cl_mem, size_t, size_t, size_t, cl_mem, size_t, size_t, size_t, float, cl_mem, size_t, size_t, size_t, \
         size_t, cl_command_queue *, cl_event *)
/* clang-format on */

KEEL_BIND(clblast, KEEL_CLBLAST_API)

#endif

#!/usr/bin/env bash
# Each list of a vendor's functions agrees with the vendor's own header, and a wrong list does not.
set -euo pipefail
source_folder=$1
cuda=${CUDA_HOME:-/usr/local/cuda}/include

# nvml.h declares the older versions of its calls only when asked.
compile() {
    cc -std=c11 -fsyntax-only -D_GNU_SOURCE -I"$source_folder/include" -I"$source_folder/src" \
        -I"$source_folder/tests" -I"$source_folder/cli" -isystem "$cuda" -idirafter "${KEEL_NVML_HEADERS:-$cuda}" \
        -DCL_TARGET_OPENCL_VERSION=120 -DNVML_NO_UNVERSIONED_FUNC_DEFS -x c "$@" -
}

# Takes the list's header, and the vendor's.
check() {
    local list=$1 includes
    shift
    includes=$(printf '#include <%s>\n' "$@")
    if ! compile <<<"$includes" 2>/dev/null; then
        echo "skipped for want of $*, to check $list against"
        return
    fi
    compile -Werror=implicit-function-declaration <<<"#include \"$list\""
    compile -DKEEL_CHECKS_BINDINGS <<<"$includes"$'\n'"#include \"$list\""
}

check devices/opencl/platforms.h CL/cl.h
check devices/opencl/api.h CL/cl.h clblast_c.h
check devices/cuda/api.h cuda.h nvrtc.h cublas_v2.h nccl.h
check devices/nvml_api.h nvml.h
check devices/order_api.h cuda.h
check gpu/more_bindings.h cusparse.h cusolverDn.h

try() {
    compile -DKEEL_CHECKS_BINDINGS 2>/dev/null <<END
#include <stdlib.h>
#include "os/bindings.h"
#define API(TYPE, CONSTANT, CALL) $1
KEEL_BIND(libc, API)
END
}

try 'TYPE(size_t, long) CONSTANT(EXIT_FAILURE, 1) CALL(int, abs, int)'
for wrong in 'TYPE(div_t, char[7])' 'CONSTANT(EXIT_FAILURE, 2)' 'CALL(int, abs, long)' 'CALL(long, abs, int)'; do
    if try "$wrong"; then
        echo "The check lets $wrong pass." >&2
        exit 1
    fi
done

/* Choosing the instruction set. */
#include "devices/cpu/cpu.h"
#include "os/cores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool always(void) {
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_f16c(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

/* The builtins also check that the system saves the wider registers. */
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512bf16(void) {
    return has_avx512() && __builtin_cpu_supports("avx512bf16");
}

static bool has_vnni(void) {
    return __builtin_cpu_supports("avx512vnni");
}
#endif

/* The best comes first. */
static const struct {
    const char *name;
    bool (*present)(void);
    const keel_kernels *kernels;
    /* The loops for quantized weights; and better ones, where the processor has a dot product. */
    const keel_quantized_loops *quantized, *with_dot_product;
    bool (*has_dot_product)(void);
} instruction_sets[] = {
#if defined(__x86_64__)
    {"avx512bf16", has_avx512bf16, &keel_kernels_avx512bf16, keel_quantized_avx2,
     keel_quantized_vnni, has_vnni},
    {"avx512", has_avx512, &keel_kernels_avx512, keel_quantized_avx2, keel_quantized_vnni,
     has_vnni},
    {"avx2", has_avx2, &keel_kernels_avx2, keel_quantized_avx2},
#elif defined(__aarch64__)
    {"neon", always, &keel_kernels_neon, keel_quantized_neon, keel_quantized_neon_dot,
     keel_has_arm_dot_product},
#endif
    {"scalar", always, &keel_kernels_scalar, keel_quantized_scalar},
};

bool keel_cpu_choose_isa(keel_cpu *cpu, const char *isa, keel_error *error) {
    const char *wanted = isa ? isa : getenv("KEEL_ISA");
    char present[64] = "";
    for (int i = 0; i < KEEL_COUNT(instruction_sets); i++) {
        const char *name = instruction_sets[i].name;
        if (!instruction_sets[i].present())
            continue;
        if (!wanted || !*wanted || strcmp(wanted, name) == 0) {
            cpu->device.isa = name;
            cpu->kernels = instruction_sets[i].kernels;
            bool (*has_dot_product)(void) = instruction_sets[i].has_dot_product;
            cpu->quantized = has_dot_product && has_dot_product()
                                 ? instruction_sets[i].with_dot_product
                                 : instruction_sets[i].quantized;
            return true;
        }
        size_t length = strlen(present);
        snprintf(present + length, sizeof present - length, "%s%s", length > 0 ? ", " : "", name);
    }
    return keel_error_set(error, KEEL_ERROR_DEVICE,
                          "%s asks for the instruction set \"%s\", but this processor has: %s",
                          isa ? "the isa option" : "KEEL_ISA", wanted, present);
}

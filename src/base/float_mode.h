/* Flushing denormals. Arithmetic on them can be a hundred times slower, and gradients decay into
 * them late in a run. */
#ifndef KEEL_BASE_FLOAT_MODE_H
#define KEEL_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

/* Returns the thread's earlier mode, for keel_restore_float_mode. */
static inline uint64_t keel_flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    /* Flush to zero, denormals are zero, round to nearest, and no exception traps. */
    _mm_setcsr(0x9FC0 | (mode & 0x3F));
    return mode;
}

static inline void keel_restore_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}

#elif defined(__aarch64__)

static inline void keel_restore_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline uint64_t keel_flush_denormals(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    keel_restore_float_mode((uint64_t)1 << 24);
    return mode;
}

#else

static inline uint64_t keel_flush_denormals(void) {
    return 0;
}

static inline void keel_restore_float_mode(uint64_t mode) {
    (void)mode;
}

#endif

#endif

/* The block interpreter for element-wise programs.
 *
 * A routine is a program prepared for one layout of its operands. It runs an instruction at a time
 * over a block of a few hundred values, which stays in the first-level cache, so a chain of ops
 * reads and writes memory once and needs no compiler. A block is part of one row, or, when rows are
 * short, several whole rows. Operands are numbered as the launch's inputs and then its outputs. */
#ifndef KEEL_DEVICES_CPU_ROUTINE_H
#define KEEL_DEVICES_CPU_ROUTINE_H

#include "devices/cpu/walk.h"

enum {
    KEEL_BLOCK = 512,    /* the most values in a block */
    KEEL_SHORT_ROW = 64, /* up to this length, a block always holds several rows */
    KEEL_REGISTER_BYTES = 36 << 10
};

typedef struct keel_routine_step {
    const keel_instruction *instruction;
    keel_arithmetic arithmetic;
    keel_dtype dtype; /* that its value is held in */
    int operand;      /* that it loads or stores, or computes straight into; or -1 */
    int place;        /* its register, or -1 */
    bool uniform;     /* one value serves the whole block */
    bool repeated;    /* a load of one short row for all the rows, which keeps its register */
    bool in_place; /* the value lies in the operand's own memory, or for a store is there already */
} keel_routine_step;

typedef struct keel_routine {
    const keel_cpu *cpu;
    int step_count, operand_count, result;
    keel_routine_step steps[KEEL_MAX_INSTRUCTIONS];
    const keel_view *views[KEEL_MAX_OPERANDS];
    keel_axis rows, columns;
    bool short_rows;
    int64_t capacity; /* values in a block; at least KEEL_SHORT_ROW */
    int64_t register_bytes;
    int64_t cost; /* of one position, for keel_cpu_threads */
} keel_routine;

/* What one thread needs to run a routine. */
typedef struct keel_registers {
    _Alignas(KEEL_ALIGNMENT) char blocks[KEEL_REGISTER_BYTES];
    _Alignas(KEEL_ALIGNMENT) char slots[KEEL_MAX_INSTRUCTIONS][KEEL_MAX_LANES * sizeof(float)];
    char *values[KEEL_MAX_INSTRUCTIONS];
    const char *repeated_rows[KEEL_MAX_INSTRUCTIONS]; /* that the registers of such loads hold */
} keel_registers;

/* Lists the launch's operands in the routine, and their addresses in `bases`. */
void keel_routine_bind(keel_routine *routine, const keel_cpu *cpu, const keel_launch *launch,
                       char **bases);

/* Prepares the program, once `rows` and `columns` are set. Operand 0 stands for any product. */
void keel_routine_prepare(keel_routine *routine, const keel_launch *launch);

/* Must come before a thread's first block. */
void keel_routine_start(const keel_routine *routine, keel_registers *registers);

/* Runs one block, whose corner in each operand is at `pointers`. With short rows, `columns` is the
 * whole row; otherwise `rows` is 1. */
void keel_routine_run_block(const keel_routine *routine, keel_registers *registers,
                            char *const *pointers, int64_t rows, int64_t columns);

/* The `count` values of the program's result for that block. */
const void *keel_routine_result(const keel_routine *routine, keel_registers *registers,
                                int64_t count);

/* Runs any number of rows and columns, block by block. */
void keel_routine_run(const keel_routine *routine, keel_registers *registers, char *const *pointers,
                      int64_t rows, int64_t columns);

/* Room for a block, which is free between blocks. */
static inline char *keel_routine_spare(const keel_routine *routine, keel_registers *registers) {
    return registers->blocks + routine->register_bytes;
}

#endif

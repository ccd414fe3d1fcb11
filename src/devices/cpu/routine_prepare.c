/* Turning a program into a routine: where each value lives, and which copies can be left out. */
#include "devices/cpu/routine.h"

/* Registers 0 and 1 are the interpreter's own. */
enum {
    RESERVED_REGISTERS = 2
};

void keel_routine_bind(keel_routine *routine, const keel_cpu *cpu, const keel_launch *launch,
                       char **bases) {
    routine->cpu = cpu;
    routine->operand_count = keel_cpu_list_operands(launch, routine->views, bases);
}

/* Whether a block of the operand is an array of `dtype` as it lies, which nothing else writes. */
static bool is_usable_in_place(const keel_routine *routine, int input_count, int operand,
                               keel_dtype dtype) {
    const keel_view *view = routine->views[operand];
    int64_t bytes = keel_element_bytes(dtype), columns = routine->columns.size;
    if (view->dtype != dtype || (columns > 1 && routine->columns.strides[operand] != bytes))
        return false;
    if (routine->short_rows && routine->rows.size > 1 &&
        routine->rows.strides[operand] != columns * bytes)
        return false;
    for (int other = operand < input_count ? input_count : 0; other < routine->operand_count;
         other++)
        if (other != operand && routine->views[other]->storage == view->storage)
            return false;
    return true;
}

static void prepare_load(keel_routine *routine, const keel_launch *launch,
                         keel_routine_step *step) {
    int operand = step->instruction->opcode == KEEL_CODE_PRODUCT ? 0 : step->instruction->operand;
    step->operand = operand;
    step->uniform = routine->columns.strides[operand] == 0 &&
                    (!routine->short_rows || routine->rows.strides[operand] == 0);
    step->in_place =
        !step->uniform && is_usable_in_place(routine, launch->input_count, operand, step->dtype);
    step->repeated = !step->uniform && !step->in_place && routine->short_rows &&
                     routine->rows.strides[operand] == 0;
}

static void prepare_store(keel_routine *routine, const keel_launch *launch,
                          keel_routine_step *step) {
    keel_routine_step *source = &routine->steps[step->instruction->arguments[0]];
    step->operand = launch->input_count + step->instruction->operand;
    step->in_place = source->arithmetic && !source->uniform && !source->in_place &&
                     is_usable_in_place(routine, launch->input_count, step->operand, source->dtype);
    if (step->in_place) {
        source->in_place = true;
        source->operand = step->operand;
    }
}

static void prepare_computed(keel_routine *routine, keel_routine_step *step) {
    keel_opcode opcode = step->instruction->opcode;
    step->uniform = true;
    for (int i = 0; i < keel_opcode_arity(opcode); i++)
        step->uniform &= routine->steps[step->instruction->arguments[i]].uniform;
    step->arithmetic = step->dtype == KEEL_I64
                           ? keel_integer_arithmetic[opcode]
                           : keel_cpu_kernels(routine->cpu, step->dtype)->arithmetic[opcode];
}

static int64_t cost_of(const keel_routine_step *step) {
    keel_opcode opcode = step->instruction->opcode;
    bool transcendental = (opcode >= KEEL_CODE_EXP && opcode <= KEEL_CODE_ERF) ||
                          (opcode >= KEEL_CODE_TANH && opcode <= KEEL_CODE_GELU_TANH_SLOPE) ||
                          opcode == KEEL_CODE_POW;
    return step->uniform ? 0 : transcendental ? 6 : 1;
}

/* A register is free again after its value's last use. The result never shares one with an
 * argument, since a conversion may write faster than it reads. Returns how many there are. */
static int assign_registers(keel_routine *routine) {
    int last_use[KEEL_MAX_INSTRUCTIONS], busy_until[KEEL_MAX_INSTRUCTIONS + RESERVED_REGISTERS],
        count = RESERVED_REGISTERS;
    for (int i = 0; i < routine->step_count; i++) {
        const keel_instruction *instruction = routine->steps[i].instruction;
        last_use[i] = i;
        for (int argument = 0; argument < keel_opcode_arity(instruction->opcode); argument++)
            last_use[instruction->arguments[argument]] = i;
    }
    for (int i = 0; i < routine->step_count; i++) {
        keel_routine_step *step = &routine->steps[i];
        if (step->uniform || step->in_place || step->instruction->opcode == KEEL_CODE_STORE)
            continue;
        step->place = step->repeated ? count : RESERVED_REGISTERS;
        while (step->place < count && busy_until[step->place] >= i)
            step->place++;
        count += step->place == count;
        busy_until[step->place] =
            i == routine->result || step->repeated ? routine->step_count : last_use[i];
    }
    return count;
}

static void prepare_steps(keel_routine *routine, const keel_launch *launch) {
    routine->step_count = launch->program.length;
    routine->result = launch->kernel == KEEL_KERNEL_REDUCE ? launch->program.result : -1;

    routine->cost = 0;
    int64_t widest = sizeof(float);
    for (int i = 0; i < routine->step_count; i++) {
        const keel_instruction *instruction = &launch->program.instructions[i];
        keel_routine_step *step = &routine->steps[i];
        *step = (keel_routine_step){.instruction = instruction,
                                    .dtype = keel_compute_dtype(instruction->dtype),
                                    .operand = -1,
                                    .place = -1};
        if (instruction->opcode == KEEL_CODE_LOAD || instruction->opcode == KEEL_CODE_PRODUCT)
            prepare_load(routine, launch, step);
        else if (instruction->opcode == KEEL_CODE_STORE)
            prepare_store(routine, launch, step);
        else
            prepare_computed(routine, step);
        widest = keel_larger(widest, keel_element_bytes(step->dtype));
        routine->cost += cost_of(step);
    }
    int64_t fitting = KEEL_REGISTER_BYTES / (assign_registers(routine) * widest);
    routine->capacity = keel_smaller(KEEL_BLOCK, fitting / KEEL_SHORT_ROW * KEEL_SHORT_ROW);
    routine->register_bytes = routine->capacity * widest;
}

/* Whether in each operand the rows follow on, or are all the same one. */
static bool has_joined_rows(const keel_routine *routine) {
    for (int i = 0; i < routine->operand_count; i++)
        if (routine->rows.strides[i] != 0 &&
            routine->rows.strides[i] != routine->columns.size * routine->columns.strides[i])
            return false;
    return routine->rows.size > 1;
}

/* Longer rows share a block too where that costs no copy, and the registers have room for two. */
void keel_routine_prepare(keel_routine *routine, const keel_launch *launch) {
    int64_t columns = routine->columns.size;
    routine->short_rows =
        columns <= KEEL_SHORT_ROW || (2 * columns <= KEEL_BLOCK && has_joined_rows(routine));
    prepare_steps(routine, launch);
    if (routine->short_rows && columns > KEEL_SHORT_ROW && 2 * columns > routine->capacity) {
        routine->short_rows = false;
        prepare_steps(routine, launch);
    }
}

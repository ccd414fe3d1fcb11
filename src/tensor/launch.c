#include "tensor/launch.h"

#include <stdio.h>

#define LIST_NAME(code, name, arity) [KEEL_CODE_##code] = #name,

const char *keel_opcode_name(keel_opcode opcode) {
    static const char *const names[KEEL_OPCODE_COUNT] = {KEEL_ARITHMETIC(LIST_NAME)};
    return names[opcode];
}

const char *keel_launch_name(const keel_launch *launch) {
    static const char *const folds[] = {"sum", "max", "min", "argmax", "argmin", "finite check"};
    if (launch->kernel == KEEL_KERNEL_REDUCE)
        return folds[launch->attributes.reduce.fold];
    if (launch->kernel != KEEL_KERNEL_MAP)
        return keel_kernel_of(launch)->name;
    for (int i = 0; i < launch->program.length; i++)
        if (keel_opcode_name(launch->program.instructions[i].opcode))
            return keel_opcode_name(launch->program.instructions[i].opcode);
    return launch->input_count > 0 ? "copy" : "fill";
}

keel_place_text keel_describe_place(const keel_origin *origin) {
    static const char *const passes[] = {"", ", in the backward pass",
                                         ", in the optimizer's update"};
    const char *owner = origin->pass == KEEL_PASS_UPDATE ? " for \"" : " in module \"";
    bool named = *origin->module;
    keel_place_text place;
    snprintf(place.text, sizeof place.text, "%s%.200s%s%s", named ? owner : "", origin->module,
             named ? "\"" : "", passes[origin->pass]);
    return place;
}

keel_launch keel_copy_launch(keel_view *destination, keel_view *source,
                             keel_instruction program[2]) {
    program[0] =
        (keel_instruction){.opcode = KEEL_CODE_LOAD, .dtype = keel_compute_dtype(source->dtype)};
    program[1] = (keel_instruction){.opcode = KEEL_CODE_STORE, .dtype = destination->dtype};
    return (keel_launch){.kernel = KEEL_KERNEL_MAP,
                         .input_count = 1,
                         .output_count = 1,
                         .inputs = source,
                         .outputs = destination,
                         .domain = source->shape,
                         .program = {2, program},
                         .origin = {"copy", ""}};
}

/* Running a launch while a profiler records. */
#include "graph/exchange.h"
#include "os/clock.h"

enum {
    MOST_NAMED = 5
};

static void add_word(char name[128], const char *word) {
    size_t length = strlen(name);
    name[length] = '+';
    memcpy(name + length + (length > 0), word, strlen(word) + 1);
}

/* What a fused kernel does, in order, as in "matmul+add+relu". */
static keel_span write_name(const keel_launch *launch, char name[128]) {
    int named = 0;
    name[0] = '\0';
    if (launch->kernel != KEEL_KERNEL_MAP && launch->kernel != KEEL_KERNEL_REDUCE)
        add_word(name, keel_launch_name(launch));
    for (int i = 0; i < launch->program.length && named <= MOST_NAMED; i++) {
        const char *word = keel_opcode_name(launch->program.instructions[i].opcode);
        if (word)
            add_word(name, named++ < MOST_NAMED ? word : "...");
    }
    if (launch->kernel == KEEL_KERNEL_REDUCE || !name[0])
        add_word(name, keel_launch_name(launch));
    return keel_span_of(name);
}

static void describe(keel_recorder *recorder, keel_event_record *record,
                     const keel_launch *launch) {
    record->op = launch->origin.op;
    record->module = launch->origin.module;
    record->pass = (int)launch->origin.pass;
    record->flops = keel_launch_flops(launch);
    record->bytes = keel_launch_bytes(launch);
    record->first_input = recorder->layouts.count;
    if (!KEEL_RESERVE(&recorder->memory, &recorder->layouts,
                      record->first_input + (int64_t)launch->input_count * (2 + KEEL_MAX_RANK)))
        return;
    for (int i = 0; i < launch->input_count; i++) {
        const keel_view *view = &launch->inputs[i];
        if (!view->storage)
            continue;
        int64_t *layout = recorder->layouts.items + recorder->layouts.count;
        layout[0] = view->dtype;
        layout[1] = view->shape.rank;
        memcpy(layout + 2, view->shape.sizes, (size_t)view->shape.rank * sizeof *layout);
        recorder->layouts.count += 2 + view->shape.rank;
        record->input_count++;
    }
}

bool keel_run_timed_launch(keel_context *context, keel_device *device, const keel_launch *launch,
                           keel_error *failure) {
    keel_recorder *recorder = context->recorder;
    keel_replay_ranges(context, launch->origin.range);
    char buffer[128];
    keel_span name = write_name(launch, buffer);
    int64_t op = keel_record_begin(recorder, KEEL_RECORD_OP, name);
    bool is_queued =
        op >= 0 && device->interface->begin_timing && !keel_kernel_of(launch)->runs_on_host;
    int64_t kernel = is_queued ? keel_record_begin(recorder, KEEL_RECORD_KERNEL, name) : -1;
    keel_event_record *record = keel_record_at(recorder, op);
    if (record) {
        describe(recorder, record, launch);
        record->start = keel_seconds();
    }
    if (record && kernel >= 0) {
        record[1] = record[0];
        record[1].kind = KEEL_RECORD_KERNEL;
        record->is_queued = true;
        device->interface->begin_timing(device, kernel);
    }
    bool goes_on = keel_run_untimed_launch(context, device, launch, failure);
    if (kernel >= 0)
        device->interface->end_timing(device);
    keel_record_end(recorder, op);
    return goes_on;
}

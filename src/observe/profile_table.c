/* A profiler's records, summed up by name. */
#include "base/grid.h"
#include "observe/profiler.h"

#include <inttypes.h>
#include <stdlib.h>

static int by_time(const void *a, const void *b) {
    const keel_profile_row *first = a, *second = b;
    return first->ms != second->ms ? (first->ms < second->ms) - (first->ms > second->ms)
                                   : strcmp(first->name, second->name);
}

/* An op counts where its work was done. All steps are one row. */
static void sum_up(keel_profiler *profiler, keel_record_kind kind, bool by_module) {
    keel_memory *memory = &profiler->object.context->memory;
    keel_vocabulary keys = {0};
    profiler->rows.count = 0;
    for (int64_t i = 0; i < profiler->recorder.records.count; i++) {
        const keel_event_record *record = &profiler->recorder.records.items[i];
        if (record->seconds < 0 || record->is_queued ||
            (record->kind == KEEL_RECORD_KERNEL ? KEEL_RECORD_OP : record->kind) != kind)
            continue;
        keel_profile_row row = {kind == KEEL_RECORD_STEP ? "" : keel_record_name(profiler, record),
                                record->op, keel_pass_name(record->pass),
                                by_module ? record->module : ""};
        const char *key[] = {row.name, row.op, row.pass, *row.module ? row.module : NULL};
        int64_t number =
            keel_vocabulary_add(memory, &keys, (keel_span){(const char *)key, sizeof key});
        if (number < 0 ||
            (number == profiler->rows.count && !KEEL_PUSH(memory, &profiler->rows, row)))
            break;
        keel_profile_row *sum = &profiler->rows.items[number];
        sum->count++;
        sum->ms += 1e3 * record->seconds;
        sum->flops += record->flops;
        sum->bytes += (double)record->bytes;
    }
    keel_vocabulary_free(memory, &keys);
    if (profiler->rows.count > 0)
        qsort(profiler->rows.items, (size_t)profiler->rows.count, sizeof(keel_profile_row),
              by_time);
}

int64_t keel_profiler_summarize(keel_profiler *profiler, bool by_module) {
    if (!keel_profiler_settle(profiler))
        return 0;
    sum_up(profiler, KEEL_RECORD_OP, by_module);
    if (!keel_usable(profiler->object.context))
        profiler->rows.count = 0;
    return profiler->rows.count;
}

const keel_profile_row *keel_profiler_row(const keel_profiler *profiler, int64_t index) {
    return profiler && index >= 0 && index < profiler->rows.count ? &profiler->rows.items[index]
                                                                  : NULL;
}

static keel_profile_row total_of(keel_profiler *profiler, keel_record_kind kind) {
    keel_profile_row total = {0};
    sum_up(profiler, kind, false);
    for (int64_t i = 0; i < profiler->rows.count; i++) {
        total.count += profiler->rows.items[i].count;
        total.ms += profiler->rows.items[i].ms;
        total.flops += profiler->rows.items[i].flops;
    }
    return total;
}

static void add_rate(keel_memory *memory, keel_grid *grid, double amount, double ms) {
    if (amount > 0 && ms > 0)
        keel_grid_add(memory, grid, "%.1f", amount / ms / 1e6);
    else
        keel_grid_add(memory, grid, "%s", "");
}

static void add_times(keel_memory *memory, keel_grid *grid, const keel_profile_row *row) {
    keel_grid_add(memory, grid, "%" PRId64, row->count);
    keel_grid_add(memory, grid, "%.3f", row->ms);
    keel_grid_add(memory, grid, "%.3f", row->ms / (double)row->count);
}

static void end_grid(keel_profiler *profiler, keel_grid *grid) {
    keel_memory *memory = &profiler->object.context->memory;
    if (profiler->rows.count > 0 && keel_text_add(memory, &profiler->table, "\n", 1))
        keel_append_grid(memory, &profiler->table, grid);
    keel_grid_free(memory, grid);
}

static void write_ops(keel_profiler *profiler, bool by_module, double total_ms) {
    keel_memory *memory = &profiler->object.context->memory;
    keel_grid grid = {by_module ? "llllrrrrrr" : "lllrrrrrr"};
    keel_grid_add_headings(memory, &grid, by_module ? "kernel|op|pass|module" : "kernel|op|pass");
    keel_grid_add_headings(memory, &grid, "calls|total ms|mean ms|share|GFLOP/s|GB/s");
    sum_up(profiler, KEEL_RECORD_OP, by_module);
    for (int64_t i = 0; i < profiler->rows.count; i++) {
        const keel_profile_row *row = &profiler->rows.items[i];
        keel_grid_add(memory, &grid, "%s", row->name);
        keel_grid_add(memory, &grid, "%s", row->op);
        keel_grid_add(memory, &grid, "%s", row->pass);
        if (by_module)
            keel_grid_add(memory, &grid, "%s", row->module);
        add_times(memory, &grid, row);
        keel_grid_add(memory, &grid, "%.1f%%", total_ms > 0 ? 100 * row->ms / total_ms : 0);
        add_rate(memory, &grid, row->flops, row->ms);
        add_rate(memory, &grid, row->bytes, row->ms);
    }
    end_grid(profiler, &grid);
}

static void write_others(keel_profiler *profiler, keel_record_kind kind, const char *heading) {
    keel_memory *memory = &profiler->object.context->memory;
    bool has_bytes = kind == KEEL_RECORD_COPY;
    keel_grid grid = {has_bytes ? "lrrrr" : "lrrr"};
    keel_grid_add(memory, &grid, "%s", heading);
    keel_grid_add_headings(memory, &grid,
                           has_bytes ? "calls|total ms|mean ms|GB/s" : "calls|total ms|mean ms");
    sum_up(profiler, kind, false);
    for (int64_t i = 0; i < profiler->rows.count; i++) {
        const keel_profile_row *row = &profiler->rows.items[i];
        keel_grid_add(memory, &grid, "%s", row->name);
        add_times(memory, &grid, row);
        if (has_bytes)
            add_rate(memory, &grid, row->bytes, row->ms);
    }
    end_grid(profiler, &grid);
}

const char *keel_profiler_table(keel_profiler *profiler, bool by_module) {
    if (!keel_profiler_settle(profiler))
        return NULL;
    keel_context *context = profiler->object.context;
    keel_text *text = &profiler->table;
    text->count = 0;
    keel_profile_row steps = total_of(profiler, KEEL_RECORD_STEP),
                     ops = total_of(profiler, KEEL_RECORD_OP);
    if (steps.count > 0)
        keel_text_append(&context->memory, text, "%" PRId64 " step%s of %.3f ms; ", steps.count,
                         steps.count == 1 ? "" : "s", steps.ms / (double)steps.count);
    keel_text_append(&context->memory, text, "%" PRId64 " ops took %.3f ms for %.3f GFLOP\n",
                     ops.count, ops.ms, ops.flops / 1e9);
    if (profiler->recorder.dropped > 0)
        keel_text_append(&context->memory, text, "%" PRId64 " more events found no room\n",
                         profiler->recorder.dropped);
    write_others(profiler, KEEL_RECORD_PHASE, "phase");
    write_others(profiler, KEEL_RECORD_RANGE, "range");
    write_others(profiler, KEEL_RECORD_COPY, "copy");
    write_ops(profiler, by_module, ops.ms);
    return keel_usable(context) ? text->items : NULL;
}

#include "report/profile/totals.h"

#include "base/spans.h"

#include <math.h>
#include <stdlib.h>

#define OTHER_NAMES "(other names)"
#define LARGEST_AMOUNT 1e19 /* more than 64 bits count, and far from overflowing a sum */

/* Names can hold serial numbers, so the memory for them has a limit, and each kind a part of it. */
enum {
    MOST_NAME_BYTES = 12 << 20,
    MOST_NAMES = 1 << 15,
    ASSURED_NAME_BYTES = 1 << 20
};

/* PyTorch and keel write "HtoD", and Nsight Systems that or "Host-to-Device". */
static keel_span direction_of(keel_span name) {
    static const char *const directions[][2] = {
        {"HtoD", "Host-to-Device"}, {"DtoH", "Device-to-Host"}, {"DtoD", "Device-to-Device"},
        {"HtoH", "Host-to-Host"},   {"PtoP", "Peer-to-Peer"},   {"HtoA", "Host-to-Array"},
        {"AtoH", "Array-to-Host"},  {"AtoA", "Array-to-Array"}, {"AtoD", "Array-to-Device"},
        {"DtoA", "Device-to-Array"}};
    for (int i = 0; i < KEEL_COUNT(directions); i++)
        if (keel_span_holds(name, directions[i][0]) || keel_span_holds(name, directions[i][1]))
            return keel_span_of(directions[i][0]);
    return keel_span_of("other");
}

/* NULL if the name is not kept. */
static keel_tally_row *find_row(keel_report_input *input, keel_profile_totals *self,
                                keel_tally *tally, keel_span name, bool is_kept) {
    int64_t number = keel_vocabulary_find(&tally->names, name), length = (int64_t)name.length;
    if (number >= 0)
        return tally->rows.items[number].kept ? &tally->rows.items[number] : NULL;
    is_kept = is_kept || keel_input_keeps(input, name);
    if (!keel_span_is(name, OTHER_NAMES) &&
        (tally->rows.count >= MOST_NAMES ||
         (self->name_bytes + length > MOST_NAME_BYTES &&
          tally->names.characters.count + length > ASSURED_NAME_BYTES)))
        return is_kept ? find_row(input, self, tally, keel_span_of(OTHER_NAMES), true) : NULL;
    self->name_bytes += length;
    if (!KEEL_RESERVE(input->memory, &tally->rows, tally->rows.count + 1) ||
        (number = keel_vocabulary_add(input->memory, &tally->names, name)) < 0)
        return NULL;
    tally->rows.items[tally->rows.count++] = (keel_tally_row){.name = number, .kept = is_kept};
    return is_kept ? &tally->rows.items[number] : NULL;
}

static bool is_amount(double value) {
    return value >= 0 && value < LARGEST_AMOUNT;
}

static void add_amount(keel_amount *sum, keel_amount more) {
    sum->count += is_amount(more.count) ? more.count : 0;
    sum->time += is_amount(more.time) ? more.time : 0;
    sum->bytes += is_amount(more.bytes) ? more.bytes : 0;
}

static void note_time(keel_memory *memory, keel_profile_totals *self, const keel_work *work) {
    if (!is_amount(fabs(work->start)) || !is_amount(work->amount.time))
        return;
    double end = work->start + work->amount.time;
    self->first_start = self->has_span ? fmin(self->first_start, work->start) : work->start;
    self->last_end = self->has_span ? fmax(self->last_end, end) : end;
    self->has_span = true;
    if (work->kind <= KEEL_WORK_FILL)
        keel_activity_add(memory, &self->activity, work->device, work->start, end);
}

void keel_totals_add(keel_report_input *input, keel_profile_totals *self, const keel_work *work) {
    note_time(input->memory, self, work);
    if (work->kind >= KEEL_WORK_OP && keel_span_starts(work->name, "ProfilerStep#")) {
        add_amount(&self->steps, work->amount);
        return;
    }
    keel_tally *tally = &self->tallies[work->kind];
    keel_tally_row *row = NULL;
    if (work->kind != KEEL_WORK_COPY)
        row = find_row(input, self, tally, work->name, false);
    else if (keel_input_keeps(input, work->name) ||
             keel_input_keeps(input, direction_of(work->name)))
        row = find_row(input, self, tally, direction_of(work->name), true);
    tally->has_left_out |= !row;
    if (!row)
        return;
    add_amount(&row->amount, work->amount);
    add_amount(&tally->total, work->amount);
    tally->summary_rows += isnan(work->start) && work->amount.count > 0;
    tally->has_bytes |= is_amount(work->amount.bytes);
}

static int compare(const void *first, const void *second) {
    const keel_tally_row *a = first, *b = second;
    if (a->amount.time != b->amount.time)
        return a->amount.time > b->amount.time ? -1 : 1;
    return a->name < b->name ? -1 : 1;
}

void keel_totals_finish(keel_report_input *input, keel_profile_totals *self) {
    for (int kind = 0; kind < KEEL_WORK_KINDS; kind++) {
        keel_tally *tally = &self->tallies[kind];
        int64_t kept = 0;
        for (int64_t i = 0; i < tally->rows.count; i++)
            if (tally->rows.items[i].kept)
                tally->rows.items[kept++] = tally->rows.items[i];
        tally->rows.count = kept;
        if (kept > 1)
            qsort(tally->rows.items, (size_t)kept, sizeof *tally->rows.items, compare);
    }
    keel_activity_finish(input->memory, &self->activity);
}

void keel_totals_free(keel_memory *memory, keel_profile_totals *self) {
    for (int kind = 0; kind < KEEL_WORK_KINDS; kind++) {
        keel_vocabulary_free(memory, &self->tallies[kind].names);
        keel_free(memory, self->tallies[kind].rows.items);
    }
    keel_activity_free(memory, &self->activity);
}

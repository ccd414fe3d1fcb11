#include "report/log/steps.h"

#include <math.h>

/* A count also goes back where a run is resumed, or one rank's line comes after another's. */
static bool starts_again(const keel_log_steps *self, keel_log_count next) {
    keel_log_count last = self->last;
    if (next.count > last.count)
        return false;
    if (next.epoch > last.epoch)
        return next.count < last.count || next.is_batch || next.count == next.total ||
               (next.has_metric && last.has_metric && next.count == self->first && next.count > 0);
    bool is_back_at_start = next.count <= self->first && next.count < last.count;
    bool was_at_end = last.total > 0 ? last.count + self->stride >= last.total
                                     : next.is_batch && last.count > self->first + self->stride;
    return is_back_at_start && next.epoch == last.epoch && (next.follows_epoch || was_at_end);
}

/* With no total, an epoch ends at its last count, or a stride later if they count from 0. */
static double steps_of_epoch(const keel_log_steps *self, keel_log_count next) {
    keel_log_count last = self->last;
    if (last.total >= last.count && last.total > 0)
        return last.total * fmax(floor(next.epoch - last.epoch), 1);
    return last.count + (next.count == 0 && next.has_metric ? fmax(self->stride, 1) : 0);
}

static double steps_before(const keel_points *starts, double epoch) {
    int64_t low = 0, high = starts->count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (starts->items[middle].x <= epoch)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? starts->items[low - 1].y : 0;
}

double keel_count_steps(keel_memory *memory, keel_log_steps *self, keel_log_count next) {
    double latest =
        self->starts.count > 0 ? self->starts.items[self->starts.count - 1].x : -INFINITY;
    bool is_known = next.epoch < latest || (next.epoch == latest && self->last.epoch != latest) ||
                    next.epoch < self->last.epoch;
    if (!self->has_count) {
        self->first = next.count;
    } else if (is_known) {
        self->earlier = steps_before(&self->starts, next.epoch);
    } else if (starts_again(self, next)) {
        self->earlier += steps_of_epoch(self, next);
        self->first = next.count;
        (void)KEEL_PUSH(memory, &self->starts, (keel_point){next.epoch, self->earlier});
    } else if (next.count > self->last.count) {
        self->stride = next.count - self->last.count;
    }
    self->has_count = true;
    self->last = next;
    return self->earlier + next.count;
}

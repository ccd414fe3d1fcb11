#include "report/profile/activity.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_INTERVALS = 1 << 18,
    MOST_DEVICES = 1024,
    BINS = 200
};

static int compare(const void *first, const void *second) {
    const keel_interval *a = first, *b = second;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

static double busy_time(const keel_interval *interval) {
    return interval->end - interval->start - interval->idle;
}

/* `later` starts no sooner. Where gaps are unknown, work is taken to have fallen into them. */
static void join(keel_activity *self, keel_interval *interval, const keel_interval *later) {
    double busy = busy_time(interval) + busy_time(later);
    self->is_estimate |= later->start < interval->end && interval->idle + later->idle > 0;
    interval->end = fmax(interval->end, later->end);
    interval->idle = fmax(0, interval->end - interval->start - busy);
}

/* Joins the intervals that touch; or with `in_pairs`, every second one to the one before it. */
static void join_neighbours(keel_activity *self, bool in_pairs) {
    keel_interval *items = self->intervals.items;
    int64_t kept = 0;
    for (int64_t i = 0; i < self->intervals.count; i++) {
        if (kept > 0 && items[kept - 1].device == items[i].device &&
            (in_pairs ? i % 2 == 1 : items[i].start <= items[kept - 1].end))
            join(self, &items[kept - 1], &items[i]);
        else
            items[kept++] = items[i];
    }
    self->intervals.count = kept;
}

static void put_in_order(keel_activity *self) {
    keel_interval *items = self->intervals.items;
    for (int64_t i = 1; i < self->intervals.count; i++) {
        if (compare(&items[i - 1], &items[i]) > 0) {
            qsort(items, (size_t)self->intervals.count, sizeof *items, compare);
            break;
        }
    }
    join_neighbours(self, false);
}

void keel_activity_add(keel_memory *memory, keel_activity *self, int64_t device, double start,
                       double end) {
    if (self->intervals.count == MOST_INTERVALS) {
        put_in_order(self);
        if (self->intervals.count > MOST_INTERVALS / 2)
            join_neighbours(self, true);
    }
    device = device >= 0 && device < MOST_DEVICES ? device : 0;
    (void)KEEL_PUSH(memory, &self->intervals, (keel_interval){device, start, end});
}

static void spread_over_bins(keel_points *bins, const keel_interval *interval, double origin,
                             double width) {
    double start = (interval->start - origin) / width, end = (interval->end - origin) / width;
    if (!(end > start))
        return;
    double percent = 100 * busy_time(interval) / (interval->end - interval->start);
    for (int bin = (int)start; bin < bins->count && bin < end; bin++)
        bins->items[bin].y += percent * (fmin(end, bin + 1) - fmax(start, bin));
}

void keel_activity_finish(keel_memory *memory, keel_activity *self) {
    put_in_order(self);
    double first = INFINITY, last = -INFINITY;
    for (int64_t i = 0; i < self->intervals.count; i++) {
        first = fmin(first, self->intervals.items[i].start);
        last = fmax(last, self->intervals.items[i].end);
    }
    double width = (last - first) / BINS;
    keel_gpu_use *gpu = NULL;
    for (int64_t i = 0; i < self->intervals.count; i++) {
        const keel_interval *interval = &self->intervals.items[i];
        if (gpu && gpu->whole.device == interval->device) {
            join(self, &gpu->whole, interval);
        } else {
            if (!KEEL_PUSH(memory, &self->gpus, (keel_gpu_use){*interval}))
                return;
            gpu = &self->gpus.items[self->gpus.count - 1];
            for (int bin = 0; bin < BINS; bin++)
                (void)KEEL_PUSH(memory, &gpu->busy, (keel_point){(bin + 0.5) * width / 1e6, 0});
        }
        spread_over_bins(&gpu->busy, interval, first, width);
    }
    keel_free(memory, self->intervals.items);
    *self = (keel_activity){.is_estimate = self->is_estimate, .gpus = self->gpus};
}

double keel_activity_idle_share(const keel_activity *self) {
    double idle = 0, span = 0;
    for (int64_t i = 0; i < self->gpus.count; i++) {
        idle += self->gpus.items[i].whole.idle;
        span += self->gpus.items[i].whole.end - self->gpus.items[i].whole.start;
    }
    return span > 0 ? idle / span : NAN;
}

void keel_activity_free(keel_memory *memory, keel_activity *self) {
    for (int64_t i = 0; i < self->gpus.count; i++)
        keel_free(memory, self->gpus.items[i].busy.items);
    keel_free(memory, self->gpus.items);
    keel_free(memory, self->intervals.items);
}

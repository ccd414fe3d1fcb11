/* The driver for sorting. Threads take whole rows; if there are too few, they sort pieces of a row,
 * which are then merged. */
#include "devices/cpu/keys.h"

enum {
    SHORT_RUN = 48, /* is sorted by insertion */
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    COST_PER_VALUE = 16
};

typedef struct item {
    uint64_t key;
    int64_t index;
} item;

typedef struct sort_job {
    const char *values;
    int64_t *indices;
    keel_dtype dtype;
    uint64_t flip; /* all ones, to sort downward */
    int64_t rows, length, kept;
    item *items; /* twice the length, for each thread or for the one row */
    int64_t row, pieces,
        merged; /* the row that is shared, its pieces, and how many are in each run by now */
} sort_job;

static void sort_by_insertion(item *items, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        item moving = items[i];
        int64_t place = i;
        for (; place > 0 && items[place - 1].key > moving.key; place--)
            items[place] = items[place - 1];
        items[place] = moving;
    }
}

/* From the least significant digit up, passing over those in which no two keys differ. */
static void sort_items(item *items, item *spare, int64_t count) {
    if (count <= SHORT_RUN) {
        sort_by_insertion(items, count);
        return;
    }
    uint64_t differing = 0;
    for (int64_t i = 1; i < count; i++)
        differing |= items[i].key ^ items[0].key;
    item *from = items, *to = spare;
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((differing >> shift) % DIGITS == 0)
            continue;
        int64_t starts[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < count; i++)
            to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        item *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, (size_t)count * sizeof *items);
}

/* Leaves the first `kept` of the range in order. Whenever some more than those have gathered they
 * are cut back, and from then on only a value that beats the last is taken. */
KEEL_FOR_KEYS void sort_range(keel_dtype dtype, const sort_job *job, int64_t row, keel_range range,
                              item *items, item *spare) {
    int64_t count = 0, capacity = 2 * job->kept + SHORT_RUN / 2;
    uint64_t bar = UINT64_MAX;
    for (int64_t i = range.begin; i < range.end; i++) {
        uint64_t key = keel_key_at(job->values, dtype, row * job->length + i) ^ job->flip;
        if (key > bar)
            continue;
        items[count++] = (item){key, i};
        if (count == capacity) {
            sort_items(items, spare, count);
            count = job->kept;
            bar = items[count - 1].key - (items[count - 1].key > 0);
        }
    }
    sort_items(items, spare, count);
}

static void write_row(const sort_job *job, int64_t row, const item *items) {
    for (int64_t i = 0; i < job->kept; i++)
        job->indices[row * job->kept + i] = items[i].index;
}

static void sort_rows(void *argument, keel_range rows, int thread) {
    const sort_job *job = argument;
    item *items = job->items + 2 * job->length * thread;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        KEEL_WITH_KEYS(job->dtype, sort_range, job, row, (keel_range){0, job->length}, items,
                       items + job->length);
        write_row(job, row, items);
    }
}

static void sort_piece(void *argument, keel_range tasks, int thread) {
    const sort_job *job = argument;
    keel_range piece = keel_share(job->length, 1, tasks.begin, job->pieces);
    KEEL_WITH_KEYS(job->dtype, sort_range, job, job->row, piece, job->items + piece.begin,
                   job->items + job->length + piece.begin);
}

static int64_t start_of(const sort_job *job, int64_t piece) {
    return piece < job->pieces ? keel_share(job->length, 1, piece, job->pieces).begin : job->length;
}

static void merge_pair(void *argument, keel_range tasks, int thread) {
    const sort_job *job = argument;
    int64_t first = 2 * job->merged * tasks.begin, begin = start_of(job, first),
            middle = start_of(job, first + job->merged),
            end = start_of(job, first + 2 * job->merged);
    const item *a = job->items + begin, *a_end = a + keel_smaller(middle - begin, job->kept);
    const item *b = job->items + middle, *b_end = b + keel_smaller(end - middle, job->kept);
    item *out = job->items + job->length + begin;
    int64_t count = keel_smaller(end - begin, job->kept);
    for (int64_t i = 0; i < count; i++) {
        bool takes_b = a == a_end || (b < b_end && b->key < a->key);
        out[i] = *(takes_b ? b : a);
        b += takes_b;
        a += !takes_b;
    }
    memcpy(job->items + begin, out, (size_t)count * sizeof *out);
}

void keel_cpu_sort(keel_cpu *cpu, const keel_launch *launch) {
    const keel_shape *shape = &launch->inputs->shape;
    sort_job job = {keel_cpu_address(launch->inputs),
                    (int64_t *)keel_cpu_address(launch->outputs),
                    launch->inputs->dtype,
                    launch->attributes.descending ? UINT64_MAX : 0,
                    .length = shape->sizes[shape->rank - 1],
                    .kept = launch->outputs->shape.sizes[shape->rank - 1]};
    job.rows = keel_shape_count(shape) / job.length;
    job.pieces = keel_cpu_threads(cpu, job.length * COST_PER_VALUE / 8, job.length);
    bool shares_rows = job.rows < job.pieces;
    keel_shares shares =
        keel_cpu_share(cpu, shares_rows ? 0 : job.rows * job.length * COST_PER_VALUE, job.rows, 1);
    job.items =
        (item *)keel_cpu_scratch(cpu, 2 * job.length * shares.threads * (int64_t)sizeof(item));
    if (job.items && !shares_rows)
        keel_pool_run(cpu->pool, shares, sort_rows, &job);
    for (; job.items && shares_rows && job.row < job.rows; job.row++) {
        keel_pool_run(cpu->pool, keel_task_each((int)job.pieces), sort_piece, &job);
        for (job.merged = 1; job.merged < job.pieces; job.merged *= 2)
            keel_pool_run(cpu->pool,
                          keel_task_each((int)keel_divide_up(job.pieces, 2 * job.merged)),
                          merge_pair, &job);
        write_row(&job, job.row, job.items);
    }
}

/* The drivers for binary search and for membership. */
#include "devices/cpu/keys.h"

enum {
    SEARCHES_AT_ONCE = 16, /* so that their cache misses overlap */
    SLOTS_PER_VALUE = 4
};

typedef struct search_job {
    const char *sorted, *values;
    int64_t *places;
    keel_dtype dtype;
    bool right;
    int64_t length, count, count_per_list;
} search_job;

KEEL_FOR_KEYS void search_some(keel_dtype dtype, const search_job *job, int64_t first,
                               int64_t count) {
    int64_t start = first / job->count_per_list * job->length, places[SEARCHES_AT_ONCE] = {0};
    uint64_t keys[SEARCHES_AT_ONCE];
    for (int64_t i = 0; i < count; i++)
        keys[i] = keel_key_at(job->values, dtype, first + i);
    for (int64_t left = job->length; left > 0; left /= 2) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t middle = keel_key_at(job->sorted, dtype, start + places[i] + left / 2);
            places[i] += (left - left / 2) &
                         -(int64_t)((middle < keys[i]) | (job->right & (middle == keys[i])));
        }
    }
    memcpy(job->places + first, places, (size_t)count * sizeof *places);
}

static void search_part(void *argument, keel_range range, int thread) {
    const search_job *job = argument;
    for (int64_t first = range.begin, count; first < range.end; first += count) {
        count = keel_smaller(keel_smaller(SEARCHES_AT_ONCE, range.end - first),
                             job->count_per_list - first % job->count_per_list);
        KEEL_WITH_KEYS(job->dtype, search_some, job, first, count);
    }
}

static int64_t last_size(const keel_view *view) {
    return view->shape.sizes[view->shape.rank - 1];
}

void keel_cpu_search(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *sorted = &launch->inputs[0], *values = &launch->inputs[1];
    search_job job = {keel_cpu_address(sorted),
                      keel_cpu_address(values),
                      (int64_t *)keel_cpu_address(launch->outputs),
                      sorted->dtype,
                      launch->attributes.right,
                      last_size(sorted),
                      keel_shape_count(&values->shape)};
    job.count_per_list = sorted->shape.rank == 1 ? job.count : last_size(values);
    keel_cpu_run(cpu, 16 * job.count, job.count, 1, search_part, &job);
}

/* A hash table of positions in a set. If the keys' range fits in it, a key's offset is its hash,
 * and a search is one load with no comparison. */
typedef struct member_job {
    const char *set, *values;
    uint8_t *results;
    keel_dtype dtype;
    int64_t size, count;  /* of the set and the values */
    int64_t rows, pieces; /* of the values, and of each row; no rows to answer for each value */
    uint32_t *slots;      /* `size` for none; one more than the hashes reach */
    uint32_t *copies;     /* pairs of a position and the earlier one that has its value */
    int64_t copy_count;
    int bits;
    bool is_dense;
    uint64_t least;
    uint8_t *marks; /* for each thread, or each piece of a row */
    int64_t mark_bytes;
} member_job;

KEEL_FOR_KEYS uint32_t *find_slot(keel_dtype dtype, bool is_dense, const member_job *job,
                                  uint64_t key) {
    uint64_t slots = (uint64_t)1 << job->bits;
    if (is_dense)
        return &job->slots[key - job->least < slots ? key - job->least : slots];
    for (uint64_t at = keel_mix_bits(key) >> (64 - job->bits);; at = (at + 1) & (slots - 1))
        if (job->slots[at] == job->size || keel_key_at(job->set, dtype, job->slots[at]) == key)
            return &job->slots[at];
}

KEEL_FOR_KEYS void fill_table(keel_dtype dtype, member_job *job) {
    uint64_t most = 0;
    job->least = UINT64_MAX;
    for (int64_t i = 0; i < job->size; i++) {
        uint64_t key = keel_key_at(job->set, dtype, i);
        job->least = key < job->least ? key : job->least;
        most = key > most ? key : most;
    }
    job->is_dense = (most - job->least) >> job->bits == 0;
    for (int64_t i = 0; i <= (int64_t)1 << job->bits; i++)
        job->slots[i] = (uint32_t)job->size;
    for (int64_t i = 0; i < job->size; i++) {
        uint64_t key = keel_key_at(job->set, dtype, i);
        if (dtype != KEEL_I64 && key == KEEL_NAN_KEY)
            continue;
        uint32_t *slot = find_slot(dtype, job->is_dense, job, key);
        if (*slot == job->size) {
            *slot = (uint32_t)i;
        } else {
            job->copies[2 * job->copy_count] = (uint32_t)i;
            job->copies[2 * job->copy_count++ + 1] = *slot;
        }
    }
}

/* A value that is not there marks the spare place after the set, which takes no branch. */
KEEL_FOR_KEYS void look_up(keel_dtype dtype, const member_job *given, keel_range range,
                           uint8_t *marks) {
    const member_job job = *given;
    if (!marks)
        for (int64_t i = range.begin; i < range.end; i++)
            job.results[i] = *find_slot(dtype, job.is_dense, &job,
                                        keel_key_at(job.values, dtype, i)) != job.size;
    else if (job.is_dense)
        for (int64_t i = range.begin; i < range.end; i++)
            marks[*find_slot(dtype, true, &job, keel_key_at(job.values, dtype, i))] = 1;
    else
        for (int64_t i = range.begin; i < range.end; i++)
            marks[*find_slot(dtype, false, &job, keel_key_at(job.values, dtype, i))] = 1;
}

static void write_marks(const member_job *job, int64_t row, uint8_t *marks) {
    for (int64_t i = 0; i < job->copy_count; i++)
        marks[job->copies[2 * i]] = marks[job->copies[2 * i + 1]];
    memcpy(job->results + row * job->size, marks, (size_t)job->size);
}

static void member_part(void *argument, keel_range tasks, int thread) {
    const member_job *job = argument;
    if (job->rows == 0) {
        KEEL_WITH_KEYS(job->dtype, look_up, job, tasks, NULL);
        return;
    }
    int64_t length = job->count / job->rows;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t row = task / job->pieces;
        uint8_t *marks = job->marks + (job->pieces > 1 ? task : thread) * job->mark_bytes;
        keel_range piece = keel_share(length, 1, task % job->pieces, job->pieces);
        memset(marks, 0, (size_t)job->size);
        KEEL_WITH_KEYS(job->dtype, look_up, job,
                       (keel_range){row * length + piece.begin, row * length + piece.end}, marks);
        if (job->pieces == 1)
            write_marks(job, row, marks);
    }
}

void keel_cpu_member(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *set = &launch->inputs[0], *values = &launch->inputs[1];
    member_job job = {keel_cpu_address(set),
                      keel_cpu_address(values),
                      (uint8_t *)keel_cpu_address(launch->outputs),
                      set->dtype,
                      keel_shape_count(&set->shape),
                      keel_shape_count(&values->shape),
                      .bits = 1};
    int64_t results = keel_shape_count(&launch->outputs->shape);
    job.rows = launch->kernel == KEEL_KERNEL_MEMBERSHIP ? results / job.size : 0;
    while ((int64_t)1 << job.bits < SLOTS_PER_VALUE * job.size)
        job.bits++;
    int64_t work = 4 * job.count + results / 16;
    job.pieces = job.rows == 1 ? keel_cpu_threads(cpu, work, job.count) : 1;
    keel_shares shares = job.rows == 0 ? keel_cpu_share(cpu, work, job.count, KEEL_CACHE_LINE)
                                       : keel_cpu_share(cpu, work, job.rows * job.pieces, 1);
    job.mark_bytes = job.rows > 0 ? keel_round_up(job.size + 1, KEEL_ALIGNMENT) : 0;
    int64_t slots = ((int64_t)1 << job.bits) + 1;
    job.marks = (uint8_t *)keel_cpu_scratch(
        cpu, shares.threads * job.mark_bytes + (slots + 2 * job.size) * (int64_t)sizeof *job.slots);
    if (!job.marks)
        return;
    job.slots = (uint32_t *)(job.marks + shares.threads * job.mark_bytes);
    job.copies = job.slots + slots;
    KEEL_WITH_KEYS(job.dtype, fill_table, &job);
    keel_pool_run(cpu->pool, shares, member_part, &job);
    for (int64_t piece = 1; piece < job.pieces; piece++)
        for (int64_t i = 0; i < job.size; i++)
            job.marks[i] |= job.marks[piece * job.mark_bytes + i];
    if (job.pieces > 1)
        write_marks(&job, 0, job.marks);
}

/* Dealing a data set's training rows into folds. A row and its duplicates are dealt as one group.
 */
#include "base/heap.h"
#include "base/integer.h"
#include "base/sorted.h"
#include "data/dataset.h"
#include "data/messages.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_FOLDS = 1000,
    FOLD_BITS = 10, /* at the low end of a key in the heap */
    MOST_RANKS = 1024,
    SAMPLED_TARGETS = 1 << 14,
    VALUES_AT_ONCE = 1 << 18,
    /* A group that fills more than one part in so many of a fold is large. */
    PARTS_OF_FOLD = 16
};

typedef struct large_group {
    int64_t size, place; /* in the order of the groups */
} large_group;

typedef struct dealing {
    keel_dataset *dataset;
    keel_memory *memory;
    int64_t rows, count;
    int64_t *folds; /* by row; until they are dealt, its stratum */
    int64_t strata;
    int64_t *sizes; /* by row: of the group that it is the first of, or 0; NULL if all are 1 */
    int64_t *order; /* the groups' first rows by stratum, and shuffled within each */
    int64_t group_count;
    int64_t loads[MOST_FOLDS]; /* the rows of the large groups */
} dealing;

/* Each row's class, or the first of its values. The caller frees them. */
static double *read_targets(const dealing *self) {
    keel_dataset *dataset = self->dataset;
    int64_t width = dataset->info.output_count;
    for (int64_t axis = 0, inputs = 1; axis < dataset->info.rank; axis++)
        width += inputs *= dataset->info.shape[axis];
    keel_loader *train = dataset->splits[KEEL_SPLIT_TRAIN];
    keel_loader *loader =
        keel_loader_in_order(train, keel_loader_rows(train), keel_divide_up(VALUES_AT_ONCE, width));
    double *targets = keel_allocate_zeroed(self->memory, (size_t)self->rows, sizeof *targets);
    keel_tensor *batch[2];
    for (int64_t first = 0; targets && keel_loader_next(loader, batch);) {
        keel_scope scope = keel_scope_begin(dataset->context);
        int64_t count = keel_size(batch[1], 0);
        keel_read(keel_select(keel_reshape(batch[1], KEEL_SHAPE(count, -1)), 1, 0), targets + first,
                  KEEL_F64, count);
        first += count;
        keel_scope_end(scope);
    }
    keel_loader_free(loader);
    return targets;
}

/* Cuts the targets at quantiles. While there are few, a stratum has about a row for each fold. A
 * value that many rows share gets a stratum of its own. */
static void rank_targets(dealing *self, const double *targets) {
    int64_t sampled = keel_smaller(self->rows, SAMPLED_TARGETS),
            ranks = keel_smaller(keel_divide_up(self->rows, self->count), MOST_RANKS), cuts = 0;
    double *sample = keel_allocate_zeroed(self->memory, (size_t)sampled, sizeof *sample);
    if (!sample)
        return;
    for (int64_t i = 0; i < sampled; i++)
        sample[i] = targets[keel_sampled_row(i, sampled, self->rows)];
    keel_sort_doubles(sample, sampled);
    for (; cuts + 1 < ranks; cuts++)
        sample[cuts] = sample[(cuts + 1) * sampled / ranks];
    for (int64_t row = 0; row < self->rows; row++) {
        int64_t rank = keel_count_below(sample, cuts, targets[row], true);
        self->folds[row] = rank - (rank > 1 && sample[rank - 2] == targets[row]);
    }
    self->strata = ranks;
    keel_free(self->memory, sample);
}

static void find_strata(dealing *self) {
    double *targets = read_targets(self);
    self->strata = self->dataset->info.class_count;
    for (int64_t row = 0; self->strata > 0 && keel_sound(self->memory) && row < self->rows; row++)
        self->folds[row] = (int64_t)targets[row];
    if (self->strata == 0 && keel_sound(self->memory))
        rank_targets(self, targets);
    keel_free(self->memory, targets);
}

static int64_t size_of(const dealing *self, int64_t row) {
    return self->sizes ? self->sizes[row] : 1;
}

/* A counting sort, in which each group changes places with a random one of its stratum. */
static void order_groups(dealing *self) {
    int64_t *starts = keel_allocate_zeroed(self->memory, (size_t)self->strata + 1, sizeof *starts),
            *filled = keel_allocate_zeroed(self->memory, (size_t)self->strata, sizeof *filled);
    self->order = keel_allocate_zeroed(self->memory, (size_t)self->rows, sizeof *self->order);
    if (starts && filled && self->order) {
        for (int64_t row = 0; row < self->rows; row++)
            starts[self->folds[row] + 1] += size_of(self, row) > 0;
        for (int64_t stratum = 0; stratum < self->strata; stratum++)
            starts[stratum + 1] += starts[stratum];
        self->group_count = starts[self->strata];
        uint64_t seed = keel_mix_bits(self->dataset->options.seed + 2);
        for (int64_t row = 0; row < self->rows; row++) {
            if (size_of(self, row) == 0)
                continue;
            int64_t *stratum = self->order + starts[self->folds[row]],
                    last = filled[self->folds[row]]++;
            uint64_t drawn = keel_mix_bits(seed + (uint64_t)row) % (uint64_t)(last + 1);
            stratum[last] = stratum[drawn];
            stratum[drawn] = row;
        }
    }
    keel_free(self->memory, starts);
    keel_free(self->memory, filled);
}

static bool is_large(const dealing *self, int64_t size) {
    return size > 1 && size * self->count * PARTS_OF_FOLD > self->rows;
}

static int largest_first(const void *first, const void *second) {
    const large_group *a = first, *b = second;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size)
                              : (a->place > b->place) - (a->place < b->place);
}

static void queue_fold(uint64_t *heap, int64_t *queued, int64_t fold, uint64_t turn) {
    heap[(*queued)++] = turn << FOLD_BITS | (uint64_t)fold;
    keel_heap_raise_last(heap, *queued);
}

static int64_t next_fold(uint64_t *heap, int64_t *queued) {
    return (int64_t)(keel_heap_take_least(heap, queued) % (1 << FOLD_BITS));
}

/* Each goes to the smallest fold, before the others, which can then even the folds out. */
static void deal_large_groups(dealing *self) {
    KEEL_ARRAY(large_group) large = {0};
    for (int64_t place = 0; self->sizes && place < self->group_count; place++)
        if (is_large(self, self->sizes[self->order[place]]))
            (void)KEEL_PUSH(self->memory, &large,
                            ((large_group){self->sizes[self->order[place]], place}));
    if (large.count > 0)
        qsort(large.items, (size_t)large.count, sizeof *large.items, largest_first);
    uint64_t heap[MOST_FOLDS] = {0};
    int64_t queued = 0;
    for (int64_t fold = 0; fold < self->count; fold++)
        queue_fold(heap, &queued, fold, 0);
    for (int64_t i = 0; i < large.count; i++) {
        int64_t fold = self->folds[self->order[large.items[i].place]] = next_fold(heap, &queued);
        self->loads[fold] += large.items[i].size;
        queue_fold(heap, &queued, fold, (uint64_t)self->loads[fold]);
    }
    keel_free(self->memory, large.items);
}

/* The share of its room that a fold has filled, so that each stratum is dealt in proportion to the
 * room. With no large groups, that is in turn. */
static uint64_t turn_of(const dealing *self, int64_t fold, int64_t given) {
    double room = (double)self->rows / (double)self->count - (double)self->loads[fold],
           filled = (double)given + 0.5;
    return (uint64_t)((filled < 4 * room ? filled / room : 4) * 0x1p50);
}

static void deal_small_groups(dealing *self) {
    uint64_t heap[MOST_FOLDS] = {0};
    int64_t given[MOST_FOLDS] = {0}, queued = 0;
    for (int64_t fold = 0; fold < self->count; fold++)
        queue_fold(heap, &queued, fold, turn_of(self, fold, 0));
    for (int64_t place = 0; place < self->group_count; place++) {
        int64_t row = self->order[place], size = size_of(self, row);
        if (is_large(self, size))
            continue;
        int64_t fold = self->folds[row] = next_fold(heap, &queued);
        given[fold] += size;
        queue_fold(heap, &queued, fold, turn_of(self, fold, given[fold]));
    }
}

static void deal(dealing *self) {
    keel_keep_duplicates(self->dataset, NULL);
    const int64_t *firsts = self->dataset->firsts;
    if (firsts)
        self->sizes = keel_allocate_zeroed(self->memory, (size_t)self->rows, sizeof *self->sizes);
    for (int64_t row = 0; self->sizes && row < self->rows; row++)
        self->sizes[firsts[row]]++;
    find_strata(self);
    if (keel_sound(self->memory))
        order_groups(self);
    if (keel_sound(self->memory)) {
        deal_large_groups(self);
        deal_small_groups(self);
        for (int64_t row = 0; firsts && row < self->rows; row++)
            self->folds[row] = self->folds[firsts[row]];
    }
    keel_free(self->memory, self->sizes);
    keel_free(self->memory, self->order);
}

keel_tensor *keel_dataset_folds(keel_dataset *dataset, int64_t count) {
    if (!dataset)
        return NULL;
    keel_context *context = dataset->context;
    if (dataset->info.kind > KEEL_DATA_IMAGES)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT, "dataset_folds: does not apply to %s",
                        dataset->reader->name);
    else if (count < 2 || count > MOST_FOLDS)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                        "dataset_folds: the count is %" PRId64 ", but must be from 2 to %d", count,
                        MOST_FOLDS);
    if (!keel_ok(context))
        return NULL;
    dealing self = {.dataset = dataset,
                    .memory = dataset->memory,
                    .rows = dataset->info.rows[KEEL_SPLIT_TRAIN],
                    .count = count};
    keel_scope scope = keel_scope_begin(context);
    const char *device = keel_set_default_device(context, "cpu");
    keel_tensor *folds = keel_zeros(context, KEEL_I64, 1, &self.rows);
    self.folds = (int64_t *)keel_data(folds);
    if (self.folds)
        deal(&self);
    keel_set_default_device(context, device);
    return keel_scope_escape(scope, keel_ok(context) ? folds : NULL);
}

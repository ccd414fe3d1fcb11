/* Cutting a recipe's data into batches to train on and to hold out. */
#include "base/tenth.h"

#include <keel/app.h>

#include <stdlib.h>

keel_tensor *keel_split_rows(const keel_training *training, int64_t count, bool held_out) {
    keel_context *context = training ? training->context : NULL;
    if (count < 2)
        keel_set_error(context, KEEL_ERROR_ARGUMENT,
                       "the data needs two rows or more, to train on some and hold some out");
    int64_t tenth = keel_tenth_of(count), wanted = held_out ? tenth : count - tenth;
    const char *device = keel_set_default_device(context, "cpu");
    keel_tensor *list = keel_zeros(context, KEEL_I64, 1, &wanted);
    keel_set_default_device(context, device);
    int64_t *rows = (int64_t *)keel_data(list);
    bool *marks = rows ? calloc((size_t)count, sizeof *marks) : NULL;
    if (!marks) {
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for the numbers of the rows");
        return NULL;
    }
    keel_mark_tenth(marks, count, (uint64_t)training->seed);
    for (int64_t row = 0, taken = 0; taken < wanted; row++) {
        rows[taken] = row;
        taken += marks[row] == held_out;
    }
    free(marks);
    return list;
}

static keel_tensor *split_loader(const keel_training *training, const keel_loader *data,
                                 bool held_out) {
    keel_tensor *places = keel_split_rows(training, keel_loader_row_count(data), held_out),
                *rows = keel_loader_rows(data);
    return rows ? keel_index_select(rows, 0, places) : places;
}

static keel_loader *in_batches(const keel_training *training, keel_loader *data, keel_tensor *rows,
                               bool shuffles) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = training->batch;
    options.seed = (uint64_t)training->seed;
    options.shuffle = shuffles;
    options.rows = rows;
    options.lengths = keel_loader_lengths(data);
    return keel_loader_over(data, &options);
}

bool keel_use_data(keel_training *training, keel_loader *data, keel_loader *held_out) {
    if (!training)
        return false;
    if (!data)
        keel_set_error(training->context, KEEL_ERROR_ARGUMENT, "use_data: the loader is NULL");
    training->train_data =
        in_batches(training, data,
                   held_out ? keel_loader_rows(data) : split_loader(training, data, false), true);
    training->valid_data =
        held_out ? in_batches(training, held_out, keel_loader_rows(held_out), false)
                 : in_batches(training, data, split_loader(training, data, true), false);
    return keel_ok(training->context);
}

int64_t keel_total_steps(const keel_training *training) {
    if (!training)
        return 0;
    int64_t total = training->steps;
    if (total == 0 && __builtin_mul_overflow(training->epochs,
                                             keel_loader_batch_count(training->train_data), &total))
        return INT64_MAX;
    return total;
}

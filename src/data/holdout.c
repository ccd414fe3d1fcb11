/* Choosing the rows of a data set that are held out from training. */
#include "base/integer.h"
#include "base/tenth.h"
#include "data/dataset.h"
#include "data/messages.h"

#include <inttypes.h>

enum {
    /* Where a test split gives the final figures, so many rows are enough to choose weights by. */
    MOST_BESIDE_TEST = 3000,
    ROWS_PER_HELD_ROW = 10
};

static void read_from_loader(const keel_row_reader *reader, const int64_t *rows, int64_t count,
                             double *values) {
    const keel_dataset *dataset = reader->user;
    keel_scope scope = keel_scope_begin(dataset->context);
    keel_loader *piece =
        keel_loader_in_order(dataset->splits[KEEL_SPLIT_TRAIN],
                             keel_from_data(dataset->context, rows, KEEL_I64, 1, &count), count);
    keel_tensor *batch[2];
    if (keel_loader_next(piece, batch)) {
        for (int i = 0; i < 2; i++)
            batch[i] = keel_cast(keel_reshape(batch[i], KEEL_SHAPE(count, -1)), KEEL_F64);
        keel_read(reader->targets > 0 ? keel_concat(2, batch, 1) : batch[0], values, KEEL_F64,
                  count * (reader->inputs + reader->targets));
    }
    keel_loader_free(piece);
    keel_scope_end(scope);
}

static keel_row_reader reader_of_loader(const keel_dataset *dataset) {
    keel_row_reader reader = {.rows = keel_loader_row_count(dataset->splits[KEEL_SPLIT_TRAIN]),
                              .inputs = 1,
                              .targets = dataset->regressed_values,
                              .read = read_from_loader,
                              .user = dataset};
    const json_t *shape = keel_described(dataset->description, "inputs", "shape");
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        reader.inputs *= json_integer_value(json_array_get(shape, axis));
    reader.class_count =
        (int64_t)json_array_size(keel_described(dataset->description, "outputs", "classes"));
    return reader;
}

/* Marks a seeded tenth of `count` places, thinned evenly to `most`. */
static void mark_tenth(const keel_dataset *dataset, int64_t count, int64_t most, bool *marks) {
    if (count < 2) {
        (void)KEEL_BAD_DATA(dataset->memory, "%s: one row is too few to train on and hold some out",
                            dataset->path);
        return;
    }
    keel_mark_tenth(marks, count, dataset->options.seed);
    int64_t drawn = keel_tenth_of(count);
    for (int64_t place = 0, seen = 0, kept = 0; most < drawn && place < count; place++) {
        marks[place] = marks[place] && seen++ == kept * drawn / most;
        kept += marks[place];
    }
}

/* Draws among the originals, and each duplicate follows its own. One with so many duplicates that
 * they would fill the tenth alone is not drawn, unless there are too few others. */
static void mark_with_duplicates(const keel_dataset *dataset, const int64_t *firsts, int64_t rows,
                                 int64_t most, bool *marks) {
    keel_memory *memory = dataset->memory;
    int64_t *sizes = keel_allocate_zeroed(memory, (size_t)rows, sizeof *sizes);
    bool *drawn = keel_allocate_zeroed(memory, (size_t)rows, sizeof *drawn);
    int64_t originals = 0, small = 0, largest = rows / ROWS_PER_HELD_ROW;
    for (int64_t row = 0; row < rows && keel_sound(memory); row++)
        sizes[firsts[row]]++;
    for (int64_t row = 0; row < rows && keel_sound(memory); row++) {
        originals += sizes[row] > 0;
        small += sizes[row] > 0 && sizes[row] <= largest;
    }
    if (small < 2) {
        small = originals;
        largest = rows;
    }
    if (keel_sound(memory))
        mark_tenth(dataset, small,
                   keel_larger((int64_t)((double)most * (double)originals / (double)rows), 1),
                   drawn);
    for (int64_t row = 0, place = 0; row < rows && keel_sound(memory); row++)
        marks[row] =
            firsts[row] < row ? marks[firsts[row]] : sizes[row] <= largest && drawn[place++];
    keel_add_note(memory, "%s: %" PRId64 " row%s an earlier one, and %s on its side of the split",
                  dataset->path, rows - originals,
                  rows - originals == 1 ? " repeats" : "s each repeat",
                  rows - originals == 1 ? "stays" : "stay");
    keel_free(memory, sizes);
    keel_free(memory, drawn);
}

static keel_tensor *list_rows(keel_context *context, const bool *marks, int64_t rows, bool marked) {
    int64_t count = 0;
    for (int64_t row = 0; row < rows; row++)
        count += marks[row] == marked;
    keel_tensor *list = keel_zeros(context, KEEL_I64, 1, &count);
    int64_t *listed = (int64_t *)keel_data(list);
    for (int64_t row = 0; listed && row < rows; row++)
        if (marks[row] == marked)
            *listed++ = row;
    return list;
}

static void cut_rows(keel_dataset *dataset, int64_t rows, int64_t most, int64_t *firsts) {
    keel_memory *memory = dataset->memory;
    keel_trim_memory(dataset->context);
    bool *marks = keel_allocate_zeroed(memory, (size_t)rows, sizeof *marks);
    if (marks && firsts)
        mark_with_duplicates(dataset, firsts, rows, most, marks);
    else if (marks)
        mark_tenth(dataset, rows, most, marks);
    keel_free(memory, firsts);
    keel_trim_memory(dataset->context);
    if (marks && keel_sound(memory)) {
        dataset->training_rows = list_rows(dataset->context, marks, rows, false);
        dataset->held_out_rows = list_rows(dataset->context, marks, rows, true);
    }
    keel_free(memory, marks);
}

void keel_hold_out_tenth(keel_dataset *dataset, int64_t rows) {
    cut_rows(dataset, rows, rows, NULL);
}

void keel_hold_out_groups(keel_dataset *dataset, int64_t rows, int64_t *firsts) {
    cut_rows(dataset, rows, rows, firsts);
}

bool keel_hold_out(keel_dataset *dataset, keel_more_function *load_more,
                   const keel_row_reader *reader) {
    const keel_dataset_options *options = &dataset->options;
    keel_loader **splits = dataset->splits;
    bool is_old = keel_is_of_format_1(dataset);
    if (load_more && !options->valid && keel_sound(dataset->memory))
        splits[KEEL_SPLIT_VALID] =
            load_more(dataset, dataset->path, is_old ? KEEL_FOR_OWN_HELD_OUT : KEEL_FOR_OWN_VALID);
    if (load_more && !options->test && !is_old && keel_sound(dataset->memory))
        splits[KEEL_SPLIT_TEST] = load_more(dataset, dataset->path, KEEL_FOR_OWN_TEST);
    if (splits[KEEL_SPLIT_VALID] || options->valid || !keel_sound(dataset->memory))
        return keel_sound(dataset->memory);
    keel_row_reader own = reader ? *reader : reader_of_loader(dataset);
    bool has_test = !reader && (splits[KEEL_SPLIT_TEST] || options->test);
    if (is_old)
        keel_hold_out_tenth(dataset, own.rows);
    else
        cut_rows(dataset, own.rows, has_test ? MOST_BESIDE_TEST : own.rows,
                 keel_find_duplicates(dataset->memory, &own));
    return keel_sound(dataset->memory);
}

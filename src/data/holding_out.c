/* Choosing the rows of labelled data that are held out from training. */
#include "base/integer.h"
#include "data/labelled.h"
#include "data/messages.h"

#include <inttypes.h>

enum {
    /* Where a test split gives the final figures, so many rows are enough to choose weights by. */
    MOST_BESIDE_TEST = 3000,
    ROWS_PER_HELD_ROW = 10
};

static void read_from_loader(const keel_row_reader *reader, const int64_t *rows, int64_t count,
                             double *values) {
    const keel_labelled *labelled = reader->user;
    keel_scope scope = keel_scope_begin(labelled->context);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = count;
    options.shuffle = false;
    options.rows = keel_from_data(labelled->context, rows, KEEL_I64, 1, &count);
    keel_loader *piece = keel_loader_over(labelled->data, &options);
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

static keel_row_reader reader_of_loader(const keel_labelled *labelled) {
    keel_row_reader reader = {keel_loader_row_count(labelled->data), 1, labelled->regressed_values,
                              .read = read_from_loader, .user = labelled};
    const json_t *shape = keel_described(labelled->description, "inputs", "shape");
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        reader.inputs *= json_integer_value(json_array_get(shape, axis));
    reader.class_count =
        (int64_t)json_array_size(keel_described(labelled->description, "outputs", "classes"));
    return reader;
}

/* Marks a seeded tenth of `count` places, thinned evenly to `most`. */
static void mark_tenth(const keel_labelled *labelled, int64_t count, int64_t most, bool *marks) {
    keel_scope scope = keel_scope_begin(labelled->context);
    keel_tensor *tenth = keel_split_rows(labelled->training, count, true);
    const int64_t *places = keel_data(tenth);
    int64_t drawn = keel_numel(tenth), kept = keel_smaller(drawn, most);
    for (int64_t i = 0; places && i < kept; i++)
        marks[places[kept < drawn ? i * drawn / kept : i]] = true;
    keel_scope_end(scope);
}

/* Draws among the originals, and each copy follows its own. One with so many copies that they would
 * fill the tenth alone is not drawn. */
static void mark_with_copies(const keel_labelled *labelled, const int64_t *firsts, int64_t rows,
                             int64_t most, bool *marks) {
    keel_memory *memory = labelled->memory;
    int64_t *sizes = keel_allocate_zeroed(memory, (size_t)rows, sizeof *sizes);
    bool *drawn = keel_allocate_zeroed(memory, (size_t)rows, sizeof *drawn);
    int64_t originals = 0, small = 0, largest = rows / ROWS_PER_HELD_ROW;
    for (int64_t row = 0; row < rows && keel_sound(memory); row++)
        sizes[firsts[row]]++;
    for (int64_t row = 0; row < rows && keel_sound(memory); row++) {
        originals += sizes[row] > 0;
        small += sizes[row] > 0 && sizes[row] <= largest;
    }
    if (keel_sound(memory))
        mark_tenth(labelled, small,
                   keel_larger((int64_t)((double)most * (double)originals / (double)rows), 1),
                   drawn);
    for (int64_t row = 0, place = 0; row < rows && keel_sound(memory); row++)
        marks[row] =
            firsts[row] < row ? marks[firsts[row]] : sizes[row] <= largest && drawn[place++];
    keel_add_note(memory, "%s: %" PRId64 " row%s an earlier one, and %s on its side of the split",
                  labelled->training->data, rows - originals,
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

static void cut_rows(keel_labelled *labelled, const keel_row_reader *reader, bool has_own_test) {
    keel_memory *memory = labelled->memory;
    int64_t rows = reader->rows, most = has_own_test ? MOST_BESIDE_TEST : rows;
    if (rows < 2) {
        (void)KEEL_BAD_DATA(memory, "%s: one row is too few to train on and hold some out",
                            labelled->training->data);
        return;
    }
    int64_t *firsts = keel_is_of_format_1(labelled) ? NULL : keel_find_copies(memory, reader);
    keel_trim_memory(labelled->context);
    bool *marks = keel_allocate_zeroed(memory, (size_t)rows, sizeof *marks);
    if (marks && firsts)
        mark_with_copies(labelled, firsts, rows, most, marks);
    else if (marks)
        mark_tenth(labelled, rows, most, marks);
    keel_free(memory, firsts);
    keel_trim_memory(labelled->context);
    if (marks && keel_sound(memory)) {
        labelled->training_rows = list_rows(labelled->context, marks, rows, false);
        labelled->held_out_rows = list_rows(labelled->context, marks, rows, true);
    }
    keel_free(memory, marks);
}

bool keel_hold_out(keel_labelled *labelled, keel_more_function load_more,
                   const keel_row_reader *reader) {
    const keel_training *training = labelled->training;
    bool is_old = keel_is_of_format_1(labelled);
    if (load_more && !training->valid && keel_sound(labelled->memory))
        labelled->held_out = load_more(labelled, training->data,
                                       is_old ? KEEL_FOR_OWN_HELD_OUT : KEEL_FOR_OWN_VALID);
    if (load_more && !training->test && !is_old && keel_sound(labelled->memory))
        labelled->test = load_more(labelled, training->data, KEEL_FOR_OWN_TEST);
    if (!labelled->held_out && !training->valid && keel_sound(labelled->memory)) {
        keel_row_reader own = reader ? *reader : reader_of_loader(labelled);
        cut_rows(labelled, &own, load_more && !is_old && (labelled->test || training->test));
    }
    return keel_sound(labelled->memory);
}

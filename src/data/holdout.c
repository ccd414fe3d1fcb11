/* Choosing the rows of a data set that are held out from training. */
#include "base/integer.h"
#include "base/tenth.h"
#include "data/dataset.h"
#include "data/messages.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Where a test split gives the final figures, so many rows are enough to choose weights by. */
    MOST_BESIDE_TEST = 3000,
    ROWS_PER_HELD_ROW = 10
};

static void read_from_loader(const keel_row_reader *reader, const int64_t *rows, int64_t count,
                             double *values) {
    const keel_dataset *dataset = reader->user;
    keel_scope scope = keel_scope_begin(dataset->context);
    keel_loader *train = dataset->splits[KEEL_SPLIT_TRAIN];
    keel_tensor *chosen = keel_from_data(dataset->context, rows, KEEL_I64, 1, &count);
    if (keel_loader_rows(train))
        chosen = keel_index_select(keel_loader_rows(train), 0, chosen);
    keel_loader *piece = keel_loader_in_order(train, chosen, count);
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

static void note_on_duplicates(const keel_dataset *dataset, int64_t count) {
    keel_add_note(dataset->memory,
                  "%s: %" PRId64 " row%s an earlier one, and %s on its side of the split",
                  dataset->path, count, count == 1 ? " repeats" : "s each repeat",
                  count == 1 ? "stays" : "stay");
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
    note_on_duplicates(dataset, rows - originals);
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

bool keel_keep_duplicates(keel_dataset *dataset, const keel_row_reader *reader) {
    if (dataset->knows_duplicates || !keel_sound(dataset->memory))
        return keel_sound(dataset->memory);
    keel_row_reader own = reader ? *reader : reader_of_loader(dataset);
    if (!reader && dataset->info.kind == KEEL_DATA_TABLE) {
        own.inputs = dataset->info.shape[0];
        own.targets = dataset->deviations.count;
    }
    dataset->firsts = keel_find_duplicates(dataset->memory, &own);
    return dataset->knows_duplicates = keel_sound(dataset->memory);
}

/* A row and its duplicates. */
typedef struct group {
    int64_t class, row, size;
    uint64_t lot;
} group;

typedef struct strata {
    const int64_t *classes;
    group *groups;
    int64_t group_count;
    int64_t *next;     /* by row: another of its group, or 0 */
    int64_t *training; /* by class: its rows that are not held out */
    bool *marks;
} strata;

static int by_class_and_lot(const void *first, const void *second) {
    const group *a = first, *b = second;
    return a->class != b->class ? (a->class > b->class) - (a->class < b->class)
                                : (a->lot > b->lot) - (a->lot < b->lot);
}

static int64_t class_of(const strata *self, int64_t row) {
    return self->classes ? self->classes[row] : 0;
}

/* Holds the group out, or takes it back. False if that leaves a class with no row to train on. */
static bool move_group(strata *self, const group *moved, bool holds) {
    bool all_train = true;
    for (int64_t i = 0, row = moved->row; i < moved->size; i++, row = self->next[row]) {
        self->marks[row] = holds;
        all_train &= (self->training[class_of(self, row)] += holds ? -1 : 1) > 0;
    }
    return all_train;
}

/* The groups stand by class, so each tenth of those that can be spared gives each class its share.
 * Returns how many it took. */
static int64_t take_tenths(strata *self, int64_t first, int64_t largest) {
    int64_t spare = 0, taken = 0;
    for (const group *each = self->groups; each < self->groups + self->group_count; each++) {
        if (move_group(self, each, true) && each->size <= largest &&
            spare++ % ROWS_PER_HELD_ROW == first)
            taken++;
        else
            move_group(self, each, false);
    }
    return taken;
}

static void gather_groups(const keel_dataset *dataset, int64_t rows, const int64_t *firsts,
                          strata *self) {
    for (int64_t row = 0; row < rows; row++) {
        self->training[class_of(self, row)]++;
        if (firsts && firsts[row] < row) {
            self->next[row] = self->next[firsts[row]];
            self->next[firsts[row]] = row;
        }
    }
    uint64_t seed = keel_mix_bits(dataset->options.seed + 1);
    for (int64_t row = 0; row < rows; row++) {
        if (firsts && firsts[row] < row)
            continue;
        group own = {.class = class_of(self, row),
                     .row = row,
                     .size = 1,
                     .lot = keel_mix_bits(seed + (uint64_t)row)};
        for (int64_t other = self->next[row]; other > 0; other = self->next[other])
            own.size++;
        self->groups[self->group_count++] = own;
    }
    qsort(self->groups, (size_t)self->group_count, sizeof(group), by_class_and_lot);
}

void keel_note_on_lone_classes(const keel_dataset *dataset, int64_t rows, const int64_t *classes) {
    const json_t *names = keel_described(dataset->description, "outputs", "classes");
    int64_t *counts = keel_allocate_zeroed(dataset->memory, json_array_size(names), sizeof *counts),
            lone = 0;
    const char *name = NULL;
    for (int64_t row = 0; counts && row < rows; row++)
        counts[classes[row]]++;
    for (size_t i = 0; counts && i < json_array_size(names); i++)
        if (counts[i] == 1 && lone++ == 0)
            name = json_string_value(json_array_get(names, i));
    if (lone == 1)
        keel_add_note(dataset->memory,
                      "%s: the class \"%.100s\" has one example, which is kept for training",
                      dataset->path, name);
    else if (lone > 1)
        keel_add_note(dataset->memory,
                      "%s: %" PRId64 " classes, such as \"%.100s\", have one example each, which "
                      "is kept for training",
                      dataset->path, lone, name);
    keel_free(dataset->memory, counts);
}

bool keel_hold_out_by_class(keel_dataset *dataset, int64_t rows, const int64_t *classes,
                            const int64_t *firsts) {
    keel_memory *memory = dataset->memory;
    size_t class_count =
        json_array_size(keel_described(dataset->description, "outputs", "classes"));
    strata self = {.classes = classes,
                   .groups = keel_allocate_zeroed(memory, (size_t)rows, sizeof *self.groups),
                   .next = keel_allocate_zeroed(memory, (size_t)rows, sizeof *self.next),
                   .training = keel_allocate_zeroed(memory, class_count + 1, sizeof *self.training),
                   .marks = keel_allocate_zeroed(memory, (size_t)rows, sizeof *self.marks)};
    if (self.next && self.training && self.marks && self.groups) {
        gather_groups(dataset, rows, firsts, &self);
        if (take_tenths(&self, ROWS_PER_HELD_ROW / 2 - 1, rows / ROWS_PER_HELD_ROW) == 0 &&
            take_tenths(&self, 0, rows) == 0)
            (void)KEEL_BAD_DATA(
                memory, "%s: %s, so none can be held out; add rows, or give --valid", dataset->path,
                classes ? "no class has two different examples" : "has no two different rows");
        if (self.group_count < rows)
            note_on_duplicates(dataset, rows - self.group_count);
        if (classes)
            keel_note_on_lone_classes(dataset, rows, classes);
        dataset->training_rows = list_rows(dataset->context, self.marks, rows, false);
        dataset->held_out_rows = list_rows(dataset->context, self.marks, rows, true);
    }
    keel_free(memory, self.groups);
    keel_free(memory, self.next);
    keel_free(memory, self.training);
    keel_free(memory, self.marks);
    return keel_sound(memory);
}

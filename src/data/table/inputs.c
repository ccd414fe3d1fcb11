/* A table as new rows for a predictor. */
#include "data/table/batches.h"

typedef struct table_inputs {
    const keel_inputs *inputs;
    keel_table_batches batches;
    int64_t rows;
} table_inputs;

static keel_tensor *next(void *state) {
    table_inputs *self = state;
    keel_table_batches *batches = &self->batches;
    if (!keel_next_table_batch(batches)) {
        keel_note_on_layout(&batches->records, self->rows);
        keel_note_on_unseen(batches);
        return NULL;
    }
    self->rows += batches->rows;
    keel_tensor *rows = keel_encode_rows(self->inputs->predictor, batches->width, batches->names,
                                         batches->rows, batches->cells.items, &batches->options);
    keel_place_error(&batches->records);
    return rows;
}

static void release(void *state) {
    table_inputs *self = state;
    keel_table_batches_close(&self->batches);
    keel_free(self->inputs->memory, self);
}

void keel_open_table_inputs(keel_inputs *inputs, const keel_dataset_options *options) {
    table_inputs *self = keel_allocate_zeroed(inputs->memory, 1, sizeof *self);
    if (!self)
        return;
    self->inputs = inputs;
    inputs->state = self;
    inputs->next = next;
    inputs->release = release;
    keel_layout_hints hints = {.header = options->header,
                               .decimal = options->decimal,
                               .decoding = &inputs->decoding,
                               .keeper = &inputs->keeper,
                               .owes_rows = inputs->model->format_version > 1};
    keel_table_batches_open(inputs->memory, inputs->path.text, inputs->model, inputs->description,
                            hints, &self->batches);
}

#include "data/images/picture_inputs.h"

#include "base/integer.h"
#include "data/images/path_table.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "features/cell.h"

enum {
    ROWS_AT_ONCE = 64
};

typedef struct unlabelled {
    keel_picture_stream *stream;
    int64_t next_row;
} unlabelled;

/* The column that training read, if this table has it too. */
static const char *column_of_run(const json_t *description, const keel_layout *layout) {
    const json_t *columns = keel_described(description, "inputs", "columns");
    for (size_t i = 0; i < json_array_size(columns) && layout->header_row >= 0; i++) {
        const char *name = keel_json_text(json_array_get(columns, i), "name");
        if (keel_json_text_is(json_array_get(columns, i), "kind", "input") &&
            keel_find_column(layout, name) >= 0)
            return name;
    }
    return NULL;
}

static void read_table(keel_inputs *inputs, const keel_dataset_options *options,
                       keel_picture_stream *stream) {
    const char *path = inputs->path.text;
    keel_memory *memory = inputs->memory;
    keel_string_table table = {0};
    keel_records *records = &table.batches.records;
    keel_labelled_rows rows = {.memory = memory, .input_count = 1};
    keel_layout_hints hints = {
        .header = options->header, .decoding = &inputs->decoding, .keeper = &inputs->keeper};
    if (keel_sound(memory) && keel_string_table_open(memory, path, NULL, hints, &table) &&
        keel_survey_columns(&table.survey))
        keel_choose_paths(&table.survey,
                          options->paths ? options->paths
                                         : column_of_run(inputs->description, &records->layout));
    while (keel_sound(memory) && keel_next_record(records)) {
        keel_span cell = keel_trim(records->scanner.cells.items[table.survey.inputs[0]]);
        keel_add_labelled_row(&rows, &cell, path, records->scanner.line, 0);
    }
    if (keel_sound(memory) && rows.rows.count == 0)
        (void)KEEL_BAD_DATA(memory, "%s: has a header, but no rows", path);
    if (keel_sound(memory))
        keel_add_named_pictures(stream, path, &rows, 0);
    keel_labelled_rows_clear(&rows);
    keel_string_table_close(&table);
}

static void read_folder(const char *path, keel_picture_stream *stream) {
    if (keel_list_images(&stream->list, path) && keel_check_image_list(&stream->list, path))
        for (int64_t i = 0; i < keel_vocabulary_count(&stream->list.paths); i++)
            (void)KEEL_PUSH(stream->memory, &stream->files, i);
}

static keel_tensor *next(void *state) {
    unlabelled *self = state;
    int64_t rows[ROWS_AT_ONCE],
        count = keel_smaller(ROWS_AT_ONCE, self->stream->files.count - self->next_row);
    for (int64_t i = 0; i < count; i++)
        rows[i] = self->next_row++;
    return count > 0 ? keel_fetch_pictures(self->stream, count, rows, 0, 0) : NULL;
}

static const char *name(const void *state, int64_t row) {
    const keel_picture_stream *stream = ((const unlabelled *)state)->stream;
    return row < stream->files.count ? keel_image_path(&stream->list, stream->files.items[row])
                                     : NULL;
}

static void release(void *state) {
    unlabelled *self = state;
    keel_memory *memory = self->stream->memory;
    keel_picture_stream_release(self->stream);
    keel_free(memory, self);
}

void keel_open_picture_inputs(keel_inputs *inputs, const keel_picture_rules *rules,
                              const keel_dataset_options *options) {
    keel_picture_stream *stream = keel_picture_stream_new(inputs->context);
    unlabelled *self = stream ? keel_allocate(inputs->memory, sizeof *self) : NULL;
    if (!self) {
        keel_picture_stream_release(stream);
        return;
    }
    *self = (unlabelled){.stream = stream};
    stream->rules = *rules;
    inputs->state = self;
    inputs->release = release;
    inputs->next = next;
    inputs->name = name;
    if (keel_names_pictures(inputs->context, inputs->path.text))
        read_folder(inputs->path.text, stream);
    else
        read_table(inputs, options, stream);
    if (keel_sound(inputs->memory))
        keel_check_stream(stream);
}

/* Loading a table to train on. */
#include "data/messages.h"
#include "data/table/batches.h"
#include "data/table/features.h"

/* A category is its text's number, since it has no codes before the rows are split. */
static void read_rows(const keel_row_reader *reader, const int64_t *rows, int64_t count,
                      double *values) {
    const keel_table *table = reader->user;
    for (int64_t i = 0; i < count; i++) {
        const keel_cell *cells = keel_cell_at(table, &(keel_column){.slot = 0}, rows[i]);
        for (const keel_column *column = table->columns; column < table->columns + table->width;
             column++) {
            if (!keel_is_used(column))
                continue;
            keel_cell cell = cells[column->slot * table->chunk_rows];
            *values++ = column->kind == KEEL_COLUMN_NUMBER ? keel_number_of(column, cell)
                        : keel_is_boxed(cell)              ? (double)keel_unbox(cell)
                                                           : (double)cell.bits;
        }
        if (reader->targets > 0)
            *values++ =
                keel_number_of(table->target, cells[table->target->slot * table->chunk_rows]);
    }
}

static void hash_rows(const keel_row_reader *reader, int64_t compared, uint64_t *hashes) {
    const keel_table *table = reader->user;
    for (int64_t first = 0; first < table->rows; first += keel_stretch(table, first)) {
        for (int64_t index = 0; index < table->width; index++) {
            const keel_column *column = &table->columns[index];
            if (!keel_is_used(column) && (column != table->target || compared == reader->inputs))
                continue;
            const keel_cell *cells = keel_cell_at(table, column, first);
            for (int64_t i = 0, end = keel_stretch(table, first); i < end; i++) {
                /* Once a list is full, a number that it has is kept as an offset too. */
                keel_cell cell = cells[i];
                if (column->texts.overflowed && !isnan(keel_number_of(column, cell)) &&
                    keel_is_boxed(cell))
                    cell.offset = (float)(keel_number_of(column, cell) - column->origin);
                hashes[first + i] += keel_hash_value(cell.bits, index);
            }
        }
    }
}

static bool hold_out(keel_table *table, keel_dataset *dataset) {
    if (table->makes_features)
        keel_tell_unlisted_apart(table);
    int64_t class_count =
        (int64_t)json_array_size(keel_described(dataset->description, "outputs", "classes"));
    bool *is_category =
        keel_allocate_zeroed(table->memory, (size_t)table->width, sizeof *is_category);
    keel_row_reader reader = {.rows = table->rows,
                              .targets = class_count == 0,
                              .is_category = is_category,
                              .read = read_rows,
                              .user = table,
                              .class_count = class_count,
                              .hash = hash_rows};
    for (int64_t i = 0; is_category && i < table->width; i++)
        if (keel_is_used(&table->columns[i]))
            is_category[reader.inputs++] = table->columns[i].kind != KEEL_COLUMN_NUMBER;
    if (table->makes_features)
        keel_keep_duplicates(dataset, &reader);
    else
        keel_hold_out(dataset, NULL, &reader);
    keel_free(table->memory, is_category);
    return keel_sound(table->memory);
}

static bool *mark_training_rows(const keel_dataset *dataset, int64_t count) {
    const int64_t *rows = dataset->training_rows ? keel_data(dataset->training_rows) : NULL;
    bool *trains = keel_allocate(dataset->memory, (size_t)count);
    if (trains)
        memset(trains, !rows, (size_t)count);
    for (int64_t i = 0, listed = keel_numel(dataset->training_rows); trains && rows && i < listed;
         i++)
        trains[rows[i]] = true;
    return trains;
}

static void fit(keel_table *table, keel_dataset *dataset, bool has_header) {
    keel_error *error = table->memory->error;
    json_t *inputs = json_object(), *outputs = json_object();
    keel_json_set(error, dataset->description, "inputs", inputs);
    bool classifies =
        keel_json_set(error, dataset->description, "outputs", outputs) && keel_decide_task(table);
    if (!keel_decide_kinds(table) || (classifies && !keel_list_table_classes(table, outputs)) ||
        !hold_out(table, dataset))
        return;
    bool *trains = mark_training_rows(dataset, table->rows);
    json_t *columns = json_array();
    for (int64_t i = 0; trains && i < table->width; i++)
        keel_json_push(error, columns, keel_fit_column(table, dataset, &table->columns[i], trains));
    keel_json_set(error, inputs, "columns", columns);
    keel_json_set(error, inputs, "header", json_boolean(has_header));
    if (table->makes_features)
        keel_fit_features(table, inputs);
    keel_tensor *targets =
        keel_sound(table->memory) ? keel_fit_target(table, dataset, trains) : NULL;
    keel_free(table->memory, trains);
    if (!targets)
        return;
    keel_note_on_columns(table, dataset->description);
    if (table->makes_features)
        keel_warn_of_giveaways(table, dataset);
    keel_trim_memory(dataset->context);
    keel_tensor *rows = table->makes_features ? keel_make_features(table, dataset)
                                              : keel_encode_table(table, dataset);
    dataset->splits[KEEL_SPLIT_TRAIN] = keel_loader_new(2, (keel_tensor *[]){rows, targets}, NULL);
    dataset->info.rank = 1;
    dataset->info.shape[0] = keel_size(rows, 1);
}

static bool read_again(keel_table *table, const keel_layout_hints *hints) {
    keel_records records;
    if (keel_records_open(table->memory, table->path, hints, &records) &&
        (records.layout.width == table->width ||
         KEEL_BAD_DATA(table->memory, "%s: changed while it was read", table->path)))
        keel_read_rows(table, &records);
    keel_records_close(&records);
    return keel_sound(table->memory);
}

static void load(keel_dataset *dataset) {
    const keel_dataset_options *options = &dataset->options;
    keel_layout_hints hints = {.header = options->header,
                               .decimal = options->decimal,
                               .names = &options->target,
                               .name_count = options->target != NULL,
                               .decoding = &dataset->decoding};
    keel_table table = {.memory = dataset->memory,
                        .path = dataset->path,
                        .options = options,
                        .is_of_format_1 = keel_is_of_format_1(dataset),
                        .makes_features = options->features != 0};
    keel_records records;
    if (keel_records_open(table.memory, table.path, &hints, &records) &&
        keel_set_up_columns(&table, &records.layout, -1) && keel_read_rows(&table, &records) &&
        (!keel_needs_second_reading(&table) || read_again(&table, &hints)) &&
        (table.rows > 0 ||
         KEEL_BAD_DATA(table.memory, "%s: has a header, but no rows", table.path))) {
        keel_note_on_layout(&records, table.rows);
        table.rows_read = table.rows;
        fit(&table, dataset, records.layout.header_row >= 0);
    }
    keel_table_clear(&table);
    keel_records_close(&records);
}

static bool recognises(const keel_data_probe *probe) {
    return true;
}

const keel_data_reader keel_table_reader = {
    .kind = KEEL_DATA_TABLE,
    .name = "a table",
    .options = KEEL_OPTION_ENCODING | KEEL_OPTION_TARGET | KEEL_OPTION_COLUMNS | KEEL_OPTION_LABELS,
    .recognises = recognises,
    .load = load,
    .load_more = keel_load_more_table,
    .open_inputs = keel_open_table_inputs,
};

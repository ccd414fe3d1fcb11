/* Reading a table to score a model on, through the transforms that predicting uses. */
#include "data/classes.h"
#include "data/dataset.h"
#include "data/messages.h"
#include "data/scaling.h"
#include "data/table/batches.h"
#include "features/cell.h"
#include "features/spelling.h"

#include <inttypes.h>
#include <math.h>

typedef struct gathering {
    const keel_dataset *dataset;
    keel_predictor *encoder;
    keel_table_batches batches;
    keel_class_finder finder; /* with no classes for regression */
    keel_dtype dtype;         /* that keel_encode_rows gives */
    KEEL_ARRAY(char) inputs;
    KEEL_ARRAY(double) values;
    KEEL_ARRAY(int64_t) classes;
    int64_t rows, dropped;
} gathering;

bool keel_read_target(keel_class_finder *finder, const keel_records *records, int64_t column,
                      const char *name, const char *text, int64_t line, double *target) {
    keel_memory *memory = finder->memory;
    bool is_old = finder->is_of_format_1;
    keel_span cell = is_old ? keel_trim(keel_span_of(text))
                            : keel_tidy(memory, keel_span_of(text), &finder->label);
    keel_absence absence = keel_cell_absence(cell);
    if (finder->classes) {
        int64_t number = (is_old ? absence == KEEL_MISSING : cell.length == 0)
                             ? KEEL_UNKNOWN_CLASS
                             : keel_find_class(finder, cell);
        *target = (double)number;
        return number >= 0 || absence == KEEL_PRESENT;
    }
    char mark = records->layout.columns[column].mark;
    bool is_number = keel_read_number(cell, mark == ',' ? ',' : '.', target) ||
                     (mark == '?' && keel_read_number(cell, ',', target));
    if (is_number && isfinite((float)*target))
        return true;
    return absence == KEEL_PRESENT &&
           KEEL_BAD_DATA(memory, "%s:%" PRId64 ": column \"%s\": \"%.200s\" is %s", records->path,
                         line, name, text, is_number ? KEEL_TOO_LARGE : "not a number");
}

/* False for a row that has none. */
static bool take_target(gathering *self, int64_t row) {
    const keel_table_batches *batches = &self->batches;
    keel_memory *memory = self->dataset->memory;
    int64_t column = batches->target;
    double target;
    return keel_read_target(&self->finder, &batches->records, column, batches->names[column],
                            batches->cells.items[row * batches->width + column],
                            batches->lines.items[row], &target) &&
           (self->finder.classes ? KEEL_PUSH(memory, &self->classes, (int64_t)target)
                                 : KEEL_PUSH(memory, &self->values, target));
}

static void take_batch(gathering *self, int64_t used) {
    const keel_table_batches *batches = &self->batches;
    keel_scope scope = keel_scope_begin(self->dataset->context);
    keel_tensor *rows = keel_encode_rows(self->encoder, batches->width, batches->names,
                                         batches->rows, batches->cells.items, &batches->options);
    const char *encoded = keel_data(rows);
    self->dtype = keel_tensor_dtype(rows);
    int64_t size = used * (int64_t)keel_dtype_size(self->dtype);
    for (int64_t row = 0; encoded && row < batches->rows; row++) {
        if (take_target(self, row) &&
            KEEL_RESERVE(self->dataset->memory, &self->inputs, (self->rows + 1) * size))
            memcpy(self->inputs.items + self->rows++ * size, encoded + row * size, (size_t)size);
        else
            self->dropped++;
    }
    keel_scope_end(scope);
}

static keel_loader *gather(gathering *self, const char *path, int64_t used) {
    keel_memory *memory = self->dataset->memory;
    keel_context *context = self->dataset->context;
    while (self->batches.target >= 0 && keel_next_table_batch(&self->batches))
        take_batch(self, used);
    if (self->rows == 0)
        (void)KEEL_BAD_DATA(memory, "%s: has no %s, so it cannot be scored", path,
                            self->batches.target < 0 ? "target column" : "row with a target");
    if (self->dropped > 0)
        keel_add_note(memory, "%s: left out %" PRId64 " row%s with no target", path, self->dropped,
                      keel_plural(self->dropped));
    if (!keel_sound(memory) ||
        (self->finder.classes &&
         !keel_check_unknown_classes(memory, path, self->classes.items, self->rows)))
        return NULL;
    keel_tensor *inputs =
        keel_from_data(context, self->inputs.items, self->dtype, KEEL_SHAPE(self->rows, used));
    keel_tensor *targets =
        self->finder.classes
            ? keel_from_data(context, self->classes.items, KEEL_I64, 1, &self->rows)
            : keel_cast(
                  keel_from_data(context, self->values.items, KEEL_F64, KEEL_SHAPE(self->rows, 1)),
                  keel_dtype_of_targets(self->dataset));
    return keel_loader_new(2, (keel_tensor *[]){inputs, targets}, NULL);
}

static keel_module *no_model(keel_context *context, const keel_predictor_info *info, void *user) {
    return keel_module_new(context, NULL, 0);
}

keel_predictor *keel_new_row_encoder(const keel_dataset *dataset) {
    keel_text text = {0};
    json_t *description =
        json_pack("{sO sO}", "inputs", json_object_get(dataset->description, "inputs"), "outputs",
                  json_object_get(dataset->description, "outputs"));
    if (keel_json_set(dataset->memory->error, description, "format_version",
                      json_integer(dataset->options.run_format)))
        keel_json_append_exactly(dataset->memory, &text, description, false);
    json_decref(description);
    keel_predictor *encoder = keel_predictor_new_with(dataset->context, text.items, no_model, NULL);
    keel_free(dataset->memory, text.items);
    return encoder;
}

keel_loader *keel_load_more_table(const keel_dataset *dataset, const char *path,
                                  keel_purpose purpose) {
    gathering self = {
        .dataset = dataset,
        .encoder = keel_new_row_encoder(dataset),
        .finder = {.memory = dataset->memory,
                   .classes = keel_described(dataset->description, "outputs", "classes"),
                   .is_of_format_1 = keel_is_of_format_1(dataset)}};
    const keel_predictor_info *model = keel_predictor_describe(self.encoder);
    if (!model)
        return NULL;
    keel_decoding decoding = dataset->decoding;
    keel_layout_hints hints = {.header = dataset->options.header,
                               .decimal = dataset->options.decimal,
                               .decoding = &decoding};
    keel_loader *loader = keel_table_batches_open(dataset->memory, path, model,
                                                  dataset->description, hints, &self.batches)
                              ? gather(&self, path, model->shape[0])
                              : NULL;
    keel_note_on_unseen(&self.batches);
    keel_table_batches_close(&self.batches);
    keel_predictor_free(self.encoder);
    keel_class_finder_clear(&self.finder);
    keel_free(dataset->memory, self.inputs.items);
    keel_free(dataset->memory, self.values.items);
    keel_free(dataset->memory, self.classes.items);
    return loader;
}

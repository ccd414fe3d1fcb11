/* From a table's cells to the values that its transform takes. */
#include "features/cell.h"
#include "features/ngrams.h"
#include "features/spelling.h"
#include "features/transform.h"

#include <keel/context.h>

#include <math.h>

typedef struct encoder {
    keel_context *context;
    const keel_transform *transform;
    const keel_rows *rows;
    keel_cell_scratch scratch;
} encoder;

static double encode_category(encoder *self, const keel_used_column *column, keel_span cell,
                              char mark, int64_t position) {
    int64_t code = (self->transform->format_version == 1 ? keel_find_category_of_format_1
                                                         : keel_find_category)(
        &self->context->memory, &column->categories, cell, mark, &self->scratch);
    if (code == KEEL_UNSEEN_CATEGORY && self->rows->settings.unseen)
        self->rows->settings.unseen[position]++;
    return code == KEEL_NO_CATEGORY ? column->gap : (double)code;
}

static keel_span cell_at(const keel_rows *rows, int64_t row, int64_t position) {
    const char *text = rows->cells[row * rows->column_count + position];
    return keel_span_of(text ? text : "");
}

static void refuse(const encoder *self, int64_t row, int64_t position, const char *cause) {
    const keel_rows_options *settings = &self->rows->settings;
    keel_raise(self->context, KEEL_ERROR_FORMAT, "%s%s%" PRId64 ": column \"%s\": \"%.200s\" is %s",
               settings->source ? settings->source : "row ", settings->source ? ":" : "",
               settings->lines ? settings->lines[row] : row + 1, self->rows->names[position],
               cell_at(self->rows, row, position).text, cause);
}

static double encode(encoder *self, const keel_used_column *column, int64_t row, int64_t position) {
    const keel_rows_options *settings = &self->rows->settings;
    const char *mark = settings->decimal_marks ? &settings->decimal_marks[position] : "";
    keel_span cell = cell_at(self->rows, row, position);
    if (!column->is_number)
        return encode_category(self, column, cell, *mark, position);
    double value = keel_number_under(cell, *mark, column->categories.mark);
    if (isnan(value)) {
        cell = keel_tidy(&self->context->memory, cell, &self->scratch.tidy);
        value = keel_number_under(cell, *mark, column->categories.mark);
    }
    if (isfinite((float)value))
        return value;
    if (keel_cell_absence(cell) == KEEL_PRESENT &&
        !(column->features.counts.numbers > 0 && keel_is_awaited(cell)))
        refuse(self, row, position, isnan(value) ? "not a number" : KEEL_TOO_LARGE);
    return NAN;
}

static void finish(encoder *self, const keel_used_column *column, int64_t row, int64_t position,
                   float *values) {
    const keel_column_features *features = &column->features;
    if (features->type == KEEL_CELLS_OF_NUMBERS) {
        keel_finish_number(features, encode(self, column, row, position), values);
    } else if (features->type == KEEL_CELLS_OF_CATEGORY) {
        keel_finish_category(features, encode(self, column, row, position), values);
    } else if (features->type == KEEL_CELLS_OF_DATES) {
        double seconds;
        const char *cause =
            keel_read_date(cell_at(self->rows, row, position), features->date.format, &seconds);
        if (cause)
            refuse(self, row, position, cause);
        else
            keel_finish_date(features, seconds, values);
    }
    if (features->counts.slots > 0)
        keel_hash_ngrams(&self->context->memory, cell_at(self->rows, row, position),
                         features->counts.slots, features->buckets, &self->scratch,
                         values + features->places.slots);
}

static bool names_column(const keel_transform *transform, const char *name) {
    for (int64_t i = 0; i < transform->names.count; i++)
        if (strcmp(transform->names.items[i], name) == 0)
            return true;
    return false;
}

/* Tables mostly come with the columns in one order, so the search starts after the last match. A
 * column MW does not stand in for mW if the model knows both. */
static int64_t find_column(const encoder *self, const char *name, int64_t previous) {
    const keel_rows *rows = self->rows;
    for (int64_t i = previous + 1; i < rows->column_count; i++)
        if (strcmp(rows->names[i], name) == 0)
            return i;
    int64_t position = keel_find_name(rows->names, rows->column_count, name);
    if (position < 0 ||
        (self->transform->format_version > 1 && strcmp(rows->names[position], name) != 0 &&
         names_column(self->transform, rows->names[position])))
        keel_raise(self->context, KEEL_ERROR_FORMAT,
                   "%s: there is no column \"%s\", which the model needs",
                   rows->settings.source ? rows->settings.source : "predict_rows", name);
    return position;
}

keel_tensor *keel_encode_cells(keel_context *context, const keel_transform *transform,
                               const keel_rows *rows) {
    int64_t width = transform->used.count, length = transform->shape.sizes[0], position = -1;
    keel_dtype dtype =
        transform->is_finished ? KEEL_F32 : keel_tensor_dtype(transform->scaling.mean);
    keel_tensor *encoded =
        keel_tensor_new(context, context->cpu, dtype, &(keel_shape){2, {rows->row_count, length}});
    void *values = (void *)keel_data(encoded);
    int64_t *positions =
        values ? keel_allocate_zeroed(&context->memory, (size_t)width, sizeof *positions) : NULL;
    if (!positions)
        return NULL;
    encoder self = {.context = context, .transform = transform, .rows = rows};
    for (int64_t i = 0; i < width && keel_usable(context); i++)
        positions[i] = position = find_column(&self, transform->used.items[i].name, position);
    for (int64_t row = 0; row < rows->row_count && keel_usable(context); row++) {
        for (int64_t i = 0; transform->is_finished && i < width; i++)
            finish(&self, &transform->used.items[i], row, positions[i],
                   (float *)values + row * length);
        for (int64_t i = 0; !transform->is_finished && i < width; i++) {
            double value = encode(&self, &transform->used.items[i], row, positions[i]);
            if (dtype == KEEL_F64)
                ((double *)values)[row * width + i] = value;
            else
                ((float *)values)[row * width + i] = (float)value;
        }
    }
    keel_cell_scratch_clear(&context->memory, &self.scratch);
    keel_free(&context->memory, positions);
    return keel_usable(context) ? encoded : NULL;
}

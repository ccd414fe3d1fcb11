#include "predictions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const keel_predictor_info *model_of(const keel_predictions *self) {
    return keel_predictor_describe(self->answers->predictor);
}

/* A classifier's numbers are its class and that one's probability, and for JSON then all of them as
 * floats. Any other model's are its outputs. */
static void add_numbers(keel_predictions *self, const double *outputs) {
    const keel_predictor_info *model = model_of(self);
    int64_t best = 0;
    for (int64_t i = 1; i < model->class_count; i++)
        best = outputs[i] > outputs[best] ? i : best;
    if (model->class_count > 0)
        fwrite((double[]){(double)best, outputs[best]}, sizeof(double), 2, self->stream);
    else
        fwrite(outputs, sizeof *outputs, (size_t)model->output_count, self->stream);
    for (int64_t i = 0; self->json && i < model->class_count; i++)
        fwrite(&(float){(float)outputs[i]}, sizeof(float), 1, self->stream);
}

bool keel_add_predictions(keel_predictions *self, keel_tensor *results) {
    const double *outputs = keel_data(keel_cast(keel_to_device(results, "cpu"), KEEL_F64));
    if (!outputs)
        return false;
    if (!self->stream)
        self->stream = open_memstream(&self->records, &self->size);
    self->are_f64 = keel_tensor_dtype(results) == KEEL_F64;
    self->has_files = keel_file_of_answer(self->answers, 0) != NULL;
    for (int64_t row = 0; self->stream && row < keel_size(results, 0); row++, self->rows++) {
        add_numbers(self, outputs + row * model_of(self)->output_count);
        const char *file = keel_file_of_answer(self->answers, row);
        if (file)
            fwrite(file, 1, strlen(file) + 1, self->stream);
    }
    return (self->stream && fflush(self->stream) == 0 && !ferror(self->stream)) ||
           keel_set_errorf(keel_tensor_context(results), KEEL_ERROR_MEMORY,
                           "out of memory for %" PRId64 " predictions", self->rows);
}

void keel_predictions_clear(keel_predictions *self) {
    if (self->stream)
        fclose(self->stream);
    free(self->records);
}

/* Where the printing stands in the records. */
typedef struct printer {
    const keel_predictions *predictions;
    const keel_predictor_info *model;
    keel_syntax syntax;
    const char *at;
    const keel_kept_cells *kept;
    int64_t row;
} printer;

static double take_double(printer *self) {
    double value;
    memcpy(&value, self->at, sizeof value);
    self->at += sizeof value;
    return value;
}

static void print_doubles(printer *self, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        fputs(i == 0 ? "" : self->syntax == KEEL_SYNTAX_JSON ? ", " : ",", stdout);
        keel_print_number(take_double(self), self->predictions->are_f64 ? KEEL_F64 : KEEL_F32,
                          self->syntax);
    }
}

static void print_class(printer *self) {
    keel_print_text(self->model->class_names[(int64_t)take_double(self)], self->syntax);
}

static void print_file(printer *self) {
    keel_print_text(self->at, self->syntax);
    self->at += strlen(self->at) + 1;
}

/* A kept column gives way where the output has one of that name. */
static void print_kept_name(const printer *self, int64_t column) {
    const char *name = self->kept->names[column];
    bool is_taken = strcmp(name, "prediction") == 0 || strcmp(name, "probability") == 0 ||
                    strcmp(name, "probabilities") == 0 ||
                    (self->predictions->has_files && strcmp(name, "file") == 0);
    if (is_taken)
        printf(self->syntax == KEEL_SYNTAX_JSON ? "\"input_%s\"" : "input_%s", name);
    else
        keel_print_text(name, self->syntax);
}

static void print_kept_cell(const printer *self, int64_t column) {
    keel_print_text(self->kept->cells[self->row * self->kept->column_count + column], self->syntax);
}

void keel_print_probabilities(const keel_predictor_info *model, const void *floats) {
    fputs(", \"probabilities\": {", stdout);
    for (int64_t i = 0; i < model->class_count; i++) {
        float probability;
        memcpy(&probability, (const char *)floats + (size_t)i * sizeof probability,
               sizeof probability);
        fputs(i > 0 ? ", " : "", stdout);
        keel_print_text(model->class_names[i], KEEL_SYNTAX_JSON);
        fputs(": ", stdout);
        keel_print_number(probability, KEEL_F32, KEEL_SYNTAX_JSON);
    }
    putchar('}');
}

static void print_json_row(printer *self) {
    const keel_predictor_info *model = self->model;
    fputs("{\"prediction\": ", stdout);
    if (model->class_count > 0) {
        print_class(self);
        fputs(", \"probability\": ", stdout);
        print_doubles(self, 1);
        keel_print_probabilities(model, self->at);
        self->at += (size_t)model->class_count * sizeof(float);
    } else {
        fputs(model->output_count > 1 ? "[" : "", stdout);
        print_doubles(self, model->output_count);
        printf("%s, \"probability\": null", model->output_count > 1 ? "]" : "");
    }
    if (self->predictions->has_files) {
        fputs(", \"file\": ", stdout);
        print_file(self);
    }
    for (int64_t i = 0; i < self->kept->column_count; i++) {
        fputs(", ", stdout);
        print_kept_name(self, i);
        fputs(": ", stdout);
        print_kept_cell(self, i);
    }
    putchar('}');
}

static void print_csv_header(const printer *self) {
    const keel_predictor_info *model = self->model;
    if (model->class_count > 0 || model->output_count == 1)
        fputs(model->class_count > 0 ? "prediction,probability" : "prediction", stdout);
    else
        for (int64_t i = 1; i <= model->output_count; i++)
            printf("%sprediction_%" PRId64, i > 1 ? "," : "", i);
    fputs(self->predictions->has_files ? ",file" : "", stdout);
    for (int64_t i = 0; i < self->kept->column_count; i++) {
        putchar(',');
        print_kept_name(self, i);
    }
    putchar('\n');
}

static void print_csv_row(printer *self) {
    if (self->model->class_count > 0) {
        print_class(self);
        putchar(',');
    }
    print_doubles(self, self->model->class_count > 0 ? 1 : self->model->output_count);
    if (self->predictions->has_files) {
        putchar(',');
        print_file(self);
    }
    for (int64_t i = 0; i < self->kept->column_count; i++) {
        putchar(',');
        print_kept_cell(self, i);
    }
    putchar('\n');
}

void keel_print_predictions(const keel_predictions *predictions) {
    const keel_answers *answers = predictions->answers;
    bool json = predictions->json;
    printer self = {.predictions = predictions,
                    .model = model_of(predictions),
                    .syntax = json ? KEEL_SYNTAX_JSON : KEEL_SYNTAX_CSV,
                    .at = predictions->records,
                    .kept = answers->texts ? keel_texts_kept(answers->texts)
                                           : keel_inputs_kept(answers->inputs)};
    if (!self.kept)
        return;
    if (json)
        putchar('[');
    else
        print_csv_header(&self);
    for (; self.row < predictions->rows; self.row++) {
        if (json)
            fputs(self.row == 0 ? "\n  " : ",\n  ", stdout);
        (json ? print_json_row : print_csv_row)(&self);
    }
    if (json)
        puts(predictions->rows > 0 ? "\n]" : "]");
}

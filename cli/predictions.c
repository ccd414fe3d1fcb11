#include "predictions.h"

#include <keel/command.h>
#include <keel/keel.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t values_in_row(const keel_predictions *predictions) {
    return predictions->model->class_count > 0 ? 2 : predictions->model->output_count;
}

static bool reserve(keel_predictions *predictions, int64_t rows) {
    if (rows <= predictions->capacity)
        return true;
    double *values = reallocarray(predictions->values, 2 * (size_t)rows,
                                  (size_t)values_in_row(predictions) * sizeof *values);
    if (!values)
        return keel_set_errorf(keel_module_context(predictions->model->module), KEEL_ERROR_MEMORY,
                               "out of memory for %" PRId64 " predictions", rows);
    predictions->values = values;
    predictions->capacity = 2 * rows;
    return true;
}

void keel_add_predictions(keel_predictions *predictions, keel_tensor *results) {
    const double *row = keel_data(keel_cast(keel_to_device(results, "cpu"), KEEL_F64));
    int64_t width = predictions->model->output_count, kept = values_in_row(predictions);
    if (!row || !reserve(predictions, predictions->rows + keel_size(results, 0)))
        return;
    predictions->are_f64 = keel_tensor_dtype(results) == KEEL_F64;
    for (const double *end = row + keel_numel(results); row < end; row += width) {
        double *values = predictions->values + predictions->rows++ * kept;
        int64_t best = 0;
        for (int64_t i = 1; i < width; i++)
            best = row[i] > row[best] ? i : best;
        memcpy(values,
               predictions->model->class_count > 0 ? (double[]){(double)best, row[best]} : row,
               (size_t)kept * sizeof *values);
    }
}

void keel_predictions_clear(keel_predictions *predictions) {
    free(predictions->values);
}

static void print_numbers(const keel_predictions *predictions, const double *values, int64_t count,
                          bool json) {
    for (int64_t i = 0; i < count; i++) {
        fputs(i == 0 ? "" : json ? ", " : ",", stdout);
        keel_print_number(values[i], predictions->are_f64 ? KEEL_F64 : KEEL_F32,
                          json ? KEEL_SYNTAX_JSON : KEEL_SYNTAX_CSV);
    }
}

static void print_json_row(const keel_predictions *predictions, const double *values,
                           const char *file) {
    const keel_predictor_info *model = predictions->model;
    fputs("{\"prediction\": ", stdout);
    if (model->class_count > 0) {
        keel_print_text(model->class_names[(int64_t)values[0]], KEEL_SYNTAX_JSON);
        fputs(", \"probability\": ", stdout);
        print_numbers(predictions, values + 1, 1, true);
    } else {
        fputs(model->output_count > 1 ? "[" : "", stdout);
        print_numbers(predictions, values, model->output_count, true);
        printf("%s, \"probability\": null", model->output_count > 1 ? "]" : "");
    }
    if (file) {
        fputs(", \"file\": ", stdout);
        keel_print_text(file, KEEL_SYNTAX_JSON);
    }
    putchar('}');
}

static void print_csv_header(const keel_predictions *predictions) {
    const keel_predictor_info *model = predictions->model;
    if (model->class_count > 0 || model->output_count == 1)
        fputs(model->class_count > 0 ? "prediction,probability" : "prediction", stdout);
    else
        for (int64_t i = 1; i <= model->output_count; i++)
            printf("%sprediction_%" PRId64, i > 1 ? "," : "", i);
    puts(keel_inputs_name(predictions->inputs, 0) ? ",file" : "");
}

static void print_csv_row(const keel_predictions *predictions, const double *values,
                          const char *file) {
    bool classifies = predictions->model->class_count > 0;
    if (classifies) {
        keel_print_text(predictions->model->class_names[(int64_t)values[0]], KEEL_SYNTAX_CSV);
        putchar(',');
    }
    print_numbers(predictions, values + classifies, values_in_row(predictions) - classifies, false);
    if (file) {
        putchar(',');
        keel_print_text(file, KEEL_SYNTAX_CSV);
    }
    putchar('\n');
}

void keel_print_predictions(const keel_predictions *predictions, bool json) {
    if (json)
        putchar('[');
    else
        print_csv_header(predictions);
    for (int64_t row = 0; row < predictions->rows; row++) {
        const double *values = predictions->values + row * values_in_row(predictions);
        const char *file = keel_inputs_name(predictions->inputs, row);
        if (json)
            fputs(row == 0 ? "\n  " : ",\n  ", stdout);
        (json ? print_json_row : print_csv_row)(predictions, values, file);
    }
    if (json)
        puts(predictions->rows > 0 ? "\n]" : "]");
}

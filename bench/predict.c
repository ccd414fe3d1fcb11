/* keel_predict_rows on one row of raw cells, which is another row of a table at each step. */
#include "workloads.h"

#include <keel/dataset.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct serving {
    keel_predictor *predictor;
    const keel_kept_cells *table;
} serving;

/* "1,2,3", which the caller frees; or NULL. */
static char *list_columns(int64_t count) {
    char *list = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&list, &size);
    if (!stream)
        return NULL;
    for (int64_t column = 1; column <= count; column++)
        fprintf(stream, "%s%lld", column > 1 ? "," : "", (long long)column);
    fclose(stream);
    return list;
}

static void *prepare(keel_context *context, const bench_settings *settings) {
    static serving state;
    if (!settings->model || !settings->data) {
        keel_set_error(context, KEEL_ERROR_USER, "predict needs --model RUN and --data PATH");
        return &state;
    }
    state.predictor = keel_open_run(context, settings->model);
    if (!state.predictor)
        return &state;
    char *columns = list_columns(keel_predictor_describe(state.predictor)->column_count);
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.keep = columns;
    keel_inputs *inputs = keel_open_inputs(state.predictor, settings->data, &options);
    while (keel_inputs_next(inputs))
        continue;
    free(columns);
    const keel_kept_cells *table = keel_inputs_kept(inputs);
    if (table && table->row_count > 0)
        state.table = table;
    else
        keel_set_errorf(context, KEEL_ERROR_USER, "%s: has no rows of a table", settings->data);
    return &state;
}

static void step(void *state, int64_t number) {
    const serving *self = state;
    const keel_kept_cells *table = self->table;
    if (table)
        keel_predict_rows(self->predictor, table->column_count, table->names, 1,
                          table->cells + number % table->row_count * table->column_count, NULL);
}

const bench_workload bench_predict = {"predict", prepare, step};

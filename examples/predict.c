/* Predicts from raw rows in memory, with a run that `keel train` made:
 *
 *     keel train --data titanic.csv --target survived --out runs/titanic
 *     predict runs/titanic */
#include <keel/keel.h>

#include <stdio.h>

enum {
    ROWS = 3,
    COLUMNS = 7
};

/* In any order. The target, and columns that the model does not use, need not be there. */
static const char *const names[COLUMNS] = {"Sex",   "Age",   "Pclass",  "Fare",
                                           "SibSp", "Parch", "Embarked"};
static const char *const cells[ROWS * COLUMNS] = {
    "female", "31", "1", "80.5", "1", "0", "C", /* */
    "male",   NULL, "3", "7.75", "0", "0", "Q", /* an age that is missing */
    "male",   "6",  "2", "29",   "1", "1", "B", /* a port that training never saw */
};

int main(int argc, char **argv) {
    keel_context *context = keel_context_new(NULL);
    keel_predictor *run = keel_open_run(context, argc > 1 ? argv[1] : "runs/titanic");
    keel_tensor *probabilities = keel_predict_rows(run, COLUMNS, names, ROWS, cells, NULL);

    int64_t best[ROWS];
    float probability[ROWS];
    keel_read(keel_argmax(probabilities, KEEL_AXES(1), false), best, KEEL_I64, ROWS);
    keel_read(keel_max(probabilities, KEEL_AXES(1), false), probability, KEEL_F32, ROWS);

    const keel_predictor_info *model = keel_predictor_describe(run);
    if (model && model->class_count == 0)
        keel_set_error(context, KEEL_ERROR_USER, "the run regresses, and has no classes");
    bool ok = model && keel_ok(context);
    for (int row = 0; ok && row < ROWS; row++)
        printf("%s,%.9g\n", model->class_names[best[row]], probability[row]);
    if (!ok)
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

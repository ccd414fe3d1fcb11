/* Reads a CSV, trains a model of its own, saves it, and classifies one raw row:
 *     classify_table titanic.csv
 * For keel's own model of tables, which needs no tuning, see tutorial.c. */
#include <keel/dataset.h>

#include <stdio.h>

static keel_module *build(keel_context *context, const keel_predictor_info *info, void *user) {
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_linear(context, info->feature_count, 32));
    keel_append(model, keel_activation(context, keel_tanh));
    keel_append(model, keel_linear(context, 32, info->output_count));
    return model;
}

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *predictor) {
    keel_tensor *features = keel_prepare_inputs(predictor, batch[0]);
    return keel_cross_entropy(keel_forward(model, features), batch[1]);
}

int main(int argc, char **argv) {
    keel_context *context = keel_context_new(NULL);
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.target = "Survived";
    options.task = KEEL_TASK_CLASSIFY;
    keel_dataset *data = keel_open_dataset(context, argc > 1 ? argv[1] : "titanic.csv", &options);
    keel_predictor *predictor =
        keel_predictor_new_with(context, keel_dataset_transforms(data), build, NULL);

    keel_train_options training;
    keel_train_options_init(&training, sizeof training);
    training.steps = 300;
    training.valid = keel_dataset_loader(data, KEEL_SPLIT_VALID, NULL);
    keel_module *model = predictor ? keel_predictor_describe(predictor)->module : NULL;
    keel_trainer *trainer = keel_trainer_new(model, keel_adam(model, NULL), loss, predictor);
    keel_train(trainer, keel_dataset_loader(data, KEEL_SPLIT_TRAIN, NULL), &training);
    keel_save_predictor(predictor, "titanic-model");

    /* Another program needs only the folder and `build`. */
    keel_predictor *saved = keel_open_run_with(context, "titanic-model", build, NULL);
    const char *names[] = {"Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"};
    const char *row[] = {"1", "female", "31", "1", "0", "80.5", "C"};
    keel_tensor *probabilities = keel_predict_rows(saved, 7, names, 1, row, NULL);
    int64_t best = 0;
    keel_read(keel_argmax(probabilities, KEEL_ALL_AXES, false), &best, KEEL_I64, 1);

    bool ok = keel_ok(context);
    if (ok)
        printf("validation loss %.3f, class %s\n", keel_metric(trainer, "valid_loss"),
               keel_predictor_describe(saved)->class_names[best]);
    else
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

/* Classifies a JPEG or a PNG with a run that `keel train` made:
 *
 *     keel train cnn --data insects --out runs/insects
 *     classify_image runs/insects photo.jpg */
#include <keel/image.h>
#include <keel/keel.h>

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: classify_image RUN IMAGE\n", stderr);
        return 2;
    }
    keel_context *context = keel_context_new(NULL);
    keel_predictor *run = keel_open_run(context, argv[1]);
    keel_tensor *image = keel_load_image(context, argv[2], run); /* resized as in training */
    keel_tensor *probabilities = keel_predict(run, keel_unsqueeze(image, 0));
    int64_t best = 0;
    keel_read(keel_argmax(probabilities, KEEL_ALL_AXES, false), &best, KEEL_I64, 1);
    double probability = keel_item(keel_max(probabilities, KEEL_ALL_AXES, false));

    const keel_predictor_info *model = keel_predictor_describe(run);
    if (model && model->class_count == 0)
        keel_set_error(context, KEEL_ERROR_USER, "the run regresses, and has no classes");
    bool ok = model && keel_ok(context);
    if (ok)
        printf("%s, with probability %.6f\n", model->class_names[best], probability);
    else
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

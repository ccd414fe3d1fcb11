/* Classifies messages and a picture on several threads, which share one copy of the weights:
 *
 *     keel train --data messages.csv --out runs/intents
 *     keel train --data insects --out runs/insects
 *     serve runs/insects photo.jpg runs/intents "I lost my card" "Where is my refund?"
 *
 * A table's run is shared in the same way, and each thread then calls keel_predict_rows. */
#include <keel/image.h>
#include <keel/keel.h>

#include <pthread.h>
#include <stdio.h>

enum {
    MOST_MESSAGES = 16
};

typedef struct job {
    const keel_predictor *original;
    const char *message;
    char answer[256];
    bool ok;
} job;

/* A server's thread would keep its context and its predictor for all its requests. */
static void *answer_message(void *argument) {
    job *self = argument;
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.threads = 1;
    keel_context *context = keel_context_new(&options);
    keel_predictor *own = keel_share_predictor(context, self->original);
    const keel_prediction *result = keel_predict_text(own, self->message, NULL);
    self->ok = result != NULL;
    if (result && result->label)
        snprintf(self->answer, sizeof self->answer, "%s, with probability %.6f", result->label,
                 result->probability);
    else if (result)
        snprintf(self->answer, sizeof self->answer, "%g", result->values[0]);
    else
        snprintf(self->answer, sizeof self->answer, "%s", keel_error_message(context));
    keel_context_free(context);
    return NULL;
}

static bool answer_messages(const keel_predictor *original, int count, char **messages) {
    job jobs[MOST_MESSAGES];
    pthread_t threads[MOST_MESSAGES];
    int started = 0;
    for (; started < count; started++) {
        jobs[started] = (job){.original = original, .message = messages[started]};
        if (pthread_create(&threads[started], NULL, answer_message, &jobs[started]) != 0)
            break;
    }
    bool ok = started == count;
    for (int i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
        fprintf(jobs[i].ok ? stdout : stderr, "%s: %s\n", messages[i], jobs[i].answer);
        ok &= jobs[i].ok;
    }
    return ok;
}

/* The pixels could as well come from a camera, with no libkeel-data. */
static void answer_picture(keel_context *context, keel_predictor *run, const char *path) {
    keel_tensor *picture = keel_load_image(context, path, NULL);
    if (picture && keel_tensor_dtype(picture) != KEEL_U8) /* it has 16 bits */
        picture = keel_cast(keel_mul_scalar(picture, 1.0 / 256), KEEL_U8);
    const keel_prediction *result =
        keel_predict_pixels(run, keel_data(picture), keel_size(picture, 0), keel_size(picture, 1),
                            keel_size(picture, 2));
    if (result && result->label)
        printf("%s: %s, with probability %.6f\n", path, result->label, result->probability);
    result = keel_embed_pixels(run, keel_data(picture), keel_size(picture, 0),
                               keel_size(picture, 1), keel_size(picture, 2));
    if (result)
        printf("its embedding has %d values, from %.6f on\n", (int)result->count,
               result->values[0]);
}

int main(int argc, char **argv) {
    if (argc < 5 || argc - 4 > MOST_MESSAGES) {
        fputs("usage: serve PICTURE_RUN PICTURE TEXT_RUN MESSAGE..., with up to 16\n", stderr);
        return 2;
    }
    keel_context *context = keel_context_new(NULL);
    answer_picture(context, keel_open_run(context, argv[1]), argv[2]);
    keel_predictor *texts = keel_open_run(context, argv[3]);
    bool ok = texts && answer_messages(texts, argc - 4, argv + 4);
    if (!keel_ok(context))
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

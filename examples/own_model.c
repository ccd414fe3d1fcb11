/* A module of your own, with an op of your own, in the shared training loop. It fits a sine wave.
 */
#include <keel/keel.h>

#include <math.h>
#include <stdio.h>

/* The op is asinh, in plain C. */
static const char *asinh_kernel(void *output, int64_t count, const void *const *inputs,
                                const int64_t *input_counts, void *user) {
    for (int64_t i = 0; i < count; i++)
        ((float *)output)[i] = asinhf(((const float *)inputs[0])[i]);
    return NULL;
}

static keel_tensor *asinh_forward(keel_tensor *const *inputs, void *user) {
    keel_tensor *x = keel_cast(inputs[0], KEEL_F32);
    return keel_run_kernel("asinh", asinh_kernel, NULL, 1, &x, KEEL_F32, keel_rank(x),
                           keel_sizes(x));
}

static keel_tensor *asinh_gradient(int input, keel_tensor *const *inputs, keel_tensor *output,
                                   keel_tensor *gradient, void *user) {
    return keel_mul(gradient, keel_rsqrt(keel_add_scalar(keel_square(inputs[0]), 1)));
}

typedef struct network {
    keel_module *up, *down;
    keel_tensor *slope;
} network;

static keel_tensor *run_network(keel_module *self, keel_tensor *x) {
    const network *parts = keel_module_state(self);
    keel_tensor *hidden = keel_forward(parts->up, x);
    hidden = keel_custom_op("asinh", asinh_forward, asinh_gradient, NULL, 1, &hidden);
    return keel_add(keel_forward(parts->down, hidden), keel_mul(x, parts->slope));
}

static keel_module *new_network(keel_context *context) {
    keel_module *self = keel_module_new(context, run_network, sizeof(network));
    network *parts = keel_module_state(self);
    if (parts) {
        parts->up = keel_add_module(self, "up", keel_linear(context, 1, 32));
        parts->down = keel_add_module(self, "down", keel_linear(context, 32, 1));
        parts->slope =
            keel_add_parameter(self, "slope", keel_zeros(context, KEEL_F32, KEEL_SHAPE(1)));
    }
    return self;
}

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    return keel_mse_loss(keel_forward(model, batch[0]), batch[1]);
}

static keel_loader *sine_wave(keel_context *context, int64_t points) {
    keel_tensor *x = keel_uniform(context, -3, 3, KEEL_F32, KEEL_SHAPE(points, 1));
    keel_tensor *pair[] = {x, keel_sin(x)};
    return keel_loader_new(2, pair, NULL);
}

int main(void) {
    keel_context *context = keel_context_new(NULL);
    keel_module *model = new_network(context);
    keel_optimizer *adam = keel_adam(model, NULL);
    keel_optimizer_set_learning_rate(adam, 0, 0.02);
    keel_schedule_cosine(adam, 1000, 0);

    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = 1000;
    options.valid = sine_wave(context, 200);
    keel_trainer *trainer = keel_trainer_new(model, adam, loss, NULL);
    bool ok = keel_train(trainer, sine_wave(context, 2000), &options);

    double error = keel_metric(trainer, "valid_loss");
    if (ok)
        printf("mean squared error %.5f\n", error);
    else
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return ok && error < 0.01 ? 0 : 1;
}

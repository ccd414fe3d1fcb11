/* The program of docs/models-in-c.md: it tells three spiral arms apart. */
#include <keel/keel.h>

#include <math.h>
#include <stdio.h>

static void try_tensors(keel_context *context) {
    keel_scope scope = keel_scope_begin(context);
    const float numbers[] = {1, 2, 3, 4, 5, 6};
    keel_tensor *x = keel_from_data(context, numbers, KEEL_F32, KEEL_SHAPE(2, 3));
    keel_tensor *sums = keel_sum(keel_square(x), KEEL_AXES(1), false);
    float results[2];
    if (keel_read(sums, results, KEEL_F32, 2))
        printf("sums %g and %g\n", results[0], results[1]);
    keel_scope_end(scope);
}

static void try_a_mistake(keel_context *context) {
    keel_tensor *x = keel_ones(context, KEEL_F32, KEEL_SHAPE(2, 3));
    keel_relu(keel_add_scalar(keel_matmul(x, x), 1));
    if (!keel_ok(context))
        puts(keel_error_message(context));
    keel_clear_error(context);
}

static void try_a_gradient(keel_context *context) {
    keel_tensor *x = keel_full(context, 3, KEEL_F32, KEEL_SCALAR_SHAPE);
    keel_set_requires_grad(x, true);
    keel_backward(keel_mul(x, keel_square(x)));
    printf("slope %g\n", keel_item(keel_grad(x)));
}

enum {
    ARMS = 3,
    POINTS = 600
};

static void make_spirals(keel_context *context, double phase, keel_tensor *data[2]) {
    float points[POINTS][2];
    int64_t arms[POINTS];
    for (int i = 0; i < POINTS; i++) {
        arms[i] = i % ARMS;
        double radius = 0.2 + 2 * (i + phase) / POINTS;
        double angle = 3 * radius + 6.283 * (i % ARMS) / ARMS;
        points[i][0] = (float)(radius * cos(angle));
        points[i][1] = (float)(radius * sin(angle));
    }
    data[0] = keel_from_data(context, points, KEEL_F32, KEEL_SHAPE(POINTS, 2));
    data[1] = keel_from_data(context, arms, KEEL_I64, KEEL_SHAPE(POINTS));
}

static keel_module *new_model(keel_context *context) {
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_linear(context, 2, 64));
    keel_append(model, keel_activation(context, keel_gelu));
    keel_append(model, keel_linear(context, 64, 64));
    keel_append(model, keel_activation(context, keel_gelu));
    keel_append(model, keel_dropout(context, 0.1));
    keel_append(model, keel_linear(context, 64, ARMS));
    return model;
}

static keel_optimizer *new_optimizer(keel_module *model) {
    keel_adamw_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = 0.01;
    return keel_adamw(model, &options);
}

static void train_in_a_loop(keel_module *model, keel_optimizer *adam, keel_loader *loader) {
    for (int epoch = 0; epoch < 5; epoch++) {
        for (keel_tensor *batch[2]; keel_loader_next(loader, batch);) {
            keel_scope scope = keel_scope_begin(keel_module_context(model));
            keel_minimize(adam, keel_cross_entropy(keel_forward(model, batch[0]), batch[1]));
            keel_scope_end(scope);
        }
    }
}

static keel_tensor *accuracy(keel_tensor *logits, keel_tensor *arms) {
    keel_tensor *right = keel_eq(keel_argmax(logits, KEEL_AXES(1), false), arms);
    return keel_mean(right, KEEL_ALL_AXES, false);
}

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_tensor *logits = keel_forward(model, batch[0]);
    keel_report_metric(trainer, "accuracy", accuracy(logits, batch[1]));
    return keel_cross_entropy(logits, batch[1]);
}

static void train_with_a_trainer(keel_module *model, keel_optimizer *adam, keel_loader *loader,
                                 keel_loader *held_out) {
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.epochs = 50;
    options.valid = held_out;
    keel_trainer *trainer = keel_trainer_new(model, adam, loss, NULL);
    if (keel_train(trainer, loader, &options))
        printf("accuracy %.2f\n", keel_metric(trainer, "valid_accuracy"));
}

static void save_and_predict(keel_module *model, keel_tensor *const data[2]) {
    keel_context *context = keel_module_context(model);
    keel_save_module(model, "spirals.safetensors");

    keel_module *copy = new_model(context);
    keel_load_module(copy, "spirals.safetensors");
    keel_set_training(copy, false);
    bool was_enabled = keel_set_grad_enabled(context, false);
    printf("after loading %.2f\n", keel_item(accuracy(keel_forward(copy, data[0]), data[1])));
    keel_set_grad_enabled(context, was_enabled);
}

int main(void) {
    keel_context *context = keel_context_new(NULL);
    try_tensors(context);
    try_a_mistake(context);
    try_a_gradient(context);

    keel_tensor *train[2], *held_out[2];
    make_spirals(context, 0, train);
    make_spirals(context, 1.5, held_out);
    keel_loader *loader = keel_loader_new(2, train, NULL);
    keel_module *model = new_model(context);
    keel_optimizer *adam = new_optimizer(model);
    train_in_a_loop(model, adam, loader);
    train_with_a_trainer(model, adam, loader, keel_loader_new(2, held_out, NULL));
    save_and_predict(model, held_out);

    bool ok = keel_ok(context);
    if (!ok)
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

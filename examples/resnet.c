/* A small ResNet with a focal loss, on Fashion-MNIST.
 *
 *     resnet [f32|bf16|f16] [STEPS] [FOLDER]
 */
#include <keel/keel.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH = 32
};

/* A convolution that keeps the size, or divides it by the stride, and then batch norm. */
static keel_module *new_convolution(keel_context *context, int64_t inputs, int64_t outputs,
                                    int64_t kernel, int64_t stride) {
    keel_window_options options;
    keel_window_options_init(&options, sizeof options);
    options.stride[0] = options.stride[1] = stride;
    options.padding[0] = options.padding[1] = kernel / 2;
    options.bias = false;
    keel_module *self = keel_sequential(context);
    keel_add_module(self, "conv", keel_conv2d(context, inputs, outputs, kernel, &options));
    keel_add_module(self, "norm", keel_batch_norm(context, outputs, 1e-5, 0.1));
    return self;
}

typedef struct block {
    keel_module *first, *second, *shortcut;
} block;

static keel_tensor *run_block(keel_module *self, keel_tensor *x) {
    const block *parts = keel_module_state(self);
    keel_tensor *branch = keel_forward(parts->second, keel_relu(keel_forward(parts->first, x)));
    return keel_relu(keel_add(branch, keel_forward(parts->shortcut, x)));
}

/* A block with a stride of 2 halves the image and doubles its channels. */
static keel_module *new_block(keel_context *context, int64_t inputs, int64_t stride) {
    keel_module *self = keel_module_new(context, run_block, sizeof(block));
    block *parts = keel_module_state(self);
    if (!parts)
        return NULL;
    int64_t outputs = inputs * stride;
    parts->first =
        keel_add_module(self, "first", new_convolution(context, inputs, outputs, 3, stride));
    parts->second =
        keel_add_module(self, "second", new_convolution(context, outputs, outputs, 3, 1));
    parts->shortcut =
        keel_add_module(self, "shortcut",
                        stride == 1 ? keel_sequential(context)
                                    : new_convolution(context, inputs, outputs, 1, stride));
    /* With its last scale at zero, the block starts as its shortcut. */
    keel_assign(keel_find_tensor(self, "second.norm.weight"), keel_scalar(context, 0));
    return self;
}

/* Bytes [batch, height, width] to floats with one channel, which comes last. */
static keel_tensor *as_images(keel_tensor *bytes) {
    return keel_unsqueeze(keel_div_scalar(bytes, 255), -1);
}

static keel_tensor *pool_image(keel_tensor *x) {
    return keel_mean(x, KEEL_AXES(1, 2), false);
}

static keel_module *new_resnet(keel_context *context) {
    keel_module *net = keel_sequential(context);
    keel_append(net, keel_activation(context, as_images));
    keel_append(net, new_convolution(context, 1, 16, 3, 2));
    keel_append(net, keel_activation(context, keel_relu));
    keel_append(net, new_block(context, 16, 1));
    keel_append(net, new_block(context, 16, 2));
    keel_append(net, new_block(context, 32, 2));
    keel_append(net, keel_activation(context, pool_image));
    keel_append(net, keel_linear(context, 64, 10));
    return net;
}

/* -(1 - p)^2 log p, where p is the probability of the right class, so easy images count less. */
static keel_tensor *focal_loss(keel_trainer *trainer, keel_module *net, keel_tensor *const *batch,
                               void *user) {
    keel_tensor *logits = keel_forward(net, batch[0]), *labels = batch[1];
    keel_tensor *right = keel_eq(keel_argmax(logits, KEEL_AXES(1), false), labels);
    keel_report_metric(trainer, "accuracy", keel_mean(right, KEEL_ALL_AXES, false));

    keel_tensor *log_probability = keel_categorical_log_probability(logits, labels);
    keel_tensor *weight = keel_square(keel_rsub_scalar(keel_exp(log_probability), 1));
    return keel_neg(keel_mean(keel_mul(weight, log_probability), KEEL_ALL_AXES, false));
}

static keel_loader *load(keel_context *context, const char *folder, const char *set) {
    char images[4096], labels[4096];
    snprintf(images, sizeof images, "%s/%s-images-idx3-ubyte.gz", folder, set);
    snprintf(labels, sizeof labels, "%s/%s-labels-idx1-ubyte.gz", folder, set);
    keel_tensor *data[] = {keel_load_idx(context, images), keel_load_idx(context, labels)};
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = BATCH;
    return keel_loader_new(2, data, &options);
}

int main(int argc, char **argv) {
    const char *folder = argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist";
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = argc > 2 ? strtoll(argv[2], NULL, 10) : 60000 / BATCH;

    keel_context *context = keel_context_new(NULL);
    keel_set_precision(context, keel_find_dtype(context, argc > 1 ? argv[1] : "f32"));
    keel_module *net = new_resnet(context);
    keel_optimizer *adam = keel_adamw(net, NULL);
    keel_optimizer_set_learning_rate(adam, 0, 0.01);
    keel_optimizer_add_group(adam, "*.norm.*", 0.01, 0); /* no weight decay */
    keel_schedule_warmup(adam, options.steps / 10);
    keel_schedule_linear(adam, options.steps, 0);

    keel_trainer *trainer = keel_trainer_new(net, adam, focal_loss, NULL);
    keel_train(trainer, load(context, folder, "train"), &options);
    bool ok = keel_evaluate(trainer, load(context, folder, "t10k"), "test");
    if (ok)
        printf("accuracy %.4f\n", keel_metric(trainer, "test_accuracy"));
    else
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

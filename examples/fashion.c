#include <keel/keel.h>

#include <stdio.h>

static keel_tensor *load(keel_context *context, const char *folder, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-ubyte.gz", folder, name);
    return keel_load_idx(context, path);
}

static keel_tensor *predict(keel_module *net, keel_tensor *images) {
    return keel_forward(net, keel_div_scalar(keel_flatten(images, 1, -1), 255));
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    keel_context *context = keel_context_new(NULL);

    keel_module *net = keel_sequential(context);
    keel_append(net, keel_linear(context, 784, 256));
    keel_append(net, keel_activation(context, keel_relu));
    keel_append(net, keel_linear(context, 256, 10));
    keel_optimizer *adam = keel_adamw(net, NULL);

    keel_tensor *train[] = {load(context, folder, "train-images-idx3"),
                            load(context, folder, "train-labels-idx1")};
    keel_loader *loader = keel_loader_new(2, train, NULL);
    for (keel_tensor *batch[2]; keel_loader_next(loader, batch);) {
        keel_scope scope = keel_scope_begin(context);
        keel_minimize(adam, keel_cross_entropy(predict(net, batch[0]), batch[1]));
        keel_scope_end(scope); /* frees every tensor of the step */
    }

    keel_tensor *logits = predict(net, load(context, folder, "t10k-images-idx3"));
    keel_tensor *right = keel_eq(keel_argmax(logits, KEEL_AXES(1), false),
                                 load(context, folder, "t10k-labels-idx1"));
    double accuracy = keel_item(keel_mean(right, KEEL_ALL_AXES, false));

    bool ok = keel_ok(context); /* one check covers every call above */
    if (ok)
        printf("accuracy %.4f\n", accuracy);
    else
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return !ok;
}

/* A captured training step in bf16, in a loop of your own. With an argument, it prints its graph.
 */
#include <keel/keel.h>

#include <stdio.h>

typedef struct learner {
    keel_module *net;
    keel_optimizer *adam;
    keel_tensor *noise; /* it changes from step to step, so it is a tensor and not a C number */
} learner;

static void train(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    const learner *self = user;
    keel_context *context = keel_module_context(self->net);
    keel_tensor *jitter = keel_normal(context, 0, 1, KEEL_F32, 2, keel_sizes(batch[0]));
    keel_tensor *x = keel_add(batch[0], keel_mul(jitter, self->noise));
    *loss = keel_cross_entropy(keel_forward(self->net, x), batch[1]);
    keel_minimize(self->adam, *loss);
}

int main(int argc, char **argv) {
    keel_context *context = keel_context_new(NULL);
    keel_set_precision(context, KEEL_BF16);
    learner self = {.net = keel_mlp(context, KEEL_SHAPE(4, 64, 4))};
    self.adam = keel_adamw(self.net, NULL);
    self.noise = keel_zeros(context, KEEL_F32, KEEL_SCALAR_SHAPE);
    keel_step *step = keel_step_new(context, train, &self, 2, 1, NULL);

    double last_loss = 0;
    for (int i = 0; i < 1000 && keel_ok(context); i++) {
        keel_scope scope = keel_scope_begin(context);
        keel_assign(self.noise, keel_scalar(context, 1.0 / (1 + i)));
        keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(64, 4));
        keel_tensor *batch[] = {x, keel_argmax(x, KEEL_AXES(1), false)}, *loss;
        keel_step_run(step, batch, &loss);
        last_loss = keel_item(loss);
        keel_scope_end(scope);
    }

    const char *graph = argc > 1 ? keel_step_dot(step, true) : NULL;
    bool ok = keel_ok(context);
    if (!ok)
        fprintf(stderr, "%s\n", keel_error_message(context));
    else if (graph)
        fputs(graph, stdout);
    else
        printf("loss %.3f\n", last_loss);
    keel_context_free(context);
    return !ok;
}

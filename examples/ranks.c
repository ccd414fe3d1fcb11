/* A loop of your own on several processes. Two calls make the difference, and are marked.
 *
 *     mpirun -n 4 ranks */
#include <keel/keel.h>
#include <keel/mpi.h>

#include <stdio.h>

int main(void) {
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.communicator = keel_mpi_world(); /* the first */
    keel_context *context = keel_context_new(&options);

    keel_tensor *data[2] = {keel_uniform(context, -2, 2, KEEL_F32, KEEL_SHAPE(1001, 1))};
    data[1] = keel_sin(data[0]);
    keel_loader *batches = keel_loader_new(2, data, NULL);
    keel_module *net = keel_mlp(context, KEEL_SHAPE(1, 64, 64, 1));
    keel_optimizer *adam = keel_adamw(net, NULL);
    keel_distribute(adam, batches); /* the second */

    for (int epoch = 0; epoch < 20; epoch++) {
        for (keel_tensor *batch[2]; keel_loader_next(batches, batch);) {
            keel_scope scope = keel_scope_begin(context);
            keel_minimize(adam, keel_mse_loss(keel_forward(net, batch[0]), batch[1]));
            keel_scope_end(scope);
        }
    }
    double error = keel_item(keel_mse_loss(keel_forward(net, data[0]), data[1]));

    bool ok = keel_barrier(context);
    if (keel_own_rank(context) == 0 && ok)
        printf("mean squared error %.5f\n", error);
    else if (keel_own_rank(context) == 0)
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    return ok ? 0 : 1;
}

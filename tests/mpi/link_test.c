/* libkeel-mpi in a host program. The test starts itself under mpirun, as five ranks in two groups.
 */
#include "os/cores.h"
#include "support/command.h"

#include <keel/mpi.h>

#include <mpi.h>

static keel_context *adopt(MPI_Comm group) {
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.communicator = keel_mpi_adopt(MPI_Comm_c2f(group));
    return keel_context_new(&options);
}

static void groups_keep_to_themselves(void **state) {
    int rank;
    MPI_Comm group;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &group);
    keel_context *own = adopt(group);
    MPI_Comm_free(&group);
    keel_tensor *number = keel_full(own, rank, KEEL_F64, KEEL_SCALAR_SHAPE);
    assert_int_equal(keel_own_rank(own), rank / 2);
    assert_values(keel_all_reduce(number, KEEL_COMBINE_SUM), rank % 2 ? 4 : 6);
    assert_values(keel_all_reduce(keel_cast(number, KEEL_U8), KEEL_COMBINE_MAX), rank % 2 ? 3 : 4);
    assert_values(keel_broadcast(number, 1), rank % 2 ? 3 : 2);
    assert_values(keel_slice(keel_all_gather(number), 0, 0, 2, 1), rank % 2, rank % 2 + 2);
    keel_context_free(own);
    own = adopt(MPI_COMM_NULL);
    assert_holds(keel_error_message(own), "MPI_COMM_NULL");
    keel_context_free(own);
}

/* In bf16, 256 + 1 is 256, so only a sum in f32 reaches 260. The last bucket has fewer values than
 * there are ranks. */
static void bf16_is_summed_in_f32_to_the_same_bits(void **state) {
    keel_context *own = adopt(MPI_COMM_WORLD);
    keel_set_gradient_exchange(own, KEEL_BF16, 3000);
    keel_module *model = keel_module_new(own, NULL, 0);
    keel_tensor *weight =
        keel_add_parameter(model, "weight", keel_zeros(own, KEEL_F32, KEEL_SHAPE(9003)));
    keel_optimizer *sgd = keel_sgd(model, NULL);
    keel_distribute(sgd, NULL);
    keel_tensor *signs = keel_sign(keel_sin(keel_arange(own, 1, 9004, 1, KEEL_F32)));
    keel_optimizer_backward(sgd,
                            keel_mul_scalar(keel_sum(keel_mul(weight, signs), KEEL_ALL_AXES, false),
                                            keel_own_rank(own) == 0 ? 256 : 1));
    keel_optimizer_step(sgd);
    assert_same(keel_grad(weight), keel_mul_scalar(signs, 260.0 / 5), 1e-6);
    keel_context_free(own);
}

/* Only the first share has a value left for the second turn. */
static void a_sum_of_several_turns_reaches_every_value(void **state) {
    keel_context *own = adopt(MPI_COMM_WORLD);
    for (int wide = 0; wide < 2; wide++) {
        int64_t count = (1 << (20 - wide)) / 5 * 5 + 1;
        keel_tensor *places = keel_arange(own, 0, count, 1, wide ? KEEL_F64 : KEEL_F32);
        keel_tensor *sums =
            keel_all_reduce(keel_add_scalar(places, (double)keel_own_rank(own)), KEEL_COMBINE_SUM);
        assert_same(sums, keel_add_scalar(keel_mul_scalar(places, 5), 10), 0);
    }
    keel_context_free(own);
}

static keel_module *train(keel_context *own, bool shards) {
    keel_seed(own, 1);
    keel_module *net = keel_mlp(own, KEEL_SHAPE(301, 701, 3));
    keel_optimizer *adam = keel_adamw(net, NULL);
    keel_distribute(adam, NULL);
    if (shards)
        keel_shard_optimizer(adam);
    for (int step = 0; step < 3; step++)
        keel_minimize(
            adam, keel_sum(keel_forward(net, keel_normal(own, 0, 1, KEEL_F32, KEEL_SHAPE(4, 301))),
                           KEEL_ALL_AXES, false));
    return net;
}

static void all_ranks_hold_the_same_bits(void **state) {
    keel_context *own = adopt(MPI_COMM_WORLD), *other = adopt(MPI_COMM_WORLD);
    int cores = keel_usable_cores() / 5;
    assert_int_equal(keel_context_threads(own), cores > 0 ? cores : 1);
    keel_module *nets[] = {train(own, false), train(other, true)};
    for (int64_t i = 0; i < keel_parameter_count(nets[0]); i++) {
        keel_tensor *whole = keel_parameter_at(nets[0], i),
                    *sharded = keel_parameter_at(nets[1], i);
        assert_same(whole, keel_broadcast(whole, 0), 0);
        assert_same(sharded, keel_broadcast(sharded, 0), 0);
        assert_same(sharded, whole, 1e-6);
    }
    keel_context_free(own);
    keel_context_free(other);
}

static void passes_under_mpirun(void **state) {
    run_well("mpirun 5 tests/test_mpi_link ranks");
}

int main(int argc, char **argv) {
    const struct CMUnitTest outer[] = {TEST(passes_under_mpirun)},
                            inner[] = {TEST(groups_keep_to_themselves),
                                       TEST(bf16_is_summed_in_f32_to_the_same_bits),
                                       TEST(a_sum_of_several_turns_reaches_every_value),
                                       TEST(all_ranks_hold_the_same_bits)};
    if (argc == 1)
        return cmocka_run_group_tests(outer, NULL, NULL) != 0;
    MPI_Init(&argc, &argv);
    if (cmocka_run_group_tests(inner, NULL, NULL) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return MPI_Finalize();
}

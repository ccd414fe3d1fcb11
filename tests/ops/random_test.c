/* Random numbers. */
#include "base/philox.h"
#include "support/harness.h"

enum {
    SAMPLES = 200001
};

static double mean_of(keel_tensor *x) {
    return keel_item(keel_mean(keel_cast(x, KEEL_F64), KEEL_ALL_AXES, false));
}

/* The known answers published with Random123. */
static void philox_gives_the_published_words(void **state) {
    static const struct {
        uint64_t key, stream, first;
        uint32_t words[4];
    } answers[] = {
        {0, 0, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {UINT64_MAX, UINT64_MAX, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {0x299f31d0a4093822,
         0x0370734413198a2e,
         0x85a308d3243f6a88,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (int i = 0; i < COUNT(answers); i++) {
        uint32_t words[KEEL_PHILOX_WORDS];
        keel_philox(answers[i].key, answers[i].stream, answers[i].first, words);
        for (size_t word = 0; word < 4; word++)
            assert_int_equal(words[word * KEEL_PHILOX_LANES], answers[i].words[word]);
    }
}

static void fills_have_their_distributions(void **state) {
    for (keel_dtype dtype = KEEL_F32; dtype <= KEEL_F64; dtype++) {
        keel_tensor *uniform = keel_uniform(context, -1, 3, dtype, KEEL_SHAPE(SAMPLES));
        assert_close(mean_of(uniform), 1, 0.01);
        assert_close(mean_of(keel_lt(uniform, keel_scalar(context, 0))), 0.25, 0.005);
        assert_same(keel_clamp(uniform, -1, 3), uniform, 0);
        keel_tensor *normal = keel_div_scalar(
            keel_add_scalar(
                keel_cast(keel_normal(context, 1, 2, dtype, KEEL_SHAPE(SAMPLES)), KEEL_F64), -1),
            2);
        assert_close(mean_of(normal), 0, 0.01);
        assert_close(mean_of(keel_square(normal)), 1, 0.01);
        assert_close(mean_of(keel_pow_scalar(normal, 4)), 3, 0.03);
        assert_close(mean_of(keel_mul(keel_slice(normal, 0, 1, SAMPLES, 1),
                                      keel_slice(normal, 0, 0, -1, 1))),
                     0, 0.01);
    }
    keel_tensor *integers = keel_randint(context, -2, 3, KEEL_SHAPE(SAMPLES));
    for (int value = -3; value <= 3; value++)
        assert_close(mean_of(keel_eq(integers, keel_integer(context, value))),
                     abs(value) == 3 ? 0 : 0.2, abs(value) == 3 ? 0 : 0.005);
    assert_close(mean_of(keel_bernoulli(context, 0.3, KEEL_SHAPE(SAMPLES))), 0.3, 0.005);
    assert_close(mean_of(keel_bernoulli(context, 1, KEEL_SHAPE(SAMPLES))), 1, 0);
    assert_close(mean_of(keel_bernoulli(context, 0, KEEL_SHAPE(SAMPLES))), 0, 0);
}

static keel_tensor *draw_each_kind(keel_context *where, uint64_t seed) {
    keel_seed(where, seed);
    keel_tensor *kinds[4];
    kinds[0] = keel_uniform(where, 0, 1, KEEL_F64, KEEL_SHAPE(SAMPLES));
    kinds[1] = keel_normal(where, 0, 1, KEEL_F32, KEEL_SHAPE(SAMPLES));
    kinds[2] = keel_randint(where, 0, 1000, KEEL_SHAPE(SAMPLES));
    kinds[3] = keel_bernoulli(where, 0.5, KEEL_SHAPE(SAMPLES));
    return keel_stack(COUNT(kinds), kinds, 0);
}

static void the_seed_alone_decides_the_values(void **state) {
    keel_tensor *expected = draw_each_kind(context, 7);
    int threads = 1;
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        test_allocator allocator = {0};
        keel_context *other = open_context(&allocator, *isa, threads++);
        assert_same(draw_each_kind(other, 7), expected, 0);
        close_context(&allocator, other);
    }
    assert_true(mean_of(keel_eq(draw_each_kind(context, 8), expected)) < 0.13);
    assert_close(mean_of(keel_eq(keel_uniform(context, 0, 1, KEEL_F64, KEEL_SHAPE(100)),
                                 keel_uniform(context, 0, 1, KEEL_F64, KEEL_SHAPE(100)))),
                 0, 0);
}

RUN_TESTS(TEST(philox_gives_the_published_words), TEST(fills_have_their_distributions),
          TEST(the_seed_alone_decides_the_values))

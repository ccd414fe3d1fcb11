/* The DCGAN of Radford, Metz and Chintala (2016). Images hold values from -1 to 1. */
#include "base/integer.h"
#include "models/architectures.h"

enum {
    LARGEST_SEED_SIDE = 7 /* of the generator's first image, which each level doubles */
};

typedef struct sides {
    int64_t height, width;
} sides;

static keel_tensor *unflatten(keel_module *self, keel_tensor *x) {
    const sides *seed = keel_module_state(self);
    return keel_reshape(x, KEEL_SHAPE(keel_size(x, 0), seed->height, seed->width, -1));
}

static keel_tensor *crop(keel_module *self, keel_tensor *x) {
    const sides *image = keel_module_state(self);
    return keel_slice(keel_slice(x, 1, 0, image->height, 1), 2, 0, image->width, 1);
}

static keel_module *with_sides(keel_context *context, keel_forward_function forward, sides given) {
    keel_module *module = keel_module_new(context, forward, sizeof given);
    if (module)
        *(sides *)keel_module_state(module) = given;
    return module;
}

static keel_tensor *leak(keel_tensor *x) {
    return keel_leaky_relu(x, 0.2);
}

static keel_tensor *flatten(keel_tensor *x) {
    return keel_flatten(x, 1, -1);
}

static keel_tensor *generate(keel_module *self, keel_tensor *noise) {
    return keel_forward(keel_find_module(self, "generator"), noise);
}

static keel_module *with_small_weights(keel_context *context, keel_module *layer) {
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *weight = keel_find_tensor(layer, "weight");
    keel_assign(weight,
                keel_normal(context, 0, 0.02, KEEL_F32, keel_rank(weight), keel_sizes(weight)));
    keel_scope_end(scope);
    return layer;
}

keel_module *keel_build_dcgan(const keel_blueprint *blueprint) {
    keel_context *context = blueprint->context;
    sides image = {keel_blueprint_size(blueprint, "height"),
                   keel_blueprint_size(blueprint, "width")},
          seed = image, seen = image;
    int64_t colours = keel_blueprint_size(blueprint, "colours"),
            narrowest = keel_blueprint_size(blueprint, "channels");
    int levels = 0;
    for (; levels == 0 || (keel_larger(seed.height, seed.width) > LARGEST_SEED_SIDE &&
                           keel_smaller(seen.height, seen.width) > 1);
         levels++) {
        seed = (sides){keel_divide_up(seed.height, 2), keel_divide_up(seed.width, 2)};
        seen = (sides){seen.height / 2, seen.width / 2};
    }
    keel_window_options halving;
    keel_window_options_init(&halving, sizeof halving);
    halving.stride[0] = halving.stride[1] = 2;
    halving.padding[0] = halving.padding[1] = 1;

    keel_module *gan = keel_module_new(context, generate, 0);
    keel_module *generator = keel_add_module(gan, "generator", keel_sequential(context));
    int64_t widest = narrowest << (levels - 1);
    keel_append(generator,
                with_small_weights(context, keel_linear_without_bias(
                                                context, keel_blueprint_size(blueprint, "noise"),
                                                seed.height * seed.width * widest)));
    keel_append(generator, with_sides(context, unflatten, seed));
    for (int level = levels - 1; level >= 0; level--) {
        halving.bias = level == 0;
        keel_append(generator, keel_batch_norm(context, narrowest << level, 1e-5, 0.1));
        keel_append(generator, keel_activation(context, keel_relu));
        keel_append(generator,
                    with_small_weights(
                        context, keel_conv_transpose2d(context, narrowest << level,
                                                       level ? narrowest << (level - 1) : colours,
                                                       4, &halving)));
    }
    keel_append(generator, with_sides(context, crop, image));
    keel_append(generator, keel_activation(context, keel_tanh));

    keel_module *discriminator = keel_add_module(gan, "discriminator", keel_sequential(context));
    for (int level = 0; level < levels; level++) {
        halving.bias = level == 0;
        keel_append(discriminator,
                    with_small_weights(
                        context, keel_conv2d(context, level ? narrowest << (level - 1) : colours,
                                             narrowest << level, 4, &halving)));
        if (level > 0)
            keel_append(discriminator, keel_batch_norm(context, narrowest << level, 1e-5, 0.1));
        keel_append(discriminator, keel_activation(context, leak));
    }
    keel_append(discriminator, keel_activation(context, flatten));
    keel_append(
        discriminator,
        with_small_weights(context, keel_linear(context, seen.height * seen.width * widest, 1)));
    return gan;
}

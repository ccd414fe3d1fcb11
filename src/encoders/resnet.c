/* He and others (2016), as transformers has it. */
#include "base/number.h"
#include "encoders/vision.h"
#include "models/assembly.h"
#include "models/config.h"
#include "os/path.h"

#define EPSILON 1e-5

enum {
    MOST_STAGES = 8,
    MOST_LAYERS_A_STAGE = 256,
    WIDEST = 1 << 16,
    NARROWING = 4, /* of a bottleneck */
    MOST_UNITS = 4
};

typedef struct resnet_settings {
    keel_transformer_spec spec; /* of which it has only the activation */
    int64_t stem_width, stages, widths[MOST_STAGES], depths[MOST_STAGES];
    bool has_bottlenecks, shrinks_first_stage, shrinks_before_window;
} resnet_settings;

static const keel_config_key keys[] = {
    KEEL_CONFIG_KEY("hidden_act", ACTIVATION, block.activation),
    {"embedding_size", KEEL_KEY_SIZE, offsetof(resnet_settings, stem_width)},
    {"downsample_in_first_stage", KEEL_KEY_SWITCH, offsetof(resnet_settings, shrinks_first_stage)},
    {"downsample_in_bottleneck", KEEL_KEY_SWITCH, offsetof(resnet_settings, shrinks_before_window)},
    {0},
};

/* A convolution, a batch norm, and any activation. */
typedef struct unit {
    const char *name;
    int64_t inputs, outputs, kernel, stride;
    keel_activation_function activation;
    keel_forward_function convolves, normalizes; /* those of the layers that it was built with */
} unit;

/* With stored statistics a norm is a factor and a shift for each channel. Moved into the weights,
 * they leave the backward pass no second copy of the pictures to keep, and no sums over it. */
static keel_tensor *convolve_folded(keel_module *convolution, keel_module *norm, keel_tensor *x) {
    keel_tensor *factor, *shift = keel_norm_of_constant(norm, NULL, &factor);
    keel_tensor *weight = keel_find_tensor(convolution, "weight");
    keel_window_options options = *(keel_window_options *)keel_module_state(convolution);
    options.bias = true;
    return keel_apply_conv(
        x,
        keel_reshape(keel_mul(keel_flatten(weight, 1, 3), keel_unsqueeze(factor, 1)), 4,
                     keel_sizes(weight)),
        shift, &options);
}

/* With no backward pass, it is cheaper to leave the weights alone: a plan then packs them once. */
static keel_tensor *run_unit(keel_module *self, keel_tensor *x) {
    const unit *own = keel_module_state(self);
    keel_module *convolution = keel_find_module(self, "convolution"),
                *norm = keel_find_module(self, "normalization");
    bool folds = convolution && norm && convolution->forward == own->convolves &&
                 norm->forward == own->normalizes && keel_is_training(self) &&
                 !keel_is_training(norm) &&
                 keel_requires_grad(keel_find_tensor(convolution, "weight"));
    x = folds ? convolve_folded(convolution, norm, x)
              : keel_forward(norm, keel_forward(convolution, x));
    return own->activation ? own->activation(x) : x;
}

static void add_unit(const keel_encoder *self, keel_module *parent, unit spec) {
    keel_context *context = keel_module_context(parent);
    keel_window_options options;
    keel_window_options_init(&options, sizeof options);
    options.bias = false;
    options.stride[0] = options.stride[1] = spec.stride;
    options.padding[0] = options.padding[1] = spec.kernel / 2;
    keel_module *module =
        keel_add_child(parent, spec.name, keel_layer_new(context, run_unit, &spec, sizeof spec));
    keel_module *convolution =
        keel_add_child(module, "convolution",
                       keel_conv2d(context, spec.inputs, spec.outputs, spec.kernel, &options));
    keel_module *norm = keel_add_child(module, "normalization",
                                       keel_batch_norm(context, spec.outputs, EPSILON, 0.1));
    if (!convolution || !norm)
        return;
    unit *own = keel_module_state(module);
    own->convolves = convolution->forward;
    own->normalizes = norm->forward;
    if (self->options.freezes_statistics)
        keel_suspend_training(norm, true);
}

static unit stem_of(const resnet_settings *settings) {
    return (unit){.name = "embedder.embedder",
                  .inputs = 3,
                  .outputs = settings->stem_width,
                  .kernel = 7,
                  .stride = 2,
                  .activation = settings->spec.block.activation};
}

/* The units of one residual layer. */
typedef struct layer {
    int count; /* on the main path; any shortcut follows them */
    bool has_shortcut;
    keel_activation_function activation;
    unit units[MOST_UNITS];
} layer;

/* In transformers, "hidden_act" does not reach the units inside a layer. */
static layer plan_layer(const resnet_settings *settings, int64_t stage, int64_t index) {
    static const char *const names[] = {"layer.0", "layer.1", "layer.2"};
    bool narrows = settings->has_bottlenecks;
    int64_t outputs = settings->widths[stage], inner = narrows ? outputs / NARROWING : outputs,
            inputs = index > 0   ? outputs
                     : stage > 0 ? settings->widths[stage - 1]
                                 : settings->stem_width,
            stride = index == 0 && (stage > 0 || settings->shrinks_first_stage) ? 2 : 1;
    layer plan = {.count = narrows ? 3 : 2,
                  .has_shortcut = inputs != outputs || stride > 1,
                  .activation = settings->spec.block.activation};
    for (int i = 0; i < plan.count; i++) {
        bool is_last = i == plan.count - 1;
        plan.units[i] =
            (unit){.name = names[i],
                   .inputs = i == 0 ? inputs : inner,
                   .outputs = is_last ? outputs : inner,
                   .kernel = narrows && i != 1 ? 1 : 3,
                   .stride = i == (narrows && !settings->shrinks_before_window) ? stride : 1,
                   .activation = is_last ? NULL : keel_relu};
    }
    plan.units[plan.count] = (unit){
        .name = "shortcut", .inputs = inputs, .outputs = outputs, .kernel = 1, .stride = stride};
    return plan;
}

static keel_tensor *run_layer(keel_module *self, keel_tensor *x) {
    const layer *plan = keel_module_state(self);
    keel_tensor *branch = x,
                *shortcut = plan->has_shortcut ? keel_run_child(self, "shortcut", x) : x;
    for (int i = 0; i < plan->count; i++)
        branch = keel_run_child(self, plan->units[i].name, branch);
    return plan->activation(keel_add(branch, shortcut));
}

typedef struct layer_path {
    char text[64];
} layer_path;

static layer_path path_of(int64_t stage, int64_t index) {
    layer_path path;
    keel_format(path.text, sizeof path.text, "resnet.encoder.stages.%d.layers.%d", (int)stage,
                (int)index);
    return path;
}

static void build(const keel_encoder *self, keel_module *root, bool has_head) {
    const resnet_settings *settings = keel_encoder_settings(self);
    keel_context *context = keel_module_context(root);
    add_unit(self, keel_add_child(root, "resnet", keel_module_new(context, NULL, 0)),
             stem_of(settings));
    for (int64_t stage = 0; stage < settings->stages; stage++)
        for (int64_t index = 0; index < settings->depths[stage]; index++) {
            layer plan = plan_layer(settings, stage, index);
            keel_module *module =
                keel_add_child(root, path_of(stage, index).text,
                               keel_layer_new(context, run_layer, &plan, sizeof plan));
            if (plan.has_shortcut)
                add_unit(self, module, plan.units[plan.count]);
            for (int i = 0; i < plan.count; i++)
                add_unit(self, module, plan.units[i]);
        }
    if (has_head)
        keel_add_picture_classifier(self, root, "classifier.1", self->info.width);
}

static keel_tensor *find_states(keel_encoder *self, keel_tensor *const *batch) {
    const resnet_settings *settings = keel_encoder_settings(self);
    keel_module *root = self->info.module;
    keel_window_options pooling;
    keel_window_options_init(&pooling, sizeof pooling);
    pooling.stride[0] = pooling.stride[1] = 2;
    pooling.padding[0] = pooling.padding[1] = 1;
    /* With gradients off, each result is released as soon as the next exists. */
    keel_scope scope = keel_scope_begin(self->object.context);
    keel_tensor *x = keel_hold(keel_apply_max_pool(
        keel_run_child(root, "resnet.embedder.embedder", keel_scale_pictures(self, batch[0])), 3,
        &pooling, NULL));
    keel_scope_end(scope);
    for (int64_t stage = 0; stage < settings->stages; stage++)
        for (int64_t index = 0; index < settings->depths[stage]; index++) {
            scope = keel_scope_begin(self->object.context);
            keel_module *module = keel_find_module(root, path_of(stage, index).text);
            keel_replace(&x, self->options.recompute ? keel_recompute(module, NULL, 1, &x)
                                                     : keel_forward(module, x));
            keel_scope_end(scope);
        }
    keel_tensor *states = keel_flatten(x, 1, 2);
    keel_release(x);
    return states;
}

static keel_tensor *embed(keel_encoder *self, keel_tensor *const *batch) {
    return keel_mean(find_states(self, batch), KEEL_AXES(1), false);
}

static void describe(keel_encoder *self, bool has_head) {
    const resnet_settings *settings = keel_encoder_settings(self);
    if (has_head) {
        self->info.last_layer = "classifier.1";
        self->info.feature_width = self->info.width;
        keel_add_encoder_pattern(self, KEEL_HEAD_PATTERNS, "classifier.*");
    }
    keel_add_encoder_pattern(self, KEEL_LAYER_PATTERNS, "resnet.embedder.*");
    for (int64_t stage = 0; stage < settings->stages; stage++)
        for (int64_t index = 0; index < settings->depths[stage]; index++)
            keel_add_encoder_pattern(self, KEEL_LAYER_PATTERNS, "%s.*", path_of(stage, index).text);
    keel_add_encoder_pattern(self, KEEL_NO_DECAY_PATTERNS, "*.bias");
    keel_add_encoder_pattern(self, KEEL_NO_DECAY_PATTERNS, "*.normalization.weight");
}

/* It also shrinks the picture's height and width by the unit's stride. */
static double operations_of(unit spec, int64_t sizes[2]) {
    for (int axis = 0; axis < 2; axis++)
        sizes[axis] = keel_divide_up(sizes[axis], spec.stride);
    return 2 * (double)(sizes[0] * sizes[1]) * (double)spec.inputs *
           (double)(spec.outputs * spec.kernel * spec.kernel);
}

static double count_operations(const resnet_settings *settings, const keel_picture_rules *rules) {
    int64_t sizes[] = {rules->height, rules->width};
    double total = operations_of(stem_of(settings), sizes);
    operations_of((unit){.stride = 2}, sizes);
    for (int64_t stage = 0; stage < settings->stages; stage++)
        for (int64_t index = 0; index < settings->depths[stage]; index++) {
            layer plan = plan_layer(settings, stage, index);
            if (plan.has_shortcut)
                total += operations_of(plan.units[plan.count], (int64_t[]){sizes[0], sizes[1]});
            for (int i = 0; i < plan.count; i++)
                total += operations_of(plan.units[i], sizes);
        }
    return total;
}

/* A number for each stage, in place of the usual four. Returns how many there are. */
static int64_t read_stages(keel_error *error, const char *source, const json_t *config,
                           const char *key, keel_range limits, int64_t *values) {
    const json_t *list = json_object_get(config, key);
    int64_t count = list ? (int64_t)json_array_size(list) : 4;
    bool is_sound = count >= 1 && count <= MOST_STAGES;
    for (int64_t i = 0; list && is_sound && i < count; i++) {
        values[i] = json_integer_value(json_array_get(list, (size_t)i));
        is_sound = values[i] >= limits.begin && values[i] <= limits.end;
    }
    if (!is_sound)
        keel_error_set(error, KEEL_ERROR_FORMAT,
                       "%s: \"%s\" must list 1 to %d numbers, each from %d to %d", source, key,
                       MOST_STAGES, (int)limits.begin, (int)limits.end);
    return count;
}

static void read_folder(keel_encoder *self, const char *folder, json_t *config,
                        keel_dictionary *weights) {
    keel_context *context = self->object.context;
    keel_path source = keel_join_path(folder, "config.json");
    const char *type =
        json_object_get(config, "layer_type") ? keel_json_text(config, "layer_type") : "bottleneck";
    resnet_settings *settings = keel_encoder_settings(self);
    *settings = (resnet_settings){.stem_width = 64,
                                  .widths = {256, 512, 1024, 2048},
                                  .depths = {3, 4, 6, 3},
                                  .has_bottlenecks = strcmp(type, "bottleneck") == 0};
    if (!settings->has_bottlenecks && strcmp(type, "basic") != 0)
        keel_error_set_lack(&context->error, source.text, "the layer type", type);
    keel_family family = {.model_type = "resnet",
                          .defaults.block = {.width = 1, .heads = 1, .activation = keel_relu},
                          .keys = keys,
                          .is_encoder = true};
    keel_read_family_config(&context->memory, source.text, config, &family, &settings->spec);
    settings->stages = read_stages(&context->error, source.text, config, "hidden_sizes",
                                   (keel_range){NARROWING, WIDEST}, settings->widths);
    if (read_stages(&context->error, source.text, config, "depths",
                    (keel_range){1, MOST_LAYERS_A_STAGE}, settings->depths) != settings->stages)
        keel_raise(context, KEEL_ERROR_FORMAT,
                   "%s: \"depths\" and \"hidden_sizes\" must be equally long", source.text);
    if (!keel_usable(context) || !keel_read_picture_rules(self, folder, config, "ConvNext"))
        return;
    self->base = self->info.family = "resnet";
    self->class_stem = "ResNet";
    self->info.width = self->info.embedding_width = settings->widths[settings->stages - 1];
    self->info.operations = count_operations(settings, &self->picture_rules);
}

static bool has_family(const char *model_type) {
    return strcmp(model_type, "resnet") == 0;
}

const keel_backbone keel_resnet_backbone = {.has_family = has_family,
                                            .settings_size = sizeof(resnet_settings),
                                            .unused_weights = (const char *const[]){NULL},
                                            .files = keel_vision_files,
                                            .read = read_folder,
                                            .build = build,
                                            .describe = describe,
                                            .states = find_states,
                                            .embed = embed};

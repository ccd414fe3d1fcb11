/* The embeddings of a table's features, after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
 *
 * A feature has only a few values in a row, too few to fill a vector. So here the batch is the last
 * axis, and the first product reads the result transposed. */
#include "base/number.h"
#include "models/table.h"
#include "nn/module.h"

#include <math.h>

enum {
    WAVE_MIXTURES = 3,  /* that a number gives beside itself */
    MOST_ONE_HOT = 9,   /* values of a category */
    EMBEDDING_WIDTH = 8 /* of a larger one, and of a text */
};

#define CATEGORY_DEVIATION 0.1
#define TEXT_DEVIATION 0.02

typedef struct inputs {
    int64_t numbers, categories;
} inputs;

/* Mixtures of cos(2 pi frequency x + phase), with all three learned. They let a network bend its
 * answer sharply along one number, as a tree does. A prediction may be for one row, so there the
 * waves are the last axis in memory. */
static keel_tensor *embed_numbers(keel_module *self, keel_tensor *columns) {
    int last = keel_is_training(self) ? 3 : 2;
    keel_tensor *frequency = keel_find_tensor(self, "frequency"),
                *numbers = keel_slice(columns, 1, 0, keel_size(frequency, 1), 1);
    keel_tensor *angles = keel_mul(keel_unsqueeze(keel_mul_scalar(numbers, 2 * M_PI), 5 - last),
                                   keel_unsqueeze(frequency, last));
    keel_tensor *waves =
        keel_cos(keel_add(angles, keel_unsqueeze(keel_find_tensor(self, "phase"), last)));
    return keel_flatten(
        keel_add(keel_matmul(keel_find_tensor(self, "mixture"), keel_transpose(waves, last, 3)),
                 keel_find_tensor(self, "offset")),
        1, 2);
}

/* A category of two values has one input, which is 1 or -1. */
static keel_tensor *embed_small(keel_module *self, keel_tensor *columns) {
    return keel_where(keel_eq(keel_index_select(columns, 1, keel_find_tensor(self, "sources")),
                              keel_find_tensor(self, "ids")),
                      keel_scalar(keel_module_context(self), 1),
                      keel_find_tensor(self, "otherwise"));
}

/* Ids [networks, a, b] to [networks, a, b, EMBEDDING_WIDTH]. */
static keel_tensor *look_up(keel_module *self, keel_tensor *ids) {
    keel_tensor *weight = keel_find_tensor(self, "weight");
    int64_t networks = keel_size(weight, 0), count = keel_size(weight, 1);
    keel_tensor *firsts =
        keel_reshape(keel_arange(keel_module_context(self), 0, networks * count, count, KEEL_I64),
                     KEEL_SHAPE(networks, 1, 1));
    return keel_mul(keel_apply_embedding(keel_add(ids, firsts), keel_flatten(weight, 0, 1)),
                    keel_apply_embedding(ids, keel_find_tensor(self, "gains")));
}

static keel_tensor *embed_large(keel_module *self, keel_tensor *columns) {
    keel_tensor *ids = keel_add(
        keel_cast(keel_index_select(columns, 1, keel_find_tensor(self, "sources")), KEEL_I64),
        keel_find_tensor(self, "starts"));
    return keel_flatten(keel_transpose(look_up(self, ids), 2, 3), 1, 2);
}

static keel_tensor *embed_text(keel_module *self, keel_tensor *rows) {
    const keel_table_lookup *text = keel_module_state(self);
    keel_tensor *ids = keel_cast(
        keel_add_scalar(keel_slice(rows, 2, text->first, text->first + text->slots, 1), 1),
        KEEL_I64);
    return keel_transpose(keel_mul_scalar(keel_sum(look_up(self, ids), KEEL_AXES(2), false),
                                          1 / sqrt((double)text->slots)),
                          1, 2);
}

static keel_tensor *embed(keel_module *self, keel_tensor *rows) {
    const inputs *sizes = keel_module_state(self);
    keel_memory *memory = &self->object.context->memory;
    keel_tensor **parts =
        keel_allocate_zeroed(memory, (size_t)self->members.count + 1, sizeof(keel_tensor *));
    if (!parts)
        return NULL;
    keel_tensor *columns = keel_contiguous(
        keel_transpose(keel_slice(rows, 2, 0, sizes->numbers + sizes->categories, 1), 1, 2));
    int count = 0;
    parts[count++] = keel_slice(columns, 1, 0, sizes->numbers, 1);
    for (int64_t i = 0; i < self->members.count; i++) {
        keel_module *child = self->members.items[i].child;
        if (child)
            parts[count++] = keel_forward(child, child->forward == embed_text ? rows : columns);
    }
    keel_tensor *joined = keel_concat(count, parts, 1);
    keel_free(memory, parts);
    return keel_mul(joined, keel_find_tensor(self, "scale"));
}

static int64_t add_numbers(const keel_blueprint *blueprint, keel_module *parent, int64_t networks,
                           int64_t count) {
    keel_context *context = blueprint->context;
    int64_t waves = keel_blueprint_size(blueprint, "waves");
    double bound = 1 / sqrt((double)waves);
    keel_module *own =
        keel_add_module(parent, "numbers", keel_module_new(context, embed_numbers, 0));
    keel_add_parameter(own, "frequency",
                       keel_normal(context, 0, keel_blueprint_real(blueprint, "frequency"),
                                   KEEL_F32, KEEL_SHAPE(networks, count, waves)));
    keel_add_parameter(
        own, "phase",
        keel_uniform(context, -M_PI, M_PI, KEEL_F32, KEEL_SHAPE(networks, count, waves)));
    keel_add_parameter(own, "mixture",
                       keel_uniform(context, -bound, bound, KEEL_F32,
                                    KEEL_SHAPE(networks, count, WAVE_MIXTURES, waves)));
    keel_add_parameter(
        own, "offset",
        keel_zeros(context, KEEL_F32, KEEL_SHAPE(networks, count, WAVE_MIXTURES, 1)));
    return count * (1 + WAVE_MIXTURES);
}

static keel_module *new_lookup(keel_context *context, keel_forward_function forward,
                               int64_t networks, int64_t ids, double deviation) {
    keel_module *own = keel_module_new(context, forward, sizeof(keel_table_lookup));
    keel_add_parameter(
        own, "weight",
        keel_normal(context, 0, deviation, KEEL_F32, KEEL_SHAPE(networks, ids, EMBEDDING_WIDTH)));
    keel_add_buffer(own, "gains", keel_ones(context, KEEL_F32, KEEL_SHAPE(ids, 1)));
    return own;
}

typedef KEEL_ARRAY(int64_t) integers;

static void add_list(keel_module *module, const char *name, integers *list, keel_dtype dtype,
                     int rank) {
    keel_context *context = keel_module_context(module);
    keel_add_buffer(
        module, name,
        keel_cast(keel_from_data(context, list->items, KEEL_I64, rank, (int64_t[]){list->count, 1}),
                  dtype));
}

static int64_t add_small(keel_module *parent, const json_t *sizes, int64_t first) {
    keel_context *context = keel_module_context(parent);
    keel_memory *memory = &context->memory;
    integers sources = {0}, ids = {0}, otherwise = {0};
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        int64_t size = json_integer_value(json_array_get(sizes, i));
        for (int64_t id = size == 2; size <= MOST_ONE_HOT && id < size; id++)
            (void)(KEEL_PUSH(memory, &sources, first + (int64_t)i) && KEEL_PUSH(memory, &ids, id) &&
                   KEEL_PUSH(memory, &otherwise, size == 2 ? -1 : 0));
    }
    if (sources.count > 0 && keel_usable(context)) {
        keel_module *own =
            keel_add_module(parent, "small", keel_module_new(context, embed_small, 0));
        add_list(own, "sources", &sources, KEEL_I64, 1);
        add_list(own, "ids", &ids, KEEL_F32, 2);
        add_list(own, "otherwise", &otherwise, KEEL_F32, 2);
    }
    keel_free(memory, sources.items);
    keel_free(memory, ids.items);
    keel_free(memory, otherwise.items);
    return sources.count;
}

static int64_t add_large(keel_module *parent, const json_t *sizes, int64_t first,
                         int64_t networks) {
    keel_context *context = keel_module_context(parent);
    keel_memory *memory = &context->memory;
    integers sources = {0}, starts = {0};
    int64_t ids = 0;
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        int64_t size = json_integer_value(json_array_get(sizes, i));
        if (size > MOST_ONE_HOT && KEEL_PUSH(memory, &sources, first + (int64_t)i) &&
            KEEL_PUSH(memory, &starts, ids))
            ids += size;
    }
    if (ids > 0 && keel_usable(context)) {
        keel_module *own = keel_add_module(
            parent, "large", new_lookup(context, embed_large, networks, ids, CATEGORY_DEVIATION));
        add_list(own, "sources", &sources, KEEL_I64, 1);
        add_list(own, "starts", &starts, KEEL_I64, 2);
    }
    keel_free(memory, sources.items);
    keel_free(memory, starts.items);
    return sources.count * EMBEDDING_WIDTH;
}

static int64_t add_texts(keel_module *parent, const json_t *texts, int64_t first,
                         int64_t networks) {
    keel_context *context = keel_module_context(parent);
    for (size_t i = 0; i < json_array_size(texts) && keel_usable(context); i++) {
        const json_t *text = json_array_get(texts, i);
        char name[32];
        keel_format(name, sizeof name, "text_%zu", i);
        keel_table_lookup *own = keel_module_state(keel_add_module(
            parent, name,
            new_lookup(context, embed_text, networks,
                       1 + json_integer_value(json_object_get(text, "buckets")), TEXT_DEVIATION)));
        int64_t slots = json_integer_value(json_object_get(text, "slots"));
        if (own)
            *own = (keel_table_lookup){.first = first, .slots = slots};
        first += slots;
    }
    return (int64_t)json_array_size(texts) * EMBEDDING_WIDTH;
}

/* The predictor has checked the sizes against the columns. */
keel_module *keel_table_inputs(const keel_blueprint *blueprint, int64_t networks, int64_t *width) {
    keel_context *context = blueprint->context;
    const json_t *features = json_object_get(blueprint->inputs, "features"),
                 *sizes = json_object_get(features, "categories");
    *width = 1;
    if (!features)
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT,
                         "%s: a table's model needs inputs with \"features\"", blueprint->source);
    keel_module *self = keel_module_new(context, embed, sizeof(inputs));
    inputs *own = keel_module_state(self);
    if (!own)
        return NULL;
    *own = (inputs){.numbers = json_integer_value(json_object_get(features, "numbers")),
                    .categories = (int64_t)json_array_size(sizes)};
    *width = own->numbers > 0 ? add_numbers(blueprint, self, networks, own->numbers) : 0;
    *width += add_small(self, sizes, own->numbers);
    *width += add_large(self, sizes, own->numbers, networks);
    *width += add_texts(self, json_object_get(features, "texts"), own->numbers + own->categories,
                        networks);
    keel_add_parameter(self, "scale",
                       keel_ones(context, KEEL_F32, KEEL_SHAPE(networks, *width, 1)));
    return self;
}

void keel_visit_table_lookups(keel_module *model, keel_module_visitor visit, void *user) {
    keel_visit_modules(model, "inputs.large", visit, user);
    keel_visit_modules(model, "inputs.text_*", visit, user);
}

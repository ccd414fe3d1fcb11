/* How far a table's model trusts each id. An embedding has so many weights of its own that it would
 * learn its few rows by heart before the rest of the network has learned anything. A gain below 1
 * slows it down. */
#include "models/table.h"
#include "tensor/tensor.h"

#include <math.h>

/* An n-gram has half of the full gain if it occurs so often. */
#define HALF_GAIN_OCCURRENCES 300.0
/* Added to a category's signal, since it may matter only together with another column. One of more
 * ids than the second has more to learn by heart, and gets less. */
#define LEAST_SIGNAL 5e-4
#define FEW_IDS 16.0

/* A row's target is a vector with one entry that is not 0: a 1 at its class, or its value. */
typedef struct training_rows {
    keel_context *context;
    int64_t count, width, class_count;
    const float *features, *values;
    const int64_t *classes;
} training_rows;

typedef struct group {
    const int64_t *rows;
    int64_t count;
    double *mean; /* of their targets */
} group;

static bool read_id(const training_rows *data, int64_t row, int64_t place, int64_t least,
                    int64_t size, int64_t *id) {
    float value = data->features[row * data->width + place];
    *id = value >= (float)least && value < (float)size ? (int64_t)value : INT64_MIN;
    return *id != INT64_MIN ||
           KEEL_REFUSE(data->context, KEEL_ERROR_INDEX,
                       "suit_table_model: row %" PRId64 " has the id %g, of %" PRId64, row,
                       (double)value, size);
}

static void fit_text(const training_rows *data, const keel_table_lookup *text, int64_t size,
                     double *gains) {
    for (int64_t row = 0, id; row < data->count; row++) {
        for (int64_t slot = 0; slot < text->slots; slot++) {
            if (!read_id(data, row, text->first + slot, -1, size - 1, &id))
                return;
            gains[id + 1] += id >= 0;
        }
    }
    for (int64_t id = 0; id < size; id++) {
        double repeats = fmax(gains[id] - 1, 0);
        gains[id] = repeats / (repeats + HALF_GAIN_OCCURRENCES);
    }
}

static int64_t entry_of(const training_rows *data, int64_t row) {
    return data->classes ? data->classes[row] : 0;
}

static double value_of(const training_rows *data, int64_t row) {
    return data->classes ? 1 : (double)data->values[row];
}

/* Of two groups' means. */
static double dot(const training_rows *data, const group *own, const group *other) {
    double total = 0;
    for (int64_t i = 0; i < own->count; i++)
        total += value_of(data, own->rows[i]) * other->mean[entry_of(data, own->rows[i])];
    return total / (double)own->count;
}

/* Makes `own` the group of those rows, and returns their squared distances from its mean. */
static double gather(const training_rows *data, const int64_t *rows, int64_t count, group *own) {
    for (int64_t i = 0; i < own->count; i++)
        own->mean[entry_of(data, own->rows[i])] = 0;
    *own = (group){.rows = rows, .count = count, .mean = own->mean};
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = value_of(data, rows[i]);
        own->mean[entry_of(data, rows[i])] += value / (double)count;
        squares += value * value;
    }
    return squares - (double)count * dot(data, own, own);
}

/* The variance of the ids' own effects on the target, over that of the noise; less two standard
 * errors. It compares each id with the mean of its two neighbours and not with that of all, since a
 * trend along the ids of a code is in the column's number already. `order` has the rows by id, up
 * to their `ends`, and `means` has room for three. */
static double find_signal(const training_rows *data, const int64_t *order, const int64_t *ends,
                          int64_t size, double *means) {
    group a = {.mean = means}, b = {.mean = means + data->class_count},
          c = {.mean = means + 2 * data->class_count};
    double within = 0, bends = 0, weights = 0, groups = 0;
    for (int64_t id = 0, first = 0; id < size; first = ends[id++]) {
        if (ends[id] == first)
            continue;
        group oldest = a;
        a = b;
        b = c;
        c = oldest;
        within += gather(data, order + first, ends[id] - first, &c);
        if (++groups < 3)
            continue;
        /* That of b - (a + c) / 2 is the noise's variance over this, and 1.5 times the effects'. */
        double weight = 1 / (1 / (double)b.count + 0.25 / (double)a.count + 0.25 / (double)c.count);
        bends += weight * (dot(data, &b, &b) - dot(data, &a, &b) - dot(data, &c, &b) +
                           (dot(data, &a, &a) + dot(data, &c, &c)) / 4 + dot(data, &a, &c) / 2);
        weights += weight;
    }
    if (groups < 3 || groups == (double)data->count || bends <= 0)
        return 0;
    double triples = groups - 2,
           noise = fmax(within / ((double)data->count - groups), 1e-12 * bends);
    return fmax(bends / noise - triples - 2 * sqrt(4 * triples), 0) / (1.5 * weights);
}

/* The share of an id's mean target that is no noise, as empirical Bayes has it. */
static void fit_category(const training_rows *data, int64_t place, int64_t size, double *gains) {
    keel_memory *memory = &data->context->memory;
    int64_t *ends = keel_allocate_zeroed(memory, (size_t)size + 1, sizeof *ends),
            *order = keel_allocate_zeroed(memory, (size_t)data->count, sizeof *order), id;
    double *means = keel_allocate_zeroed(memory, 3 * (size_t)data->class_count, sizeof *means);
    bool is_sound = ends && order && means;
    for (int64_t row = 0; is_sound && row < data->count; row++)
        if ((is_sound = read_id(data, row, place, 0, size, &id)))
            ends[id + 1]++;
    if (is_sound) {
        for (id = 0; id < size; id++) {
            gains[id] = (double)ends[id + 1];
            ends[id + 1] += ends[id];
        }
        for (int64_t row = 0; row < data->count; row++)
            order[ends[(int64_t)data->features[row * data->width + place]]++] = row;
        double few = fmin(FEW_IDS / (double)size, 1),
               signal = find_signal(data, order, ends, size, means) + LEAST_SIGNAL * few * few;
        for (id = 0; id < size; id++)
            gains[id] = gains[id] * signal / (gains[id] * signal + 1);
    }
    keel_free(memory, ends);
    keel_free(memory, order);
    keel_free(memory, means);
}

static void fit_categories(const training_rows *data, keel_module *large, int64_t ids,
                           double *gains) {
    keel_tensor *listed = keel_to_device(keel_find_tensor(large, "sources"), "cpu");
    const int64_t *sources = keel_data(listed),
                  *starts = keel_data(keel_to_device(keel_find_tensor(large, "starts"), "cpu"));
    for (int64_t i = 0, count = keel_numel(listed); sources && starts && i < count; i++) {
        int64_t end = i + 1 < count ? starts[i + 1] : ids;
        if (sources[i] < 0 || sources[i] >= data->width || starts[i] < 0 || end <= starts[i] ||
            end > ids)
            keel_raise(data->context, KEEL_ERROR_INDEX,
                       "suit_table_model: the model's list of categories is damaged");
        else
            fit_category(data, sources[i], end - starts[i], gains + starts[i]);
    }
}

static void fit_lookup(keel_module *root, const char *path, keel_module *module, void *user) {
    const training_rows *data = user;
    const keel_table_lookup *lookup = keel_module_state(module);
    keel_tensor *buffer = keel_find_tensor(module, "gains");
    int64_t ids = keel_numel(buffer);
    double *gains = keel_allocate_zeroed(&data->context->memory, (size_t)ids, sizeof *gains);
    if (!gains)
        return;
    if (lookup->slots > 0)
        fit_text(data, lookup, ids, gains);
    else
        fit_categories(data, module, ids, gains);
    keel_tensor *fitted =
        keel_cast(keel_from_data(data->context, gains, KEEL_F64, KEEL_SHAPE(ids, 1)), KEEL_F32);
    keel_assign(buffer, keel_to_device(fitted, keel_tensor_device(buffer)));
    keel_free(&data->context->memory, gains);
}

void keel_fit_table_gains(keel_module *model, keel_tensor *rows, keel_tensor *targets,
                          bool classifies) {
    keel_context *context = keel_tensor_context(rows);
    keel_device *device = keel_work_on(context, context->cpu);
    const void *held =
        keel_data(keel_contiguous(keel_cast(targets, classifies ? KEEL_I64 : KEEL_F32)));
    training_rows data = {.context = context,
                          .count = keel_size(rows, 0),
                          .width = keel_size(rows, 1),
                          .class_count = keel_size(keel_find_tensor(model, "head.bias"), 2),
                          .features = keel_data(keel_contiguous(keel_cast(rows, KEEL_F32))),
                          .values = classifies ? NULL : held,
                          .classes = classifies ? held : NULL};
    for (int64_t row = 0; data.classes && row < data.count && keel_usable(context); row++)
        if (data.classes[row] < 0 || data.classes[row] >= data.class_count)
            keel_raise(context, KEEL_ERROR_INDEX,
                       "suit_table_model: class %" PRId64 " is out of range for %" PRId64
                       " classes",
                       data.classes[row], data.class_count);
    for (int64_t row = 0; data.values && row < data.count && keel_usable(context); row++)
        if (!isfinite(data.values[row]))
            keel_raise(context, KEEL_ERROR_ARGUMENT,
                       "suit_table_model: the target of row %" PRId64 " is not finite", row);
    keel_visit_table_lookups(model, fit_lookup, &data);
    context->device = device;
}

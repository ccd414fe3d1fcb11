/* How far a table's model trusts each id. An embedding has so many weights of its own that it would
 * learn its few rows by heart before the rest of the network has learned anything. A gain below 1
 * slows it down. */
#include "models/table.h"
#include "tensor/tensor.h"

#include <math.h>

/* An n-gram has half of the full gain if it occurs so often. */
#define HALF_GAIN_OCCURRENCES 300.0
/* Added to a category's signal, since it may matter only together with another column. */
#define LEAST_SIGNAL 5e-4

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
    double *sum, square; /* of their targets, and its squared length */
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

/* The dot product of the sum of its targets with a vector. */
static double dot(const training_rows *data, const group *own, const double *vector) {
    double total = 0;
    for (int64_t i = 0; i < own->count; i++)
        total += value_of(data, own->rows[i]) * vector[entry_of(data, own->rows[i])];
    return total;
}

/* The variance of the ids' own effects on the target, over that of the noise; less one standard
 * error. It compares each id with the next and not with the mean of all, since a trend along the
 * ids of a code is in the column's number already. `order` has the rows by id, up to their `ends`.
 */
static double find_signal(const training_rows *data, const int64_t *order, const int64_t *ends,
                          int64_t size, double *sums) {
    group last = {.sum = sums}, next = {.sum = sums + data->class_count};
    double within = 0, between = 0, groups = 0, inverse_counts = 0;
    for (int64_t id = 0, first = 0; id < size; first = ends[id++]) {
        if (ends[id] == first)
            continue;
        for (int64_t i = 0; i < next.count; i++)
            next.sum[entry_of(data, next.rows[i])] = 0;
        next = (group){.rows = order + first, .count = ends[id] - first, .sum = next.sum};
        for (int64_t i = 0; i < next.count; i++) {
            double value = value_of(data, next.rows[i]);
            next.sum[entry_of(data, next.rows[i])] += value;
            within += value * value;
        }
        next.square = dot(data, &next, next.sum);
        double n = (double)next.count, m = (double)last.count;
        within -= next.square / n;
        if (last.count > 0)
            between += (next.square / (n * n) + last.square / (m * m) -
                        2 * dot(data, &next, last.sum) / (n * m)) /
                       (1 / n + 1 / m);
        groups++;
        inverse_counts += 1 / n;
        group spare = last;
        last = next;
        next = spare;
    }
    if (groups < 2 || groups == (double)data->count || between <= 0)
        return 0;
    double noise = fmax(within / ((double)data->count - groups), 1e-12 * between),
           ratio = between / (groups - 1) / noise;
    return fmax(ratio - 1 - sqrt(3 / (groups - 1)), 0) * inverse_counts / groups;
}

/* The share of an id's mean target that is no noise, as empirical Bayes has it. */
static void fit_category(const training_rows *data, int64_t place, int64_t size, double *gains) {
    keel_memory *memory = &data->context->memory;
    int64_t *ends = keel_allocate_zeroed(memory, (size_t)size + 1, sizeof *ends),
            *order = keel_allocate_zeroed(memory, (size_t)data->count, sizeof *order), id;
    double *sums = keel_allocate_zeroed(memory, 2 * (size_t)data->class_count, sizeof *sums);
    bool is_sound = ends && order && sums;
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
        double signal = find_signal(data, order, ends, size, sums) + LEAST_SIGNAL;
        for (id = 0; id < size; id++)
            gains[id] = gains[id] * signal / (gains[id] * signal + 1);
    }
    keel_free(memory, ends);
    keel_free(memory, order);
    keel_free(memory, sums);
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
    keel_visit_table_lookups(model, fit_lookup, &data);
    context->device = device;
}

#include "data/scaling.h"

#include "base/integer.h"
#include "data/messages.h"
#include "features/scale.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    VALUES_PER_PASS = 1 << 17,
    MOST_FEATURES = 4096,
    DWARFING_RATIO = 100 /* of deviations */
};

typedef struct moments {
    double mean, squares; /* the sum of the squared distances from the mean */
} moments;

json_t *keel_describe_mean(const keel_dataset *dataset, double mean) {
    return keel_json_number(keel_is_of_format_1(dataset) ? (float)mean : mean);
}

json_t *keel_describe_deviation(const keel_dataset *dataset, double variance) {
    double deviation = variance > 0 ? sqrt(variance) : 1;
    if (keel_is_of_format_1(dataset))
        deviation = isnormal((float)deviation) ? (float)deviation : 1;
    return keel_json_number(deviation);
}

bool keel_needs_f64(const keel_dataset *dataset, const json_t *mean, const json_t *deviation) {
    return deviation && !keel_is_of_format_1(dataset) &&
           !keel_f32_can_scale(json_number_value(mean), json_number_value(deviation));
}

keel_dtype keel_dtype_of_targets(const keel_dataset *dataset) {
    const json_t *means = keel_described(dataset->description, "outputs", "mean"),
                 *deviations = keel_described(dataset->description, "outputs", "deviation");
    return keel_needs_f64(dataset, json_array_get(means, 0), json_array_get(deviations, 0))
               ? KEEL_F64
               : KEEL_F32;
}

keel_tensor *keel_regressed_values(const keel_dataset *dataset, keel_tensor *targets) {
    keel_dtype dtype = keel_tensor_dtype(targets);
    bool has_more_digits = dtype == KEEL_F64 || dtype == KEEL_I64 || dtype == KEEL_I32;
    return has_more_digits && !keel_is_of_format_1(dataset) ? targets
                                                            : keel_cast(targets, KEEL_F32);
}

/* Chan's formula joins the moments of a piece to those of the `count` values before it. */
static void add_piece(moments *totals, double count, keel_tensor *piece) {
    keel_tensor *means = keel_cast(keel_mean(piece, KEEL_AXES(0), false), KEEL_F64);
    const double *mean = keel_data(means),
                 *variance =
                     keel_data(keel_cast(keel_variance(piece, KEEL_AXES(0), false, 0), KEEL_F64));
    double size = (double)keel_size(piece, 0);
    for (int64_t i = 0; mean && variance && i < keel_numel(means); i++) {
        double shift = mean[i] - totals[i].mean;
        totals[i].squares += size * (variance[i] + shift * shift * count / (count + size));
        totals[i].mean += shift * size / (count + size);
    }
}

static void describe(const keel_dataset *dataset, const moments *totals, int64_t width,
                     double count, const char *source, json_t *described) {
    keel_memory *memory = dataset->memory;
    json_t *means = json_array(), *deviations = json_array();
    for (int64_t i = 0; i < width && keel_sound(memory); i++) {
        if (!isfinite(totals[i].squares))
            (void)KEEL_BAD_DATA(memory, "%s: holds values too large to scale", source);
        keel_json_push(memory->error, means, keel_describe_mean(dataset, totals[i].mean));
        keel_json_push(memory->error, deviations,
                       keel_describe_deviation(dataset, totals[i].squares / count));
    }
    keel_json_set(memory->error, described, "mean", means);
    keel_json_set(memory->error, described, "deviation", deviations);
}

/* Leaves one scale for the whole, unless that would dwarf half the positions that vary, as a column
 * of Unix times would the measurements beside it. Gives the number of scales. */
static int64_t join_alike(moments *totals, int64_t width, double count) {
    moments whole = {0}; /* with the squares of `count` values, as each position has */
    for (int64_t i = 0; i < width; i++)
        whole.mean += (totals[i].mean - whole.mean) / (double)(i + 1);
    for (int64_t i = 0; i < width; i++)
        whole.squares +=
            (totals[i].squares + count * pow(totals[i].mean - whole.mean, 2)) / (double)width;
    int64_t varying = 0, dwarfed = 0;
    for (int64_t i = 0; i < width; i++) {
        varying += totals[i].squares > 0;
        dwarfed += totals[i].squares > 0 &&
                   totals[i].squares * DWARFING_RATIO * DWARFING_RATIO < whole.squares;
    }
    if (dwarfed > 0 && 2 * dwarfed >= varying)
        return width;
    *totals = whole;
    return 1;
}

bool keel_fit_scaling(const keel_dataset *dataset, int index, bool per_position, const char *source,
                      json_t *described) {
    keel_loader *data = dataset->splits[KEEL_SPLIT_TRAIN];
    keel_tensor *batch[2], *rows = dataset->training_rows, *origin = NULL;
    keel_loader *pieces = keel_loader_in_order(data, rows, 1);
    if (!keel_loader_next(pieces, batch)) {
        keel_loader_free(pieces);
        return false;
    }
    keel_context *context = keel_tensor_context(batch[index]);
    keel_memory *memory = keel_context_memory(context);
    bool is_measured = keel_tensor_dtype(batch[index]) != KEEL_U8 && !keel_is_of_format_1(dataset),
         may_join = !per_position && is_measured && keel_size(batch[index], -1) <= MOST_FEATURES;
    int64_t width = per_position || may_join ? keel_size(batch[index], -1) : 1,
            row_size = keel_numel(batch[index]);
    /* Sums around a value of each position keep their digits, however far it lies from 0. */
    if (is_measured)
        origin = keel_clone(keel_cast(
            keel_slice(keel_reshape(batch[index], KEEL_SHAPE(-1, width)), 0, 0, 1, 1), KEEL_F64));
    keel_loader_free(pieces);
    pieces = keel_loader_in_order(data, rows, keel_divide_up(VALUES_PER_PASS, row_size));
    moments *totals = keel_allocate_zeroed(memory, (size_t)width, sizeof *totals);
    double count = 0;
    while (totals && keel_loader_next(pieces, batch)) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *piece = keel_reshape(batch[index], KEEL_SHAPE(-1, width));
        add_piece(totals, count, origin ? keel_sub(piece, origin) : piece);
        count += (double)keel_size(piece, 0);
        keel_scope_end(scope);
    }
    keel_loader_free(pieces);
    const double *origins = totals && origin ? keel_data(origin) : NULL;
    for (int64_t i = 0; origins && i < width; i++)
        totals[i].mean += origins[i];
    if (totals)
        describe(dataset, totals, may_join ? join_alike(totals, width, count) : width, count,
                 source, described);
    keel_free(memory, totals);
    return keel_sound(memory);
}

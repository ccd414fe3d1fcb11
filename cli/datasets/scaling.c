#include "datasets/scaling.h"

#include "base/integer.h"
#include "datasets/messages.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    VALUES_PER_PASS = 1 << 17
};

typedef struct moments {
    double mean, squares; /* the sum of the squared distances from the mean */
} moments;

double keel_usable_deviation(double variance) {
    return variance > 0 && isnormal((float)sqrt(variance)) ? (float)sqrt(variance) : 1;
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

static keel_loader *in_pieces(keel_loader *data, keel_tensor *rows, int64_t batch_size) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = batch_size;
    options.shuffle = false;
    options.rows = rows;
    return keel_loader_over(data, &options);
}

static void describe(keel_memory *memory, const moments *totals, int64_t width, double count,
                     const char *source, json_t *described) {
    json_t *means = json_array(), *deviations = json_array();
    for (int64_t i = 0; i < width && keel_sound(memory); i++) {
        if (!isfinite(totals[i].squares))
            (void)KEEL_BAD_DATA(memory, "%s: holds values too large to scale", source);
        keel_json_push(memory->error, means, keel_json_number((float)totals[i].mean));
        keel_json_push(memory->error, deviations,
                       json_real(keel_usable_deviation(totals[i].squares / count)));
    }
    keel_json_set(memory->error, described, "mean", means);
    keel_json_set(memory->error, described, "deviation", deviations);
}

bool keel_fit_scaling(keel_loader *data, int index, keel_tensor *rows, bool per_position,
                      const char *source, json_t *described) {
    keel_tensor *batch[2];
    keel_loader *pieces = in_pieces(data, rows, 1);
    if (!keel_loader_next(pieces, batch))
        return false;
    keel_context *context = keel_tensor_context(batch[index]);
    keel_memory *memory = keel_context_memory(context);
    int64_t width = per_position ? keel_size(batch[index], -1) : 1,
            row_size = keel_numel(batch[index]);
    keel_loader_free(pieces);
    pieces = in_pieces(data, rows, keel_divide_up(VALUES_PER_PASS, row_size));
    moments *totals = keel_allocate_zeroed(memory, (size_t)width, sizeof *totals);
    double count = 0;
    while (totals && keel_loader_next(pieces, batch)) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *piece = keel_reshape(batch[index], KEEL_SHAPE(-1, width));
        add_piece(totals, count, piece);
        count += (double)keel_size(piece, 0);
        keel_scope_end(scope);
    }
    keel_loader_free(pieces);
    if (totals)
        describe(memory, totals, width, count, source, described);
    keel_free(memory, totals);
    return keel_sound(memory);
}

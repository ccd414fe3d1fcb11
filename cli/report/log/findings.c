#include "report/log/findings.h"

#include "base/integer.h"
#include "report/statistics.h"

#include <math.h>

enum {
    WINDOW = 20,
    SMOOTH_POINTS = 7,
    FEWEST_BEFORE = 3
};

/* How far a spike stands above the points before it: in parts of their median, above the highest;
 * and in their median deviations, above the median. */
#define LOSS_MARGIN 0.2
#define OTHER_MARGIN 1.0
#define DEVIATIONS 10.0
#define FALL_MARGIN 0.5

/* The longest series in that role; or -1. */
static int64_t find_role(const keel_log_history *history, keel_role role) {
    int64_t best = -1;
    for (int64_t i = 0; i < history->series.count; i++)
        if (history->series.items[i].role == role &&
            (best < 0 ||
             history->series.items[i].points.count > history->series.items[best].points.count))
            best = i;
    return best;
}

static double seconds_in_unit(const keel_log_history *history, int64_t number) {
    double unit = history->series.items[number].unit;
    return unit > 0 ? unit : keel_unit_in_name(keel_vocabulary_span(&history->names, number));
}

/* The median passes over the slow steps at the start, and those that include an evaluation. */
static double typical_value(keel_memory *memory, const keel_log_history *history, int64_t number) {
    if (number < 0)
        return NAN;
    const keel_points *points = &history->series.items[number].points;
    double *values = keel_allocate_zeroed(memory, (size_t)points->count + 1, sizeof *values);
    int64_t count = 0;
    for (int64_t i = 0; values && i < points->count; i++)
        if (points->items[i].y > 0 && isfinite(points->items[i].y))
            values[count++] = points->items[i].y;
    double median = values ? keel_median_of(values, count) : NAN;
    keel_free(memory, values);
    return median;
}

typedef struct rise {
    double slope;  /* for each step; or NaN */
    double growth; /* the ratio of its end to its start */
    int64_t restarts;
} rise;

/* Over the longest stretch in which a counter does not start again, to where its last step was
 * first reached. */
static rise rise_of(const keel_points *points) {
    rise best = {NAN, NAN};
    double longest = 0;
    for (int64_t i = 1, first = 0; i < points->count; i++) {
        keel_point point = points->items[i], before = points->items[i - 1];
        if (!(point.y >= before.y) || point.x < before.x) {
            first = i;
            best.restarts++;
        }
        keel_point start = points->items[first];
        if (point.x > before.x && point.x - start.x > longest && point.y > start.y) {
            longest = point.x - start.x;
            best.slope = (point.y - start.y) / longest;
            best.growth = point.y / start.y;
        }
    }
    return best;
}

static double seconds_by_role(keel_memory *memory, const keel_log_history *history,
                              keel_role role) {
    int64_t number = find_role(history, role);
    if (number < 0)
        return NAN;
    const keel_points *points = &history->series.items[number].points;
    double unit = seconds_in_unit(history, number);
    rise found = rise_of(points);
    if (found.restarts <= points->count / 10 &&
        (role == KEEL_ROLE_CLOCK || found.growth > 1.5 || points->items[0].y > 1e9))
        return unit * found.slope;
    /* It is no clock, so it is the time of one epoch or, if that short, of one step. */
    return history->axis == KEEL_BY_EPOCH || unit < 1
               ? unit * typical_value(memory, history, number)
               : NAN;
}

/* Of one step or epoch, whichever the axis counts. */
static double seconds_by_clocks(keel_memory *memory, const keel_log_history *history) {
    double seconds = seconds_by_role(memory, history, KEEL_ROLE_CLOCK);
    if (isnan(seconds))
        seconds = seconds_by_role(memory, history, KEEL_ROLE_TIME);
    return isnan(seconds) ? rise_of(&history->timestamps).slope : seconds;
}

/* A rate that the log states is better than one worked out from it. */
keel_throughput keel_find_throughput(keel_memory *memory, const keel_log_history *history) {
    keel_throughput throughput = {
        typical_value(memory, history, find_role(history, KEEL_ROLE_SAMPLE_RATE)),
        typical_value(memory, history, find_role(history, KEEL_ROLE_TOKEN_RATE)),
        typical_value(memory, history, find_role(history, KEEL_ROLE_STEP_RATE)), NAN};
    int64_t step_time = find_role(history, KEEL_ROLE_STEP_TIME);
    if (isnan(throughput.steps) && step_time >= 0)
        throughput.steps =
            1 / (seconds_in_unit(history, step_time) * typical_value(memory, history, step_time));
    double by_clocks =
        history->axis == KEEL_BY_RECORD ? NAN : 1 / seconds_by_clocks(memory, history);
    if (history->axis == KEEL_BY_EPOCH)
        throughput.epochs = by_clocks;
    else if (isnan(throughput.steps))
        throughput.steps = by_clocks;
    int64_t samples = find_role(history, KEEL_ROLE_SAMPLES);
    if (isnan(throughput.samples) && samples >= 0)
        throughput.samples =
            rise_of(&history->series.items[samples].points).slope *
            (history->axis == KEEL_BY_EPOCH ? throughput.epochs : throughput.steps);
    if (isnan(throughput.samples))
        throughput.samples =
            throughput.steps *
            typical_value(memory, history, find_role(history, KEEL_ROLE_BATCH_SIZE));
    return throughput;
}

/* Whether the point stands out from those before it. `*level` gets their median. */
static bool stands_out(const keel_points *points, int64_t at, double margin, double *level) {
    double before[WINDOW], highest = -INFINITY, lowest = INFINITY, value = points->items[at].y;
    int64_t count = 0;
    for (int64_t i = at - 1; i >= keel_larger(at - WINDOW, 0); i--) {
        double earlier = points->items[i].y;
        if (!isfinite(earlier))
            continue;
        if (earlier >= value)
            return false;
        before[count++] = earlier;
        highest = fmax(highest, earlier);
        lowest = fmin(lowest, earlier);
    }
    if (count < FEWEST_BEFORE || !isfinite(value) || value <= highest + margin * fmax(lowest, 0))
        return false;
    *level = keel_median_of(before, count);
    for (int64_t i = 0; i < count; i++)
        before[i] = fabs(before[i] - *level);
    /* A curve that falls steeply deviates much, so three times its level is always enough. */
    return value > highest + margin * fabs(*level) &&
           (value > *level + DEVIATIONS * keel_median_of(before, count) ||
            (lowest > 0 && value > 3 * highest));
}

/* A smooth curve can jump far and still stay under the points that the window starts with. */
static bool breaks_a_fall(const keel_points *points, int64_t at) {
    const keel_point *point = &points->items[at];
    for (int64_t i = 1; i < keel_smaller(at, SMOOTH_POINTS); i++)
        if (!(point[-i].y < point[-i - 1].y))
            return false;
    return isfinite(point->y) && point->y > point[-1].y + FALL_MARGIN * fabs(point[-1].y) &&
           point->y > point[-FEWEST_BEFORE].y;
}

static bool comes_back(const keel_points *points, int64_t at, double level) {
    for (int64_t i = at + 1; i < keel_smaller(at + 1 + WINDOW, points->count); i++)
        if (!(points->items[i].y > (level + points->items[at].y) / 2) || isinf(points->items[i].y))
            return true;
    return false;
}

/* A loss that jumps is always news. Others, such as a rate or a loss scale, may just be set anew.
 */
keel_spikes keel_find_spikes(const keel_log_series *series) {
    keel_spikes spikes = {0};
    bool is_loss = series->role == KEEL_ROLE_LOSS;
    const keel_points *points = &series->points;
    for (int64_t i = FEWEST_BEFORE, latest = 0; i < points->count; i++) {
        double level;
        bool is_spike =
            is_loss ? stands_out(points, i, LOSS_MARGIN, &level) || breaks_a_fall(points, i)
                    : stands_out(points, i, OTHER_MARGIN, &level) && comes_back(points, i, level);
        if (!is_spike)
            continue;
        /* A rise over several points is one spike. */
        if (i > latest + 1 && spikes.count++ < KEEL_LISTED_SPIKES)
            spikes.first[spikes.count - 1] = points->items[i];
        latest = i;
    }
    return spikes;
}

/* Values at the start that are not finite only hold the place of the first real one. */
static bool stops_being_finite(const keel_log_series *series) {
    int64_t leading = 0;
    while (leading < series->points.count && !isfinite(series->points.items[leading].y))
        leading++;
    return series->nonfinite > 0 &&
           (leading < series->nonfinite || leading == series->points.count);
}

/* Only a loss tells, if there is one: with loss scaling, an infinite gradient norm is routine. */
int64_t keel_find_divergence(const keel_log_history *history) {
    bool has_loss = find_role(history, KEEL_ROLE_LOSS) >= 0;
    int64_t first = -1;
    for (int64_t i = 0; i < history->series.count; i++) {
        const keel_log_series *series = &history->series.items[i];
        const keel_points *points = &series->points;
        bool tells = has_loss ? series->role == KEEL_ROLE_LOSS
                              : series->role < KEEL_ROLE_CLOCK && !series->is_stray &&
                                    series->nonfinite < points->count &&
                                    !isfinite(points->items[points->count - 1].y);
        if (tells && stops_being_finite(series) &&
            (first < 0 ||
             series->first_nonfinite.step < history->series.items[first].first_nonfinite.step))
            first = i;
    }
    return first;
}

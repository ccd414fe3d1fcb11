#include "watch/summary.h"

#include "base/grid.h"
#include "report/statistics.h"

#include <math.h>

static const struct {
    const char *key, *label;
    int decimals;
} figures[KEEL_COST_FIGURES] = {{"wall_s", "wall (s)", 3},
                                {"user_s", "user (s)", 3},
                                {"system_s", "system (s)", 3},
                                {"peak_rss_mb", "peak memory (MB)", 1},
                                {"peak_gpu_mb", "peak GPU memory (MB)", 1}};

static int64_t counted_runs(const keel_costs *runs) {
    return runs->count - (runs->count > 1 && runs->items[runs->count - 1].exit_code != 0);
}

/* The deviation is that of a sample, and so NaN for a single run. */
static keel_statistics spread_of(const keel_costs *runs, int figure) {
    keel_moments moments = {0};
    for (int64_t i = 0; i < counted_runs(runs); i++)
        keel_moments_add(&moments, runs->items[i].figures[figure]);
    return keel_statistics_of(moments);
}

keel_cost keel_overall_cost(const keel_costs *runs) {
    keel_cost overall = runs->items[runs->count - 1];
    for (int i = 0; i < KEEL_COST_FIGURES; i++)
        overall.figures[i] =
            i < KEEL_PEAK_RSS_MB ? spread_of(runs, i).mean : spread_of(runs, i).max;
    return overall;
}

static bool append_duration(keel_memory *memory, keel_text *out, double seconds) {
    long whole = lround(seconds);
    if (whole < 120)
        return keel_text_append(memory, out, "%.2f s", seconds);
    if (whole < 3600)
        return keel_text_append(memory, out, "%ld min %ld s", whole / 60, whole % 60);
    return keel_text_append(memory, out, "%ld h %ld min", whole / 3600, whole / 60 % 60);
}

static bool append_ending(keel_memory *memory, keel_text *out, const keel_cost *cost) {
    if (cost->signal)
        return keel_text_append(memory, out, "failed on signal %d (%s)", cost->signal,
                                strsignal(cost->signal));
    if (cost->exit_code)
        return keel_text_append(memory, out, "failed with exit code %d", cost->exit_code);
    return keel_text_append(memory, out, "finished");
}

bool keel_append_cost(keel_memory *memory, keel_text *out, const keel_cost *cost) {
    const double *values = cost->figures;
    return append_ending(memory, out, cost) && keel_text_append(memory, out, " after ") &&
           append_duration(memory, out, values[KEEL_WALL_SECONDS]) &&
           keel_text_append(memory, out, "; user %.2f s, system %.2f s, peak memory %.1f MB",
                            values[KEEL_USER_SECONDS], values[KEEL_SYSTEM_SECONDS],
                            values[KEEL_PEAK_RSS_MB]) &&
           (isnan(values[KEEL_PEAK_GPU_MB]) ||
            keel_text_append(memory, out, ", on GPUs %.1f MB", values[KEEL_PEAK_GPU_MB]));
}

bool keel_append_spreads(keel_memory *memory, keel_text *out, const keel_costs *runs) {
    keel_grid grid = {"lrrrr"};
    int64_t count = counted_runs(runs);
    keel_grid_add(memory, &grid, "%ld run%s", (long)count, count == 1 ? "" : "s");
    keel_grid_add_headings(memory, &grid, "mean|stdev|min|max");
    for (int i = 0; i < KEEL_COST_FIGURES; i++) {
        keel_statistics row = spread_of(runs, i);
        if (isnan(row.max))
            continue;
        keel_grid_add(memory, &grid, "%s", figures[i].label);
        const double cells[] = {row.mean, row.spread, row.min, row.max};
        for (int j = 0; j < KEEL_COUNT(cells); j++)
            keel_grid_add(memory, &grid, isnan(cells[j]) ? "-" : "%.*f", figures[i].decimals,
                          cells[j]);
    }
    bool appended = keel_append_grid(memory, out, &grid);
    keel_grid_free(memory, &grid);
    return appended;
}

json_t *keel_describe_cost(keel_error *error, const keel_cost *cost) {
    json_t *object = json_object();
    keel_json_set(error, object, "exit_code", json_integer(cost->exit_code));
    for (int i = 0; i < KEEL_COST_FIGURES; i++)
        keel_json_set(error, object, figures[i].key, keel_json_number(cost->figures[i]));
    keel_json_set(error, object, "signal", cost->signal ? json_integer(cost->signal) : json_null());
    return object;
}

json_t *keel_describe_repeats(keel_error *error, const keel_costs *runs) {
    keel_cost overall = keel_overall_cost(runs);
    json_t *object = keel_describe_cost(error, &overall), *list = json_array();
    json_t *spreads = json_object();
    for (int64_t i = 0; i < runs->count; i++)
        keel_json_push(error, list, keel_describe_cost(error, &runs->items[i]));
    for (int i = 0; i < KEEL_COST_FIGURES; i++) {
        keel_statistics row = spread_of(runs, i);
        keel_json_set(error, spreads, figures[i].key,
                      json_pack("{so so so so}", "mean", keel_json_number(row.mean), "stdev",
                                keel_json_number(row.spread), "min", keel_json_number(row.min),
                                "max", keel_json_number(row.max)));
    }
    keel_json_set(error, object, "spread", spreads);
    keel_json_set(error, object, "runs", list);
    return object;
}

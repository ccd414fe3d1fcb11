/* How a profile is given. */
#include "base/integer.h"
#include "report/views.h"

#include <inttypes.h>
#include <math.h>

#define MILLISECOND 1e6
#define MEGABYTE 1e6

static const struct {
    const char *key, *list, *noun, *label;
} kinds[KEEL_WORK_KINDS] = {{"kernels", NULL, "kernel", "kernels"},
                            {"memcpy", NULL, "copy", "copies"},
                            {"memset", NULL, "memset", "memsets"},
                            {"api", "top_api", "API call", "API calls"},
                            {"ops", "top_ops", "op, with those inside it", "ops"},
                            {"ranges", "top_ranges", "range", "ranges"}};

static const char *name_of(const keel_tally *tally, int64_t row) {
    return keel_vocabulary_text(&tally->names, tally->rows.items[row].name);
}

static double bytes_of(const keel_tally *tally, keel_amount amount) {
    return tally->has_bytes || amount.count == 0 ? amount.bytes : NAN;
}

static double span_of(const keel_profile_totals *profile) {
    return profile->has_span ? (profile->last_end - profile->first_start) / MILLISECOND : NAN;
}

static double step_time(const keel_profile_totals *profile) {
    return profile->steps.count > 0 ? profile->steps.time / profile->steps.count / MILLISECOND
                                    : NAN;
}

static bool has_gpu_work(const keel_profile_totals *profile) {
    for (int kind = 0; kind <= KEEL_WORK_FILL; kind++)
        if (profile->tallies[kind].rows.count > 0 || profile->tallies[kind].has_left_out)
            return true;
    return false;
}

static bool matches_nothing(const keel_profile_totals *profile) {
    bool has_left_out = false;
    for (int kind = 0; kind < KEEL_WORK_KINDS; kind++) {
        if (profile->tallies[kind].rows.count > 0)
            return false;
        has_left_out |= profile->tallies[kind].has_left_out;
    }
    return has_left_out;
}

static void add_traffic_row(keel_page *page, keel_grid *grid, const keel_tally *tally,
                            keel_amount amount) {
    keel_grid_add(page->memory, grid, "%.0f", amount.count);
    keel_grid_add(page->memory, grid, "%.3f", amount.time / MILLISECOND);
    if (tally->has_bytes)
        keel_grid_add(page->memory, grid, "%.3f", amount.bytes / MEGABYTE);
    else
        keel_grid_add(page->memory, grid, "%s", "");
    if (tally->has_bytes && amount.time > 0)
        keel_grid_add(page->memory, grid, "%.2f", amount.bytes / amount.time);
    else
        keel_grid_add(page->memory, grid, "%s", "");
}

static void show_totals(keel_page *page, const keel_profile_totals *profile) {
    keel_grid grid = {"lrrrr"};
    keel_grid_add_headings(page->memory, &grid, "|count|ms|MB|GB/s");
    for (int kind = 0; kind <= KEEL_WORK_API; kind++) {
        const keel_tally *tally = &profile->tallies[kind];
        if (tally->rows.count == 0)
            continue;
        keel_grid_add(page->memory, &grid, "%s", kinds[kind].label);
        add_traffic_row(page, &grid, tally, tally->total);
        for (int64_t i = 0; kind == KEEL_WORK_COPY && i < tally->rows.count; i++) {
            keel_grid_add(page->memory, &grid, "  %s", name_of(tally, i));
            add_traffic_row(page, &grid, tally, tally->rows.items[i].amount);
        }
    }
    if (grid.starts.count > (int64_t)strlen(grid.alignment))
        keel_page_table(page, &grid, NULL);
    keel_grid_free(page->memory, &grid);
}

/* Kernels and calls add up to their total. Ops and ranges nest, so the span is their measure. */
static void show_top(keel_page *page, const keel_profile_totals *profile, keel_work_kind kind) {
    const keel_tally *tally = &profile->tallies[kind];
    int64_t count = keel_smaller(tally->rows.count, page->top);
    double *shares = keel_allocate_zeroed(page->memory, (size_t)count + 1, sizeof *shares);
    bool nests = kind >= KEEL_WORK_OP && profile->has_span;
    double whole = nests ? span_of(profile) * MILLISECOND : tally->total.time;
    keel_grid grid = {"rrrrl"};
    keel_grid_add_headings(page->memory, &grid, nests ? "of span|ms|count" : "share|ms|count");
    keel_grid_add(page->memory, &grid, "mean us");
    keel_grid_add(page->memory, &grid, "%s (%" PRId64 " of %" PRId64 ")", kinds[kind].noun, count,
                  tally->rows.count);
    for (int64_t i = 0; shares && i < count; i++) {
        keel_amount amount = tally->rows.items[i].amount;
        shares[i] = whole > 0 ? amount.time / whole : 0;
        keel_grid_add(page->memory, &grid, "%.1f%%", 100 * shares[i]);
        keel_grid_add(page->memory, &grid, "%.3f", amount.time / MILLISECOND);
        keel_grid_add(page->memory, &grid, "%.0f", amount.count);
        keel_grid_add(page->memory, &grid, "%.1f", amount.time / fmax(amount.count, 1) / 1e3);
        keel_page_add_name(page, &grid, name_of(tally, i));
    }
    keel_page_table(page, &grid, shares);
    keel_free(page->memory, shares);
}

static void show_gpus(keel_page *page, const keel_activity *activity) {
    int64_t count = activity->gpus.count;
    keel_series *series = keel_allocate_zeroed(page->memory, (size_t)count, sizeof *series);
    keel_number_text *names = keel_allocate_zeroed(page->memory, (size_t)count, sizeof *names);
    keel_grid grid = {"lrrrl"};
    keel_grid_add_headings(page->memory, &grid, "|span ms|busy ms|idle|busy over time");
    for (int64_t i = 0; series && names && i < count; i++) {
        const keel_gpu_use *gpu = &activity->gpus.items[i];
        double span = gpu->whole.end - gpu->whole.start;
        keel_format(names[i].text, sizeof names[i].text, "GPU %" PRId64 ", %% busy",
                    gpu->whole.device);
        series[i] = (keel_series){names[i].text, "busy", gpu->busy, "ms"};
        keel_grid_add(page->memory, &grid, "GPU %" PRId64, gpu->whole.device);
        keel_grid_add(page->memory, &grid, "%.3f", span / MILLISECOND);
        keel_grid_add(page->memory, &grid, "%.3f", (span - gpu->whole.idle) / MILLISECOND);
        keel_grid_add(page->memory, &grid, "%s%.1f%%", activity->is_estimate ? "about " : "",
                      span > 0 ? 100 * gpu->whole.idle / span : 0);
        keel_page_add_sparkline(page, &grid, &gpu->busy, KEEL_SPARK_PERCENT);
    }
    keel_page_table(page, &grid, NULL);
    keel_page_charts(page, series, series && names ? count : 0);
    keel_free(page->memory, series);
    keel_free(page->memory, names);
}

static void show(keel_page *page, const keel_file_report *report) {
    const keel_profile_totals *profile = &report->profile;
    keel_page_heading(page, "%s: profile (%s)", report->name, profile->format);
    if (profile->has_span)
        keel_page_note(page, "%" PRId64 " event%s over %.3f ms.", profile->events,
                       keel_plural(profile->events), span_of(profile));
    if (profile->steps.count > 0)
        keel_page_note(page, "%.0f profiled step%s of %.3f ms on average.", profile->steps.count,
                       profile->steps.count == 1 ? "" : "s", step_time(profile));
    if (profile->peak_allocated > 0)
        keel_page_note(page, "At most %.3f MB were allocated.", profile->peak_allocated / MEGABYTE);
    if (!has_gpu_work(profile))
        keel_page_note(page, "This profile has no GPU work: no kernel and no copy.");
    else if (profile->activity.gpus.count == 0)
        keel_page_note(page,
                       "A summary does not tell when the GPU was idle; the SQLite export does.");
    if (matches_nothing(profile))
        keel_page_note(page, "No name matches.");
    show_totals(page, profile);
    if (profile->activity.gpus.count > 0)
        show_gpus(page, &profile->activity);
    static const keel_work_kind listed[] = {KEEL_WORK_KERNEL, KEEL_WORK_OP, KEEL_WORK_API,
                                            KEEL_WORK_RANGE};
    for (int i = 0; i < KEEL_COUNT(listed); i++)
        if (profile->tallies[listed[i]].rows.count > 0)
            show_top(page, profile, listed[i]);
}

static void put_amount(keel_memory *memory, json_t *object, const keel_tally *tally,
                       keel_amount amount, bool with_bytes) {
    keel_put_number(memory, object, "count", amount.count);
    if (with_bytes)
        keel_put_number(memory, object, "bytes", bytes_of(tally, amount));
    keel_put_number(memory, object, "total_ms", amount.time / MILLISECOND);
}

static void put_top(keel_memory *memory, json_t *list, const keel_tally *tally, int64_t top) {
    for (int64_t i = 0; i < keel_smaller(tally->rows.count, top); i++) {
        json_t *row = keel_push_object(memory, list);
        keel_put_text(memory, row, "name", name_of(tally, i));
        put_amount(memory, row, tally, tally->rows.items[i].amount, false);
    }
}

static void describe_kind(keel_memory *memory, const keel_profile_totals *profile,
                          keel_work_kind kind, json_t *object) {
    const keel_tally *tally = &profile->tallies[kind];
    bool moves_bytes = kind == KEEL_WORK_COPY || kind == KEEL_WORK_FILL;
    put_amount(memory, object, tally, tally->total, moves_bytes);
    if (!moves_bytes)
        keel_put_number(memory, object, "distinct", (double)tally->rows.count);
    if (tally->summary_rows > 0)
        keel_put_number(memory, object, "summary_rows", (double)tally->summary_rows);
    if (kind == KEEL_WORK_KERNEL && profile->short_names > 0)
        keel_put_number(memory, object, "distinct_short_names", (double)profile->short_names);
    if (kind == KEEL_WORK_RANGE && profile->nvtx_rows > 0)
        keel_put_number(memory, object, "nvtx_rows", (double)profile->nvtx_rows);
    json_t *directions =
        kind == KEEL_WORK_COPY ? keel_put_object(memory, object, "directions") : NULL;
    for (int64_t i = 0; directions && i < tally->rows.count; i++)
        put_amount(memory, keel_put_object(memory, directions, name_of(tally, i)), tally,
                   tally->rows.items[i].amount, true);
}

static void describe(keel_memory *memory, const keel_file_report *report, int64_t top,
                     json_t *object) {
    const keel_profile_totals *profile = &report->profile;
    keel_put_text(memory, object, "format", profile->format);
    keel_put_number(memory, object, "events", (double)profile->events);
    keel_put_number(memory, object, "span_ms", span_of(profile));
    keel_put_number(memory, object, "steps", profile->steps.count);
    keel_put_number(memory, object, "step_ms", step_time(profile));
    keel_put_number(memory, object, "peak_allocated_bytes",
                    profile->peak_allocated > 0 ? profile->peak_allocated : NAN);
    keel_json_set(memory->error, object, "gpu_work", json_boolean(has_gpu_work(profile)));
    keel_put_number(memory, object, "gpu_idle_share", keel_activity_idle_share(&profile->activity));
    keel_json_set(memory->error, object, "gpu_idle_is_estimate",
                  json_boolean(profile->activity.is_estimate));
    json_t *devices = keel_put_list(memory, object, "devices");
    for (int64_t i = 0; i < profile->activity.gpus.count; i++) {
        keel_interval whole = profile->activity.gpus.items[i].whole;
        json_t *device = keel_push_object(memory, devices);
        keel_put_number(memory, device, "id", (double)whole.device);
        keel_put_number(memory, device, "span_ms", (whole.end - whole.start) / MILLISECOND);
        keel_put_number(memory, device, "idle_ms", whole.idle / MILLISECOND);
    }
    for (keel_work_kind kind = 0; kind < KEEL_WORK_KINDS; kind++)
        describe_kind(memory, profile, kind, keel_put_object(memory, object, kinds[kind].key));
    keel_work_kind main_kind = has_gpu_work(profile) ? KEEL_WORK_KERNEL : KEEL_WORK_OP;
    put_top(memory, keel_put_list(memory, object, "top"), &profile->tallies[main_kind], top);
    for (int kind = KEEL_WORK_API; kind < KEEL_WORK_KINDS; kind++)
        put_top(memory, keel_put_list(memory, object, kinds[kind].list), &profile->tallies[kind],
                top);
}

static void list_rows(keel_memory *memory, const keel_file_report *report, int64_t top,
                      json_t *rows) {
    for (int kind = 0; kind < KEEL_WORK_KINDS; kind++) {
        const keel_tally *tally = &report->profile.tallies[kind];
        for (int64_t i = 0; i < keel_smaller(tally->rows.count, top); i++) {
            json_t *row = keel_push_object(memory, rows);
            keel_put_text(memory, row, "group", kinds[kind].key);
            keel_put_text(memory, row, "name", name_of(tally, i));
            put_amount(memory, row, tally, tally->rows.items[i].amount, true);
        }
    }
}

static void list_figures(keel_memory *memory, const keel_file_report *report, int64_t top,
                         keel_report_figures *figures) {
    const keel_profile_totals *profile = &report->profile;
    const keel_tally *tallies = profile->tallies;
    const keel_tally *kernels = &tallies[KEEL_WORK_KERNEL], *copies = &tallies[KEEL_WORK_COPY];
    keel_amount calls = tallies[KEEL_WORK_API].total;
    bool on_gpu = has_gpu_work(profile);
    double if_on_gpu = on_gpu ? 1 : NAN;
    const struct {
        const char *name;
        keel_figure figure;
    } all[] = {
        {"kernel ms", {if_on_gpu * kernels->total.time / MILLISECOND, KEEL_LESS_IS_FASTER}},
        {"step ms", {step_time(profile), KEEL_LESS_IS_FASTER}},
        {"span ms", {span_of(profile), KEEL_LESS_IS_FASTER}},
        {"kernels", {if_on_gpu * kernels->total.count}},
        {"copy ms", {if_on_gpu * copies->total.time / MILLISECOND}},
        {"copied MB", {if_on_gpu * bytes_of(copies, copies->total) / MEGABYTE}},
        {"API ms", {calls.count > 0 ? calls.time / MILLISECOND : NAN}},
        {"GPU idle %", {100 * keel_activity_idle_share(&profile->activity)}},
    };
    for (int i = 0; i < KEEL_COUNT(all); i++)
        keel_figures_add(memory, figures, all[i].figure, "%s", all[i].name);
    const keel_tally *named = on_gpu ? kernels : &tallies[KEEL_WORK_OP];
    for (int64_t i = 0; top > 0 && i < named->rows.count; i++)
        keel_figures_add(
            memory, figures,
            (keel_figure){named->rows.items[i].amount.time / MILLISECOND, .is_minor = i >= top},
            "ms in %s", name_of(named, i));
}

const keel_report_view keel_profile_view = {"profile", "profiles", show,
                                            describe,  list_rows,  list_figures};

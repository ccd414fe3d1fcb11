#include "report/log/history.h"

#include "base/spans.h"

#include <math.h>

#define LARGEST_PLACE 1e15

static const keel_log_item *find_place(const keel_log_entry *entry, keel_role role) {
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        if (item->role == role && fabs(item->value.number) < LARGEST_PLACE)
            return item;
    }
    return NULL;
}

/* What came before the first step or epoch was measured before any training. */
static void set_axis(keel_log_history *self, keel_log_axis axis) {
    if (axis <= self->axis)
        return;
    self->axis = axis;
    self->timestamps.count = 0;
    for (int64_t i = 0; i < self->series.count; i++) {
        keel_log_series *series = &self->series.items[i];
        for (int64_t j = 0; j < series->points.count; j++)
            series->points.items[j].x = 0;
        series->last.step = series->first_nonfinite.step = 0;
    }
}

/* By the line's mark, or by the names of all its metrics. */
static bool is_evaluation(const keel_log_entry *entry, bool *has_metric) {
    bool all_validation = true;
    *has_metric = false;
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        if (keel_is_metric(item->role)) {
            *has_metric = true;
            all_validation = all_validation &&
                             keel_is_of_validation(keel_vocabulary_span(&entry->names, item->name));
        }
    }
    return keel_names_validation(keel_span_of(entry->tag)) || (*has_metric && all_validation);
}

/* Steps are whole, but "1.000" is a thousand only beside decimal commas. */
static double read_place(const keel_log_history *self, const keel_log_item *item) {
    bool has_commas = (self->signs & (KEEL_SHOWS_COMMA | KEEL_SHOWS_POINT)) == KEEL_SHOWS_COMMA;
    bool is_other =
        !isnan(item->value.decimal) &&
        (item->value.mark == '.' ? item->role != KEEL_ROLE_EPOCH : item->role == KEEL_ROLE_EPOCH);
    return has_commas && is_other ? item->value.decimal : item->value.number;
}

/* Whether an evaluation's count is of its batches, and no step of the training. */
static bool counts_own_batches(const keel_log_history *self, const keel_log_item *counter) {
    const keel_log_count *last = &self->steps.last;
    double count = read_place(self, counter);
    if (!self->has_epoch || !last->has_metric)
        return false;
    if (counter->total > 0 && last->total > 0)
        return counter->total != last->total;
    return count < last->count && (count <= self->steps.first || self->follows_evaluation);
}

/* Returns whether the record has a place of its own. One with none stands at the latest. */
static bool move_to(keel_log_history *self, const keel_log_entry *entry, keel_log_place *place) {
    const keel_log_item *epoch = find_place(entry, KEEL_ROLE_EPOCH), *counter = NULL;
    bool has_metric, evaluates = is_evaluation(entry, &has_metric);
    keel_role last =
        keel_names_validation(keel_span_of(entry->tag)) ? KEEL_ROLE_MAYBE_STEP : KEEL_ROLE_BATCH;
    for (keel_role role = KEEL_ROLE_STEP; role <= last && !counter; role++)
        counter = find_place(entry, role);
    if (epoch) {
        self->has_epoch = true;
        self->epoch = read_place(self, epoch);
        set_axis(self, KEEL_BY_EPOCH);
    }
    bool is_placed = epoch || counter;
    if (counter && evaluates && counts_own_batches(self, counter))
        counter = NULL;
    self->follows_evaluation = is_placed ? evaluates && !counter : self->follows_evaluation;
    if (counter) {
        set_axis(self, KEEL_BY_STEP);
        self->step = keel_count_steps(
            entry->memory, &self->steps,
            (keel_log_count){read_place(self, counter), fmin(counter->total, LARGEST_PLACE),
                             self->epoch, counter->role == KEEL_ROLE_BATCH, self->follows_epoch,
                             has_metric && !evaluates});
    }
    self->follows_epoch = !counter && (epoch || self->follows_epoch);
    bool is_batch = counter && (counter->role == KEEL_ROLE_BATCH || self->steps.earlier > 0);
    *place = (keel_log_place){self->axis == KEEL_BY_STEP ? self->step : self->epoch,
                              self->has_epoch ? self->epoch : NAN,
                              is_batch && self->has_epoch ? self->steps.last.count : NAN};
    return is_placed;
}

static keel_log_series *find_series(keel_log_history *self, const keel_log_entry *entry,
                                    const keel_log_item *item) {
    keel_span name = keel_vocabulary_span(&entry->names, item->name);
    keel_role role = item->role;
    if (*entry->tag && !keel_span_starts(name, entry->tag)) {
        self->name.count = 0;
        if (!keel_text_append(entry->memory, &self->name, "%s %s", entry->tag, name.text))
            return NULL;
        name = (keel_span){self->name.items, (size_t)self->name.count};
        /* The throughput of an evaluation is not that of the training. */
        if (role >= KEEL_ROLE_CLOCK && keel_names_validation(keel_span_of(entry->tag)))
            role = KEEL_ROLE_NONE;
    }
    int64_t number = keel_vocabulary_find(&self->names, name);
    if (number >= 0)
        return &self->series.items[number];
    /* Metrics have their own room, as they may come after any number of settings. */
    if ((keel_is_metric(role) ? self->metrics : self->series.count - self->metrics) ==
        KEEL_MOST_SERIES) {
        self->is_full = true;
        return NULL;
    }
    if (!KEEL_RESERVE(entry->memory, &self->series, self->series.count + 1) ||
        (number = keel_vocabulary_add(entry->memory, &self->names, name)) < 0)
        return NULL;
    self->metrics += keel_is_metric(role);
    self->series.items[self->series.count++] = (keel_log_series){role, .is_stray = true};
    return &self->series.items[number];
}

static unsigned signs_of(const keel_log_item *item) {
    keel_log_value value = item->value;
    bool is_unsure = !isnan(value.decimal);
    if (value.mark)
        return value.mark == ',' ? KEEL_SHOWS_COMMA
               : is_unsure       ? KEEL_MAY_SHOW_POINT
                                 : KEEL_SHOWS_POINT;
    if (value.has_groups ||
        (is_unsure && keel_is_place(item->role) && item->role != KEEL_ROLE_EPOCH))
        return KEEL_SHOWS_GROUPS;
    return !is_unsure && value.number >= 100 && value.number < 1000 ? KEEL_SHOWS_HUNDREDS : 0;
}

static void add_point(keel_log_history *self, const keel_log_entry *entry,
                      const keel_log_item *item, keel_log_place place, bool is_stray) {
    keel_log_series *series = find_series(self, entry, item);
    if (!series || (is_stray && !series->is_stray))
        return;
    if (series->is_stray && !is_stray)
        *series = (keel_log_series){series->role,
                                    {series->points.items, 0, series->points.capacity},
                                    {series->with_comma.items, 0, series->with_comma.capacity}};
    keel_points *points = &series->points;
    if (entry->is_bar && series->from_bar && self->axis != KEEL_BY_RECORD && points->count > 0 &&
        series->last.step == place.step)
        series->nonfinite -= !isfinite(points->items[--points->count].y);
    keel_points *others = &series->with_comma;
    others->count -=
        others->count > 0 && others->items[others->count - 1].x == (double)points->count;
    if (points->count == 0)
        series->unit = item->value.unit;
    double scale = series->unit > 0 && item->value.unit > 0 ? item->value.unit / series->unit : 1,
           value = item->value.number * scale;
    series->signs |= signs_of(item);
    place.step = self->axis == KEEL_BY_RECORD ? (double)points->count + 1 : place.step;
    if (!isfinite(value) && series->nonfinite++ == 0)
        series->first_nonfinite = place;
    series->last = place;
    series->from_bar = entry->is_bar;
    if (KEEL_PUSH(entry->memory, points, (keel_point){place.step, value}) &&
        !isnan(item->value.decimal))
        (void)KEEL_PUSH(entry->memory, others,
                        (keel_point){(double)points->count - 1, item->value.decimal * scale});
}

void keel_log_history_add(keel_log_history *self, const keel_log_entry *entry) {
    bool has_value = false, has_metric = false;
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        has_value |= !keel_is_place(item->role);
        has_metric |= keel_is_metric(item->role);
        self->signs |= signs_of(item);
    }
    keel_log_place place;
    bool is_placed = move_to(self, entry, &place);
    self->records += has_value && (is_placed || has_metric);
    if (is_placed && has_value && isfinite(entry->seconds))
        (void)KEEL_PUSH(entry->memory, &self->timestamps, (keel_point){place.step, entry->seconds});
    for (int64_t i = 0; i < entry->items.count; i++)
        if (!keel_is_place(entry->items.items[i].role))
            add_point(self, entry, &entry->items.items[i], place, !is_placed && !has_metric);
}

void keel_log_history_free(keel_memory *memory, keel_log_history *self) {
    for (int64_t i = 0; i < self->series.count; i++) {
        keel_free(memory, self->series.items[i].points.items);
        keel_free(memory, self->series.items[i].with_comma.items);
    }
    keel_free(memory, self->steps.starts.items);
    keel_free(memory, self->series.items);
    keel_free(memory, self->timestamps.items);
    keel_free(memory, self->name.items);
    keel_vocabulary_free(memory, &self->names);
    *self = (keel_log_history){0};
}

/* Reports of one kind, side by side. */
#include "base/integer.h"
#include "report/statistics.h"
#include "report/views.h"

#include <inttypes.h>
#include <math.h>

enum {
    FILES_IN_A_TABLE = 8,
    LONGEST_LABEL = 24
};

typedef struct comparison {
    keel_page *page;
    int64_t count;
    const keel_file_report **reports;
    keel_report_figures *figures;
    keel_vocabulary names;
    const char **labels;
    bool numbered;
} comparison;

void keel_figures_add(keel_memory *memory, keel_report_figures *figures, keel_figure figure,
                      const char *format, ...) {
    char name[2048];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(name, sizeof name, format, arguments);
    va_end(arguments);
    if (isfinite(figure.value) && KEEL_RESERVE(memory, &figures->items, figures->items.count + 1) &&
        keel_vocabulary_add(memory, &figures->names, keel_span_of(name)) == figures->items.count)
        figures->items.items[figures->items.count++] = figure;
}

static void free_figures(keel_memory *memory, keel_report_figures *figures) {
    keel_vocabulary_free(memory, &figures->names);
    keel_free(memory, figures->items.items);
}

static keel_figure find_figure(const keel_report_figures *figures, keel_span name) {
    int64_t number = keel_vocabulary_find(&figures->names, name);
    return number < 0 ? (keel_figure){NAN} : figures->items.items[number];
}

static double speedup_by(const keel_report_figures *first, const keel_report_figures *other,
                         keel_span name) {
    keel_figure base = find_figure(first, name), figure = find_figure(other, name);
    if (base.sense == KEEL_NO_SENSE || !(base.value > 0 && figure.value > 0))
        return NAN;
    return base.sense == KEEL_MORE_IS_FASTER ? figure.value / base.value
                                             : base.value / figure.value;
}

double keel_find_speedup(keel_memory *memory, const keel_file_report *first,
                         const keel_file_report *report) {
    keel_report_figures base = {0}, own = {0};
    keel_view_of(first->kind)->list_figures(memory, first, 0, &base);
    keel_view_of(first->kind)->list_figures(memory, report, 0, &own);
    double speedup = NAN;
    for (int64_t i = 0; i < base.items.count && isnan(speedup); i++)
        speedup = speedup_by(&base, &own, keel_vocabulary_span(&base.names, i));
    free_figures(memory, &base);
    free_figures(memory, &own);
    return speedup;
}

/* A file goes by its name without the folders that all share; or if one is long, by its number. */
static void make_labels(comparison *self) {
    const char *first = self->reports[0]->name;
    size_t shared = strlen(first);
    for (int64_t i = 0; i < self->count; i++) {
        const char *name = self->reports[i]->name;
        while (shared > 0 &&
               (strncmp(name, first, shared) != 0 || first[shared - 1] != '/' || !name[shared]))
            shared--;
    }
    for (int64_t i = 0; i < self->count; i++) {
        self->labels[i] = self->reports[i]->name + shared;
        self->numbered |= strlen(self->labels[i]) > LONGEST_LABEL;
    }
}

static void add_row(comparison *self, keel_grid *grid, keel_span name, keel_range files,
                    bool as_speedup) {
    keel_moments moments = {0};
    for (int64_t i = 0; i < self->count; i++) {
        double value = as_speedup ? speedup_by(self->figures, &self->figures[i], name)
                                  : find_figure(&self->figures[i], name).value;
        keel_moments_add(&moments, value);
        if (i < files.begin || i >= files.end)
            continue;
        if (as_speedup && !isnan(value))
            keel_grid_add(self->page->memory, grid, value < 0.1 ? "%.2gx" : "%.2fx", value);
        else
            keel_page_add_number(self->page, grid, value);
    }
    if (files.end < self->count)
        return;
    keel_statistics statistics = keel_statistics_of(moments);
    if (as_speedup) {
        keel_grid_add_headings(self->page->memory, grid, "|");
    } else {
        keel_page_add_number(self->page, grid, statistics.mean);
        keel_page_add_number(self->page, grid, statistics.spread);
    }
}

/* The last table has the mean and the spread of all the files. */
static void show_table(comparison *self, keel_range files) {
    keel_memory *memory = self->page->memory;
    bool is_last = files.end == self->count;
    char alignment[FILES_IN_A_TABLE + 4] = "l";
    memset(alignment + 1, 'r', (size_t)(files.end - files.begin) + (is_last ? 2 : 0));
    keel_grid grid = {alignment};
    keel_grid_add(memory, &grid, "%s", "");
    for (int64_t i = files.begin; i < files.end; i++) {
        if (self->numbered)
            keel_grid_add(memory, &grid, "[%" PRId64 "]", i + 1);
        else
            keel_grid_add(memory, &grid, "%s", self->labels[i]);
    }
    if (is_last)
        keel_grid_add_headings(memory, &grid, "mean|spread");
    for (int64_t i = 0; i < keel_vocabulary_count(&self->names); i++) {
        keel_span name = keel_vocabulary_span(&self->names, i);
        keel_page_add_name(self->page, &grid, name.text);
        add_row(self, &grid, name, files, false);
        if (isnan(speedup_by(self->figures, self->figures, name)))
            continue;
        keel_grid_add(memory, &grid, "  speed-up");
        add_row(self, &grid, name, files, true);
    }
    keel_page_table(self->page, &grid, NULL);
}

static void show_comparison(comparison *self, const keel_report_view *view) {
    keel_page *page = self->page;
    for (int64_t i = 0; i < self->count; i++)
        view->list_figures(page->memory, self->reports[i], page->top, &self->figures[i]);
    /* The figures of speed come first, whichever file has them. */
    for (int pass = 0; pass < 2; pass++)
        for (const keel_report_figures *own = self->figures; own < self->figures + self->count;
             own++)
            for (int64_t i = 0; i < own->items.count; i++)
                if (pass == 0 ? own->items.items[i].sense != KEEL_NO_SENSE
                              : !own->items.items[i].is_minor)
                    keel_vocabulary_add(page->memory, &self->names,
                                        keel_vocabulary_span(&own->names, i));
    make_labels(self);
    keel_page_heading(page, "%" PRId64 " %s side by side", self->count, view->plural);
    for (int64_t i = 0; i < self->count && self->numbered; i++)
        keel_page_note(page, "[%" PRId64 "] %s", i + 1, self->reports[i]->name);
    for (int64_t first = 0; first < self->count; first += FILES_IN_A_TABLE)
        show_table(self, (keel_range){first, keel_smaller(first + FILES_IN_A_TABLE, self->count)});
    if (view->draw_together && page->is_html)
        view->draw_together(page, self->reports, self->labels, self->count);
}

void keel_show_comparisons(keel_page *page, const keel_file_report *reports, int64_t count) {
    keel_memory *memory = page->memory;
    for (keel_report_kind kind = KEEL_REPORT_PROFILE; kind < KEEL_REPORT_KIND_COUNT; kind++) {
        comparison self = {page};
        self.reports = keel_allocate_zeroed(memory, (size_t)count, sizeof *self.reports);
        self.figures = keel_allocate_zeroed(memory, (size_t)count, sizeof *self.figures);
        self.labels = keel_allocate_zeroed(memory, (size_t)count, sizeof *self.labels);
        for (int64_t i = 0; i < count && self.reports && self.figures && self.labels; i++)
            if (reports[i].kind == kind)
                self.reports[self.count++] = &reports[i];
        if (self.count > 1)
            show_comparison(&self, keel_view_of(kind));
        for (int64_t i = 0; i < self.count; i++)
            free_figures(memory, &self.figures[i]);
        keel_vocabulary_free(memory, &self.names);
        keel_free(memory, self.reports);
        keel_free(memory, self.figures);
        keel_free(memory, self.labels);
    }
}

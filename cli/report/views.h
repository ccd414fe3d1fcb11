/* How each kind of report is given: to people, as JSON, as CSV, and beside others of its kind. */
#ifndef KEEL_CLI_REPORT_VIEWS_H
#define KEEL_CLI_REPORT_VIEWS_H

#include "base/json.h"
#include "report/page.h"
#include "report/report.h"

typedef enum keel_sense {
    KEEL_NO_SENSE,
    KEEL_MORE_IS_FASTER,
    KEEL_LESS_IS_FASTER
} keel_sense;

typedef struct keel_figure {
    double value;
    keel_sense sense;
    bool is_minor; /* shown only beside that of another file */
} keel_figure;

/* Named numbers to compare files by. The first with a sense that two files share gives the
 * speed-up. A zeroed one is empty. */
typedef struct keel_report_figures {
    keel_vocabulary names;
    KEEL_ARRAY(keel_figure) items; /* by the name's number */
} keel_report_figures;

/* One that is not finite is left out. */
void keel_figures_add(keel_memory *memory, keel_report_figures *figures, keel_figure figure,
                      const char *format, ...) KEEL_PRINTF(4);

typedef struct keel_report_view {
    const char *name, *plural;
    void (*show)(keel_page *page, const keel_file_report *report);
    /* `top` limits lists of names. Rows are objects with the same keys. */
    void (*describe)(keel_memory *memory, const keel_file_report *report, int64_t top,
                     json_t *object);
    void (*list_rows)(keel_memory *memory, const keel_file_report *report, int64_t top,
                      json_t *rows);
    void (*list_figures)(keel_memory *memory, const keel_file_report *report, int64_t top,
                         keel_report_figures *figures);
    /* Draws files over one another, under their labels. It may be NULL. */
    void (*draw_together)(keel_page *page, const keel_file_report *const *reports,
                          const char *const *labels, int64_t count);
} keel_report_view;

extern const keel_report_view keel_profile_view, keel_log_view, keel_time_view, keel_gpu_view;

static inline const keel_report_view *keel_view_of(keel_report_kind kind) {
    const keel_report_view *const views[] = {NULL, &keel_profile_view, &keel_log_view,
                                             &keel_time_view, &keel_gpu_view};
    return views[kind];
}

/* These record an error where there is no memory. A whole number is set as an integer, and one
 * that is not finite as null. The last three return what they made, which its parent owns. */
void keel_put_number(keel_memory *memory, json_t *object, const char *key, double value);
void keel_put_text(keel_memory *memory, json_t *object, const char *key, const char *text);
json_t *keel_put_object(keel_memory *memory, json_t *object, const char *key);
json_t *keel_put_list(keel_memory *memory, json_t *object, const char *key);
json_t *keel_push_object(keel_memory *memory, json_t *list);

/* The speed-up of a report over the first of its kind; or NaN. */
double keel_find_speedup(keel_memory *memory, const keel_file_report *first,
                         const keel_file_report *report);

/* Shows each kind that has several reports, side by side. */
void keel_show_comparisons(keel_page *page, const keel_file_report *reports, int64_t count);

void keel_print_reports_json(keel_memory *memory, const keel_file_report *reports, int64_t count,
                             int64_t top);
void keel_print_reports_csv(keel_memory *memory, const keel_file_report *reports, int64_t count,
                            int64_t top);

/* Every point of the logs' series, as CSV. */
void keel_print_log_points(const keel_file_report *reports, int64_t count);

#endif

/* Reports as JSON and as CSV. */
#include "features/cell.h"
#include "report/views.h"

#include <keel/command.h>

#include <stdio.h>

#define LARGEST_WHOLE 9e15

void keel_put_number(keel_memory *memory, json_t *object, const char *key, double value) {
    bool is_whole = value == floor(value) && fabs(value) < LARGEST_WHOLE;
    keel_json_set(memory->error, object, key,
                  is_whole ? json_integer((json_int_t)value) : keel_json_number(value));
}

void keel_put_text(keel_memory *memory, json_t *object, const char *key, const char *text) {
    keel_json_set(memory->error, object, key, text ? keel_json_string(text) : json_null());
}

static json_t *put(keel_memory *memory, json_t *object, const char *key, json_t *value) {
    return keel_json_set(memory->error, object, key, value) ? value : NULL;
}

json_t *keel_put_object(keel_memory *memory, json_t *object, const char *key) {
    return put(memory, object, key, json_object());
}

json_t *keel_put_list(keel_memory *memory, json_t *object, const char *key) {
    return put(memory, object, key, json_array());
}

json_t *keel_push_object(keel_memory *memory, json_t *list) {
    json_t *object = json_object();
    return keel_json_push(memory->error, list, object) ? object : NULL;
}

void keel_print_reports_json(keel_memory *memory, const keel_file_report *reports, int64_t count,
                             int64_t top) {
    json_t *list = json_array();
    const keel_file_report *first[KEEL_REPORT_KIND_COUNT] = {0};
    for (const keel_file_report *report = reports; report < reports + count; report++) {
        json_t *object = keel_push_object(memory, list);
        keel_put_text(memory, object, "file", report->name);
        keel_put_text(memory, object, "kind", keel_view_of(report->kind)->name);
        keel_view_of(report->kind)->describe(memory, report, top, object);
        first[report->kind] = first[report->kind] ? first[report->kind] : report;
        keel_put_number(memory, object, "speedup",
                        keel_find_speedup(memory, first[report->kind], report));
        json_t *warnings = keel_put_list(memory, object, "warnings");
        for (int64_t i = 0; i < keel_vocabulary_count(&report->warnings); i++)
            keel_json_push(memory->error, warnings,
                           keel_json_string(keel_vocabulary_text(&report->warnings, i)));
    }
    /* Sums of nanoseconds need more digits than keel_json_append gives. */
    if (keel_sound(memory) &&
        json_dumpf(list, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0)
        putchar('\n');
    json_decref(list);
}

static void print_number(double value) {
    keel_number_text number = {"nan"};
    if (!isnan(value))
        keel_format(number.text, sizeof number.text, "%.15g", value);
    fputs(number.text, stdout);
}

static void print_rows(json_t *columns, const json_t *rows) {
    const char *key;
    json_t *unused;
    for (size_t i = 0; i <= json_array_size(rows); i++) {
        const char *separator = "";
        json_object_foreach(columns, key, unused) {
            const json_t *value = i > 0 ? json_object_get(json_array_get(rows, i - 1), key) : NULL;
            fputs(separator, stdout);
            separator = ",";
            if (i == 0 || json_is_string(value))
                keel_print_text(i == 0 ? key : json_string_value(value), KEEL_SYNTAX_CSV);
            else if (json_is_number(value))
                print_number(json_number_value(value));
            else if (json_is_boolean(value))
                fputs(json_is_true(value) ? "true" : "false", stdout);
        }
        putchar('\n');
    }
}

/* Files of several kinds share one table, which has the columns of all. */
void keel_print_reports_csv(keel_memory *memory, const keel_file_report *reports, int64_t count,
                            int64_t top) {
    json_t *columns = json_object(), *rows = json_array();
    keel_put_text(memory, columns, "file", NULL);
    keel_put_text(memory, columns, "kind", NULL);
    for (const keel_file_report *report = reports; report < reports + count; report++) {
        size_t first = json_array_size(rows);
        keel_view_of(report->kind)->list_rows(memory, report, top, rows);
        for (size_t i = first; i < json_array_size(rows); i++) {
            json_t *row = json_array_get(rows, i);
            keel_put_text(memory, row, "file", report->name);
            keel_put_text(memory, row, "kind", keel_view_of(report->kind)->name);
            json_object_update_missing(columns, row);
        }
    }
    if (keel_sound(memory))
        print_rows(columns, rows);
    json_decref(columns);
    json_decref(rows);
}

void keel_print_log_points(const keel_file_report *reports, int64_t count) {
    puts("file,series,step,value");
    for (const keel_file_report *report = reports; report < reports + count; report++) {
        for (int64_t i = 0; i < report->log.series.count; i++) {
            const keel_log_series *series = &report->log.series.items[i];
            for (int64_t j = 0; series->is_shown && j < series->points.count; j++) {
                keel_print_text(report->name, KEEL_SYNTAX_CSV);
                putchar(',');
                keel_print_text(keel_vocabulary_text(&report->log.names, i), KEEL_SYNTAX_CSV);
                putchar(',');
                print_number(series->points.items[j].x);
                putchar(',');
                print_number(series->points.items[j].y);
                putchar('\n');
            }
        }
    }
}

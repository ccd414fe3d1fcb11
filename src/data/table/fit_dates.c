/* Finding a table's columns of dates, and fitting their features. */
#include "data/messages.h"
#include "data/table/dates.h"
#include "data/table/features.h"

enum {
    CELLS_TO_STUDY = 1000 /* before a column that holds no dates is given up */
};

/* 2200-01-01. Databases write a later day, such as 9999-12-31, for what has not ended. */
#define ENDLESS 7258118400.0

static bool is_hopeless(const keel_date_survey *survey, int64_t studied) {
    int64_t others = survey->cells[KEEL_FORM_NONE] +
                     (survey->not_digits.line > 0 ? survey->cells[KEEL_FORM_NUMBER] : 0);
    return 2 * others >= studied - survey->worded;
}

bool keel_find_dates(keel_table *table, keel_column *column) {
    keel_date_survey survey = {0};
    int64_t studied = 0;
    for (keel_cell_cursor at = keel_cells_of(table, column); keel_next_cell(&at);)
        if (keel_survey_date(&survey, at.cell, at.line, 1).form != KEEL_FORM_GAP &&
            ++studied == CELLS_TO_STUDY && !column->is_flagged && is_hopeless(&survey, studied))
            return false;
    return (column->is_flagged || keel_holds_dates(&survey)) &&
           keel_settle_dates(table->memory, table->path, column->name, &survey,
                             table->options->date_order, &column->date.format);
}

void keel_fit_date_column(keel_table *table, keel_column *column, json_t *described) {
    double *seconds = keel_allocate_zeroed(table->memory, (size_t)table->rows, sizeof *seconds);
    if (!seconds)
        return;
    column->stats.missing = 0;
    double *next = seconds;
    for (keel_cell_cursor at = keel_cells_of(table, column); keel_next_cell(&at); next++) {
        *next = keel_date_seconds(keel_scan_date(at.cell), column->date.format);
        column->stats.missing += isnan(*next) != 0;
    }
    column->date = keel_fit_dates(column->date.format, seconds, NULL, table->rows);
    /* A later file may have two digits where this one has four. */
    if (column->date.format.first_year == 0 && column->date.most < ENDLESS) {
        double middle = (column->date.least + column->date.most) / 2;
        column->date.format.first_year =
            (int)fmin(fmax(keel_day_at((int)(middle / KEEL_SECONDS_IN_DAY)).year - 50, 1901), 2000);
    }
    keel_json_set(table->memory->error, described, "date", keel_describe_dates(&column->date));
    /* Those would crowd all the real dates into one point of the scale. */
    for (int64_t row = 0; column->date.least < ENDLESS && row < table->rows; row++)
        seconds[row] = seconds[row] < ENDLESS ? seconds[row] : NAN;
    keel_fit_trend(table, seconds, described);
    keel_free(table->memory, seconds);
}

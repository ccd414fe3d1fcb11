/* A model that trained on 2014-10-13 has no order of day and month. A later file, such as the same
 * sheet saved as CSV, may show its own. Its dates are then written again as the model knows them.
 */
#include "data/messages.h"
#include "data/table/batches.h"
#include "data/table/dates.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    DATE_BYTES = 32
};

typedef struct keel_unordered_dates {
    int64_t position;
    keel_date_format format;
    keel_date_survey survey;
} unordered;

void keel_find_unordered_dates(keel_table_batches *batches, const keel_predictor_info *model,
                               const json_t *columns) {
    keel_memory *memory = batches->records.memory;
    for (int64_t i = 0; i < model->column_count; i++) {
        const json_t *date = json_object_get(json_array_get(columns, (size_t)i), "date");
        keel_date_transform dates;
        if (!date || !keel_read_date_transform(date, &dates) ||
            dates.format.order != KEEL_ORDER_OPEN || dates.format.is_time)
            continue;
        int64_t position = keel_find_name(batches->names, batches->width, model->column_names[i]);
        if (position >= 0)
            (void)KEEL_PUSH(memory, &batches->unordered,
                            (unordered){.position = position, .format = dates.format});
    }
}

static void write_date(char *text, double seconds) {
    int days = (int)floor(seconds / KEEL_SECONDS_IN_DAY),
        milliseconds = (int)fmin(round((seconds - (double)days * KEEL_SECONDS_IN_DAY) * 1e3),
                                 KEEL_SECONDS_IN_DAY * 1e3 - 1);
    keel_day day = keel_day_at(days);
    keel_format(text, DATE_BYTES, "%04d-%02d-%02d", day.year, day.month, day.day);
    if (milliseconds > 0)
        keel_format(text + strlen(text), DATE_BYTES - strlen(text), " %02d:%02d:%02d.%03d",
                    milliseconds / 1000 / KEEL_SECONDS_IN_HOUR, milliseconds / 60000 % 60,
                    milliseconds / 1000 % 60, milliseconds % 1000);
}

static void order_column(keel_table_batches *batches, unordered *column, char *room) {
    const char **cells = batches->cells.items + column->position;
    int64_t width = batches->width;
    if (column->format.order == KEEL_ORDER_OPEN) {
        for (int64_t row = 0; row < batches->rows; row++)
            keel_survey_date(&column->survey, keel_span_of(cells[row * width]),
                             batches->lines.items[row], 1);
        column->format.order = keel_evident_order(&column->survey);
    }
    for (int64_t row = 0; column->format.order != KEEL_ORDER_OPEN && row < batches->rows; row++) {
        keel_written_date date = keel_scan_date(keel_span_of(cells[row * width]));
        if (date.form < KEEL_FORM_YEAR_LAST)
            continue;
        double seconds = keel_date_seconds(date, column->format);
        if (isnan(seconds)) {
            (void)KEEL_BAD_DATA(batches->records.memory,
                                "%s:%" PRId64 ": column \"%s\": \"%.200s\" has its day and month "
                                "in another order than the dates above it",
                                batches->records.path, batches->lines.items[row],
                                batches->names[column->position], cells[row * width]);
            return;
        }
        write_date(room + row * DATE_BYTES, seconds);
        cells[row * width] = room + row * DATE_BYTES;
    }
}

void keel_order_dates(keel_table_batches *batches) {
    int64_t bytes = batches->rows * DATE_BYTES;
    if (bytes * batches->unordered.count == 0 || !keel_sound(batches->records.memory) ||
        !KEEL_RESERVE(batches->records.memory, &batches->dates, bytes * batches->unordered.count))
        return;
    for (int64_t i = 0; i < batches->unordered.count; i++)
        order_column(batches, &batches->unordered.items[i], batches->dates.items + i * bytes);
}

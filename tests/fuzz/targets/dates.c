/* The cells of a column of dates, a line each. The variant is the value of --date-order. */
#include "data/table/dates.h"
#include "fuzz.h"
#include "tensor/object.h"

#include <math.h>

enum {
    MOST_CELLS = 256
};

static void check_features(const keel_date_transform *transform, double seconds) {
    float numbers[KEEL_MOST_DATE_NUMBERS], ids[KEEL_MOST_DATE_CATEGORIES];
    keel_date_cycles(transform, seconds, numbers, ids);
    for (int64_t i = 0; i < transform->number_count; i++)
        FUZZ_REQUIRE(fabsf(numbers[i]) <= 1);
    for (int64_t i = 0; i < transform->category_count; i++)
        FUZZ_REQUIRE(ids[i] >= 0 && ids[i] < (float)transform->category_sizes[i]);
}

/* A space in front keeps a cell from the quick way. */
static void check_both_ways(keel_span cell) {
    char padded[128] = " ";
    if (cell.length >= sizeof padded)
        return;
    memcpy(padded + 1, cell.text, cell.length);
    keel_written_date quick = keel_scan_date(cell),
                      slow = keel_scan_date((keel_span){padded, cell.length + 1});
    FUZZ_REQUIRE(quick.form == slow.form && quick.value == slow.value &&
                 memcmp(quick.parts, slow.parts, sizeof slow.parts) == 0);
}

bool fuzz_dates(keel_context *context, const fuzz_input *input) {
    keel_span cells[MOST_CELLS];
    keel_date_survey survey = {0};
    int64_t count = 0;
    for (const char *at = input->parts[0].text; *at && count < MOST_CELLS; count++) {
        cells[count] = (keel_span){at, strcspn(at, "\n")};
        keel_survey_date(&survey, cells[count], count + 1, 1);
        check_both_ways(cells[count]);
        at += cells[count].length + (at[cells[count].length] == '\n');
    }
    keel_holds_dates(&survey);
    keel_date_format format;
    if (!keel_settle_dates(keel_context_memory(context), "table", "when", &survey,
                           input->variant % KEEL_ORDERS, &format))
        return false;
    double seconds[MOST_CELLS];
    for (int64_t i = 0; i < count; i++) {
        FUZZ_REQUIRE(!keel_read_date(cells[i], format, &seconds[i]));
        FUZZ_REQUIRE(!(fabs(seconds[i]) > KEEL_MOST_SECONDS));
    }
    keel_date_transform fitted = keel_fit_dates(format, seconds, NULL, count), stored;
    json_t *described = keel_describe_dates(&fitted);
    FUZZ_REQUIRE(keel_read_date_transform(described, &stored));
    json_decref(described);
    for (int64_t i = 0; i < count; i++)
        check_features(&stored, seconds[i]);
    char summary[128];
    keel_summarize_dates(&stored, summary, sizeof summary);
    return true;
}

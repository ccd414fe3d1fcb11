/* Fitting the features of a column of numbers: its scale, its rank, and its codes. */
#include "base/sorted.h"
#include "data/messages.h"
#include "data/table/features.h"
#include "features/spelling.h"
#include "os/path.h"

#include <stdlib.h>

/* From here on an f64 skips whole numbers. */
#define LARGEST_CODE 0x1p53
/* What a rank spans; and the step up or down from a value that most rows have. */
#define RANK_SPAN 3.0
#define STEP_FROM_USUAL 0.5
/* An estimated count of distinct values is nearer than this to the true one. */
#define SKETCH_ERROR 0.005

typedef KEEL_ARRAY(double) reals;

typedef struct code {
    double number; /* first, so that one comparison sorts numbers and codes */
    int64_t count;
} code;

typedef KEEL_ARRAY(code) code_list;

bool keel_has_code_name(const char *name) {
    return keel_has_identifier_name(name) || keel_has_ending(name, "code") ||
           keel_has_ending(name, "zip") || keel_has_ending(name, "sku");
}

/* NaN for a gap. */
static double number_in(keel_table *table, const keel_column *column, keel_span cell) {
    double number = keel_number_under(cell, column->mark, 0);
    return isnan(number) && cell.length > 0
               ? keel_number_under(keel_tidy(table->memory, cell, &table->scratch.tidy),
                                   column->mark, 0)
               : number;
}

/* As NumPy's, between the two nearest. */
static double quantile(const double *sorted, int64_t count, double share) {
    double place = share * (double)(count - 1);
    int64_t at = (int64_t)place;
    return at + 1 < count ? sorted[at] + (sorted[at + 1] - sorted[at]) * (place - (double)at)
                          : sorted[at];
}

static double quartile_range(const reals *sorted) {
    return quantile(sorted->items, sorted->count, 0.75) -
           quantile(sorted->items, sorted->count, 0.25);
}

/* It sorts the sample, which may be empty. `range` is that of all the rows, or 0. */
static void fit_scale(keel_error *error, reals *sample, double range, json_t *described) {
    double median = 0, scale = 1;
    if (sample->count > 0) {
        keel_sort_doubles(sample->items, sample->count);
        median = quantile(sample->items, sample->count, 0.5);
        double spread = quartile_range(sample),
               half = fmax(range, sample->items[sample->count - 1] - sample->items[0]) / 2;
        scale = isnormal(spread) ? spread : isnormal(half) ? half : 1;
    }
    keel_json_set(error, described, "median", json_real(median));
    keel_json_set(error, described, "scale", json_real(scale));
}

static void mark_gaps(keel_error *error, json_t *described) {
    keel_json_set(error, described, "ids",
                  json_pack("{si si si}", "size", 2, "other", 0, "gap", 1));
}

void keel_fit_trend(keel_table *table, double *seconds, json_t *described) {
    int64_t count = 0;
    double least = INFINITY, most = -INFINITY;
    for (int64_t row = 0; row < table->rows; row++) {
        if (isnan(seconds[row]))
            continue;
        least = fmin(least, seconds[row]);
        most = fmax(most, seconds[row]);
        seconds[count++] = seconds[row];
    }
    reals sample = {.items = seconds};
    for (int64_t i = 0, stride = keel_divide_up(count, KEEL_ROWS_FOR_QUANTILES); i < count; i++)
        if (keel_is_sampled(i, stride))
            seconds[sample.count++] = seconds[i];
    fit_scale(table->memory->error, &sample, most - least, described);
    if (count < table->rows)
        mark_gaps(table->memory->error, described);
}

/* The median, and even quantiles of the numbers that differ from it. Returns how many. */
static int64_t find_knots(reals *sorted, double median, double knots[KEEL_RANK_STEPS + 2]) {
    int64_t others = 0, count = 0;
    for (int64_t i = 0; i < sorted->count; i++)
        if (sorted->items[i] != median)
            sorted->items[others++] = sorted->items[i];
    knots[count++] = median;
    for (int64_t step = 0; others > 0 && step <= KEEL_RANK_STEPS; step++) {
        double knot = sorted->items[step * (others - 1) / KEEL_RANK_STEPS];
        if (knot != knots[count - 1])
            knots[count++] = knot;
    }
    keel_sort_doubles(knots, count);
    return count;
}

/* A tree finds a threshold however the numbers crowd. Scaling leaves too little room between many
 * of them where they span orders of magnitude, or where most are one value, such as 0. */
static void fit_rank(keel_error *error, reals *sorted, json_t *described) {
    double median = json_number_value(json_object_get(described, "median")),
           scale = json_number_value(json_object_get(described, "scale")),
           knots[KEEL_RANK_STEPS + 2];
    bool has_usual = quartile_range(sorted) == 0;
    int64_t count = find_knots(sorted, median, knots), middle = 0, narrow = 0;
    for (int64_t i = 1; i < count; i++) {
        middle += knots[i] <= median;
        /* Beyond twice the clip, a step's width falls with the cube of its distance. */
        double distance = fmin(fabs(knots[i] - median), fabs(knots[i - 1] - median)) / scale;
        narrow += (knots[i] - knots[i - 1]) / scale * KEEL_NARROW_STEPS_PER_SCALE <
                  pow(1 + distance * distance / 9, 1.5);
    }
    if (count <= KEEL_STEPS_PER_NARROW_STEP ||
        (!has_usual && narrow * KEEL_STEPS_PER_NARROW_STEP < count))
        return;
    json_t *places = json_array(), *levels = json_array();
    for (int64_t i = 0; i < count; i++) {
        double step = has_usual ? STEP_FROM_USUAL * ((i > middle) - (i < middle)) : 0;
        keel_json_push(error, places, json_real(knots[i]));
        keel_json_push(error, levels,
                       json_real(step + RANK_SPAN * (double)(i - middle) / (double)(count - 1)));
    }
    keel_json_set(error, described, "knots", places);
    keel_json_set(error, described, "levels", levels);
}

/* Lists the first `most` distinct numbers, and returns the rows of the others. It gives up, with
 * -1, at a number that is not whole, and unless it `goes_on` at the first of the others. */
static int64_t count_codes(keel_table *table, keel_column *column, int64_t most, bool goes_on,
                           code_list *codes) {
    keel_vocabulary seen = {0};
    int64_t others = 0;
    for (keel_cell_cursor at = keel_cells_of(table, column); others >= 0 && keel_next_cell(&at);) {
        double number = number_in(table, column, at.cell);
        if (isnan(number))
            continue;
        keel_span key = {(const char *)&number, sizeof number};
        int64_t index = codes->count < most ? keel_vocabulary_add(table->memory, &seen, key)
                                            : keel_vocabulary_find(&seen, key);
        if (index == codes->count)
            (void)KEEL_PUSH(table->memory, codes, (code){.number = number});
        if (number != floor(number) || fabs(number) >= LARGEST_CODE || (index < 0 && !goes_on) ||
            !keel_sound(table->memory))
            others = -1;
        else if (index < 0)
            others++;
        else if (index < codes->count)
            codes->items[index].count++;
    }
    keel_vocabulary_free(table->memory, &seen);
    return others;
}

bool keel_identifiers_recur(keel_table *table, keel_column *column) {
    keel_listing numbers = {0};
    for (keel_cell_cursor at = keel_cells_of(table, column);
         keel_next_cell(&at) && keel_sound(table->memory);) {
        double number = number_in(table, column, at.cell);
        if (!isnan(number))
            keel_sketch_key(table->memory, &numbers,
                            (keel_span){(const char *)&number, sizeof number});
    }
    double distinct = (double)keel_count_unlisted(&numbers);
    keel_listing_clear(table->memory, &numbers);
    return 2 * distinct * (1 - SKETCH_ERROR) <= (double)column->stats.numbers;
}

bool keel_numbers_differ(keel_table *table, keel_column *column) {
    double first = NAN;
    for (keel_cell_cursor at = keel_cells_of(table, column); keel_next_cell(&at);) {
        double number = number_in(table, column, at.cell);
        if (number < first || number > first)
            return true;
        first = number;
    }
    return false;
}

static bool recur(const code_list *codes) {
    int64_t common = 0, rows = codes->count <= KEEL_FEW_CODES ? KEEL_ROWS_PER_FEW_CODES
                                                              : KEEL_ROWS_PER_MANY_CODES;
    for (int64_t i = 0; i < codes->count; i++)
        common += codes->items[i].count >= rows;
    return 2 * common >= codes->count;
}

/* With no rare codes in training, a new number takes the id of the nearest; with no gaps, a gap
 * takes that of the median. */
static json_t *describe_ids(const keel_id_choice *choice, bool has_gaps, double median) {
    int64_t size = (int64_t)json_array_size(choice->kept), gap = 0;
    while (gap + 1 < size && json_number_value(json_array_get(choice->kept, (size_t)gap)) < median)
        gap++;
    int64_t other = choice->rare_rows > 0 ? size++ : -1;
    gap = has_gaps ? size++ : other >= 0 ? other : gap;
    json_t *ids = json_pack("{sI sI}", "size", (json_int_t)size, "gap", (json_int_t)gap);
    if (other >= 0 && json_object_set_new(ids, "other", json_integer(other)) != 0) {
        json_decref(ids);
        return NULL;
    }
    return ids;
}

static void describe_codes(keel_table *table, const keel_column *column, code_list *codes,
                           int64_t others, json_t *described) {
    keel_error *error = table->memory->error;
    qsort(codes->items, (size_t)codes->count, sizeof *codes->items, keel_compare_doubles);
    json_t *numbers = json_array();
    keel_id_choice choice = {
        .values = numbers,
        .counts = keel_allocate_zeroed(table->memory, (size_t)codes->count, sizeof(int64_t)),
        .rare_rows = others};
    for (int64_t i = 0; choice.counts && i < codes->count; i++) {
        keel_json_push(error, numbers, json_integer((json_int_t)codes->items[i].number));
        choice.counts[i] = codes->items[i].count;
    }
    if (choice.counts && keel_sound(table->memory) && keel_choose_ids(table, &choice)) {
        keel_json_set(error, described, "codes", json_incref(choice.kept));
        keel_json_set(error, described, "ids",
                      describe_ids(&choice, column->stats.missing > 0,
                                   json_number_value(json_object_get(described, "median"))));
        if (keel_has_code_name(column->name) && json_array_size(choice.kept) > KEEL_SMALL_CATEGORY)
            keel_json_set(error, described, "counts", json_incref(choice.kept_counts));
    }
    json_decref(numbers);
    json_decref(choice.kept);
    json_decref(choice.kept_counts);
    keel_free(table->memory, choice.counts);
}

/* Two values need no ids: the number tells them apart. */
static void fit_codes(keel_table *table, keel_column *column, json_t *described) {
    bool is_named = keel_has_code_name(column->name);
    int64_t most = is_named ? KEEL_MOST_LISTED_VALUES
                            : keel_smaller(2 * column->stats.numbers / KEEL_ROWS_PER_MANY_CODES,
                                           KEEL_MOST_LISTED_VALUES);
    code_list codes = {0};
    int64_t others =
        count_codes(table, column, keel_larger(most, KEEL_FEW_CODES), is_named, &codes);
    if (others >= 0 && codes.count > 2 &&
        (is_named ? 2 * codes.count <= column->stats.numbers - others : recur(&codes)))
        describe_codes(table, column, &codes, others, described);
    keel_free(table->memory, codes.items);
}

void keel_fit_numbers(keel_table *table, keel_column *column, json_t *described) {
    keel_error *error = table->memory->error;
    const keel_column_stats *stats = &column->stats;
    int64_t stride = keel_divide_up(stats->numbers, KEEL_ROWS_FOR_QUANTILES), row = 0;
    reals sample = {0};
    for (keel_cell_cursor at = keel_cells_of(table, column); keel_next_cell(&at); row++) {
        double number = keel_is_sampled(row, stride) ? number_in(table, column, at.cell) : NAN;
        if (!isnan(number) && !KEEL_PUSH(table->memory, &sample, number))
            break;
    }
    fit_scale(error, &sample, stride > 1 ? stats->most - stats->least : 0, described);
    if (stats->is_whole && !column->is_flagged && keel_sound(table->memory))
        fit_codes(table, column, described);
    size_t codes = json_array_size(json_object_get(described, "codes"));
    if (sample.count > 0 && (codes == 0 || codes > KEEL_FEW_CODES) && keel_sound(table->memory))
        fit_rank(error, &sample, described);
    if (stats->missing > 0 && !json_object_get(described, "ids"))
        mark_gaps(error, described);
    keel_free(table->memory, sample.items);
}

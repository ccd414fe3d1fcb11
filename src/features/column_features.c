/* From a cell's value to its features. */
#include "features/column_features.h"

#include <math.h>

/* A scaled number nears this without reaching it. */
#define CLIP 3.0
/* From here on the clip gives one f32, and the square stays finite. */
#define FAR 1e9

static float scaled(const keel_column_features *features, double number) {
    double x = (number - features->median) / features->scale;
    x = x > FAR ? FAR : x < -FAR ? -FAR : x;
    return isnan(x) ? 0 : (float)(x / sqrt(1 + x * x / (CLIP * CLIP)));
}

/* The position of the last that is not above the number; or 0. */
static int64_t search(const keel_reals *rising, double number) {
    int64_t first = 0;
    for (int64_t count = rising->count; count > 1; count -= count / 2)
        first += rising->items[first + count / 2] <= number ? count / 2 : 0;
    return first;
}

static float rank(const keel_column_features *features, double number) {
    int64_t at = search(&features->knots, number);
    const double *knot = features->knots.items + at, *level = features->levels.items + at;
    if (number <= knot[0] || at + 1 == features->knots.count)
        return (float)level[0];
    return (float)(level[0] + (level[1] - level[0]) * ((number - knot[0]) / (knot[1] - knot[0])));
}

static double position_of_code(const keel_column_features *features, double number) {
    if (isnan(number) || features->codes.count == 0)
        return isnan(number) ? NAN : -1;
    int64_t at = search(&features->codes, number);
    const double *code = features->codes.items + at;
    if (features->other >= 0 && code[0] != number)
        return -1;
    return (double)(at + (at + 1 < features->codes.count && code[1] - number < number - code[0]));
}

void keel_finish_category(const keel_column_features *features, double position, float *row) {
    if (features->size > 0)
        row[features->places.ids] = isnan(position) ? (float)features->gap
                                    : position < 0  ? (float)features->other
                                                    : (float)position;
    if (features->frequencies.count > 0)
        row[features->places.numbers + features->counts.numbers - 1] =
            isnan(position) ? 0
            : position < 0  ? -1
                            : (float)features->frequencies.items[(int64_t)position];
}

void keel_finish_number(const keel_column_features *features, double number, float *row) {
    row[features->places.numbers] = scaled(features, number);
    if (features->knots.count > 0)
        row[features->places.numbers + 1] = isnan(number) ? 0 : rank(features, number);
    keel_finish_category(features, position_of_code(features, number), row);
}

void keel_finish_date(const keel_column_features *features, double seconds, float *row) {
    keel_finish_number(features, keel_date_trend(&features->date, seconds), row);
    keel_date_cycles(&features->date, seconds, row + features->places.numbers + 1,
                     row + features->places.ids + (features->size > 0));
}

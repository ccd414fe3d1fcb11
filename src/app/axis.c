#include "app/axis.h"

#include "base/integer.h"

#include <math.h>

enum {
    MOST_STRETCHES = 700,
    MOST_TICKS = 13
};

#define LARGEST 1e300         /* so that no difference overflows */
#define LOGARITHMIC_RATIO 1e4 /* of the highest value to the lowest */

static double bounded(double value) {
    return fmin(fmax(value, -LARGEST), LARGEST);
}

keel_axis keel_fit_axis(double low, double high, double smallest_tick) {
    if (low > high)
        return keel_fit_axis(0, 1, smallest_tick);
    low = bounded(low);
    high = bounded(high);
    bool is_flat = high - low <= 1e-4 * fabs(high) + 1e-30;
    if (is_flat && fabs(high) < 1e-29)
        high = low + 1;
    else if (is_flat)
        low = high - 0.1 * fabs(high);
    double rough = (high - low) / 6, power = pow(10, floor(log10(rough))), lead = rough / power;
    double tick = fmax(power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10), smallest_tick);
    return (keel_axis){floor(low / tick) * tick, ceil(high / tick) * tick, tick};
}

keel_axis keel_fit_wide_axis(double low, double high) {
    if (!(low > 0 && bounded(high) > LOGARITHMIC_RATIO * low))
        return keel_fit_axis(low, high, 0);
    keel_axis axis = keel_fit_axis(log10(low), log10(bounded(high)), 1);
    axis.is_logarithmic = true;
    return axis;
}

int keel_tick_count(keel_axis axis) {
    return (int)fmin(round((axis.high - axis.low) / axis.tick) + 1, MOST_TICKS);
}

double keel_tick_value(keel_axis axis, int index) {
    double value = (round(axis.low / axis.tick) + index) * axis.tick + 0.0;
    return axis.is_logarithmic ? pow(10, value) : value;
}

static double share_of(keel_axis axis, double value) {
    double place = axis.is_logarithmic ? log10(value) : value;
    return (fmin(fmax(place, axis.low), axis.high) - axis.low) / (axis.high - axis.low);
}

double keel_across(const keel_frame *frame, double x) {
    return frame->left + frame->width * share_of(frame->x, x);
}

double keel_down(const keel_frame *frame, double y) {
    return frame->top + frame->height * (1 - share_of(frame->y, y));
}

void keel_append_line(keel_memory *memory, keel_text *svg, const keel_frame *frame,
                      const keel_points *line) {
    const keel_point *points = line->items;
    int64_t count = line->count, stride = keel_divide_up(count, MOST_STRETCHES);
    bool goes_on = false;
    for (int64_t first = 0; first < count; first += stride) {
        int64_t lowest = -1, highest = -1;
        for (int64_t i = first; i < keel_smaller(first + stride, count); i++) {
            if (!isfinite(points[i].y))
                continue;
            lowest = lowest < 0 || points[i].y < points[lowest].y ? i : lowest;
            highest = highest < 0 || points[i].y > points[highest].y ? i : highest;
        }
        const int64_t kept[] = {keel_smaller(lowest, highest), keel_larger(lowest, highest)};
        for (int i = 0; lowest >= 0 && i <= (lowest != highest); i++)
            keel_text_append(memory, svg, "%c%.1f %.1f", goes_on || i > 0 ? 'L' : 'M',
                             keel_across(frame, points[kept[i]].x),
                             keel_down(frame, points[kept[i]].y));
        goes_on = lowest >= 0;
    }
}

/* The geometry of a chart: axes with round ticks, and where points fall between them. */
#ifndef KEEL_APP_AXIS_H
#define KEEL_APP_AXIS_H

#include "base/text.h"

typedef struct keel_point {
    double x, y; /* x is finite; where y is not, the line has a gap */
} keel_point;

typedef KEEL_ARRAY(keel_point) keel_points;

typedef struct keel_axis {
    double low, high, tick;
    bool is_logarithmic; /* the three are then powers of ten */
} keel_axis;

/* Ticks fall on 1, 2 or 5 times a power of ten, and the axis ends on ticks. With `low` above
 * `high`, as for no values at all, it goes from 0 to 1. */
keel_axis keel_fit_axis(double low, double high, double smallest_tick);

/* The same, but a wide range is logarithmic, since a run that blows up would otherwise flatten all
 * that came before. */
keel_axis keel_fit_wide_axis(double low, double high);

int keel_tick_count(keel_axis axis);
double keel_tick_value(keel_axis axis, int index);

/* Two axes, and the rectangle of a picture that they span. */
typedef struct keel_frame {
    keel_axis x, y;
    double left, top, width, height;
} keel_frame;

double keel_across(const keel_frame *frame, double x);
double keel_down(const keel_frame *frame, double y);

/* Appends the data of an SVG path. Of a long line, each stretch keeps its lowest and highest point,
 * so that a spike still shows. */
void keel_append_line(keel_memory *memory, keel_text *svg, const keel_frame *frame,
                      const keel_points *line);

#endif

/* One chart of a page, in SVG that takes its colours from the page's style. */
#ifndef KEEL_CLI_PAGE_PLOT_H
#define KEEL_CLI_PAGE_PLOT_H

#include "app/axis.h"
#include "page/html.h"

typedef struct keel_scale {
    keel_axis axis;
    const char *label; /* markup */
    bool is_share;     /* so that its ticks are percentages */
    /* Taken from each value, where they lie too close together for ticks to tell them apart. */
    double origin;
} keel_scale;

keel_scale keel_scale_of_shares(const char *label);
keel_scale keel_scale_between(double low, double high, const char *label);

typedef struct keel_plot {
    keel_html *html;
    keel_frame frame;
} keel_plot;

/* Opens a figure, whose `id` may be NULL, and its heading, which the caller then writes. */
void keel_begin_figure(keel_html *html, const char *id);

/* Ends the heading, and draws the axes. Points are then given less their scale's origin. */
keel_plot keel_begin_plot(keel_html *html, keel_scale x, keel_scale y);

/* Ends the picture, and opens the caption, which the caller then writes. */
void keel_begin_caption(const keel_plot *plot);
void keel_end_figure(keel_html *html);

/* `pen` counts the plot's lines from 0, and picks the colour and the dashes. A sample of the pen
 * goes before its name in a caption. */
void keel_plot_line(const keel_plot *plot, const keel_points *line, int64_t pen);
void keel_add_pen_sample(keel_html *html, int64_t pen);

/* A dotted line to compare with. */
void keel_plot_guide(const keel_plot *plot, keel_point from, keel_point to);

/* `tip` is markup that shows under the pointer, or NULL. */
void keel_plot_dot(const keel_plot *plot, keel_point point, double radius, int64_t pen,
                   const char *tip);

/* A dot for each point. Many points are counted in small squares instead, which are darker the more
 * they hold, so the size is bounded and no outlier is lost. */
void keel_plot_cloud(const keel_plot *plot, const keel_points *points);

#endif

#include "page/plot.h"

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>

enum {
    WIDTH = 400,
    LEFT = 64,
    TOP = 10,
    PLOT_WIDTH = 316,
    PLOT_HEIGHT = 240,
    HEIGHT = TOP + PLOT_HEIGHT + 46,
    CHARACTER_WIDTH = 8,
    PENS = 4,
    MOST_DOTS = 600,
    SQUARE = 4,
    COLUMNS = PLOT_WIDTH / SQUARE,
    ROWS = PLOT_HEIGHT / SQUARE,
    SHADES = 6
};

keel_scale keel_scale_of_shares(const char *label) {
    return (keel_scale){.axis = keel_fit_axis(0, 1, 0), .label = label, .is_share = true};
}

keel_scale keel_scale_between(double low, double high, const char *label) {
    double span = high - low, origin = 0;
    if (span > 0 && span < 1e-3 * fabs(high)) {
        double unit = pow(10, ceil(log10(span)));
        origin = round((low + span / 2) / unit) * unit;
    }
    /* A constant gets room on both sides. */
    double margin = span == 0 ? 0.1 * fabs(high) + (high == 0) : 0;
    return (keel_scale){.axis = keel_fit_axis(low - origin - margin, high - origin + margin, 0),
                        .label = label,
                        .origin = origin};
}

static keel_number_text spell_tick(const keel_scale *scale, int index) {
    static const char *const suffixes[] = {"", "k", "M", "B", "T"};
    const keel_axis *axis = &scale->axis;
    double value = keel_tick_value(*axis, index);
    double size = axis->is_logarithmic ? value : fmax(fabs(axis->low), fabs(axis->high));
    int thousands = size >= 1e4 && size < 1e15 && value != 0 ? (int)log10(size) / 3 : 0;
    keel_number_text tick;
    keel_format(tick.text, sizeof tick.text, "%g%s",
                scale->is_share ? 100 * value : value / pow(1000, thousands),
                scale->is_share ? "%" : suffixes[thousands]);
    return tick;
}

static int64_t widest_tick(const keel_scale *scale) {
    int64_t widest = 0;
    for (int i = 0; i < keel_tick_count(scale->axis); i++)
        widest = keel_larger(widest, (int64_t)strlen(spell_tick(scale, i).text));
    return widest * CHARACTER_WIDTH;
}

static void end_label(keel_html *html, const keel_scale *scale) {
    KEEL_HTML(html, " class=\"label\">%s%s", scale->label,
              scale->axis.is_logarithmic ? ", log scale" : "");
    if (scale->origin != 0)
        KEEL_HTML(html, " %s %s", scale->origin > 0 ? "\xE2\x88\x92" : "+",
                  keel_html_closely(fabs(scale->origin), scale->axis.tick).text);
    KEEL_HTML(html, "</text>\n");
}

static void draw_x_axis(const keel_plot *self, const keel_scale *x) {
    int count = keel_tick_count(x->axis);
    int every = widest_tick(x) * (count - 1) > PLOT_WIDTH - 20 ? 2 : 1;
    KEEL_HTML(self->html, "<g class=\"x\">");
    for (int i = 0; i < count; i++) {
        double place = keel_across(&self->frame, keel_tick_value(x->axis, i));
        KEEL_HTML(self->html, "<path d=\"M%.1f %dv%d\"/>", place, TOP, PLOT_HEIGHT + 4);
        if (llround(x->axis.low / x->axis.tick + i) % every == 0)
            KEEL_HTML(self->html, "<text x=\"%.1f\" y=\"%d\">%s</text>", place,
                      TOP + PLOT_HEIGHT + 19, spell_tick(x, i).text);
    }
    KEEL_HTML(self->html, "</g>\n<text x=\"%d\" y=\"%d\"", LEFT + PLOT_WIDTH / 2, HEIGHT - 6);
    end_label(self->html, x);
}

static void draw_y_axis(const keel_plot *self, const keel_scale *y) {
    int64_t width = widest_tick(y);
    KEEL_HTML(self->html, "<g class=\"y%s\">", width > LEFT - 24 ? " long" : "");
    for (int i = 0; i < keel_tick_count(y->axis); i++) {
        double place = keel_down(&self->frame, keel_tick_value(y->axis, i));
        KEEL_HTML(self->html, "<path d=\"M%d %.1fh%d\"/><text x=\"%d\" y=\"%.1f\">%s</text>",
                  LEFT - 4, place, PLOT_WIDTH + 4, LEFT - 7, place + 4, spell_tick(y, i).text);
    }
    KEEL_HTML(self->html, "</g>\n<text transform=\"translate(11 %d)rotate(-90)\"",
              TOP + PLOT_HEIGHT / 2);
    end_label(self->html, y);
}

void keel_begin_figure(keel_html *html, const char *id) {
    if (id)
        KEEL_HTML(html, "<figure id=\"%s\"><h3>", id);
    else
        KEEL_HTML(html, "<figure><h3>");
}

keel_plot keel_begin_plot(keel_html *html, keel_scale x, keel_scale y) {
    keel_plot self = {.html = html,
                      .frame = {.x = x.axis,
                                .y = y.axis,
                                .left = LEFT,
                                .top = TOP,
                                .width = PLOT_WIDTH,
                                .height = PLOT_HEIGHT}};
    KEEL_HTML(html,
              "</h3>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s against %s\">\n",
              WIDTH, HEIGHT, y.label, x.label);
    draw_x_axis(&self, &x);
    draw_y_axis(&self, &y);
    return self;
}

void keel_begin_caption(const keel_plot *plot) {
    KEEL_HTML(plot->html, "</svg>\n<figcaption>");
}

void keel_end_figure(keel_html *html) {
    KEEL_HTML(html, "</figcaption></figure>\n");
}

void keel_plot_line(const keel_plot *plot, const keel_points *line, int64_t pen) {
    KEEL_HTML(plot->html, "<path class=\"line pen%" PRId64 "\" d=\"", pen % PENS);
    keel_append_line(plot->html->memory, &plot->html->text, &plot->frame, line);
    KEEL_HTML(plot->html, "\"/>\n");
}

void keel_add_pen_sample(keel_html *html, int64_t pen) {
    KEEL_HTML(html,
              "<svg viewBox=\"0 0 26 8\" aria-hidden=\"true\"><path class=\"line pen%" PRId64
              "\" d=\"M0 4h26\"/></svg>",
              pen % PENS);
}

void keel_plot_guide(const keel_plot *plot, keel_point from, keel_point to) {
    const keel_frame *frame = &plot->frame;
    KEEL_HTML(plot->html, "<path class=\"guide\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n",
              keel_across(frame, from.x), keel_down(frame, from.y), keel_across(frame, to.x),
              keel_down(frame, to.y));
}

void keel_plot_dot(const keel_plot *plot, keel_point point, double radius, int64_t pen,
                   const char *tip) {
    KEEL_HTML(plot->html, "<circle class=\"pen%" PRId64 "\" cx=\"%.1f\" cy=\"%.1f\" r=\"%.2g\">",
              pen % PENS, keel_across(&plot->frame, point.x), keel_down(&plot->frame, point.y),
              radius);
    if (tip)
        KEEL_HTML(plot->html, "<title>%s</title>", tip);
    KEEL_HTML(plot->html, "</circle>\n");
}

static void draw_dots(const keel_plot *plot, const keel_points *points) {
    KEEL_HTML(plot->html, "<g class=\"pen0\" fill-opacity=\"%.1f\">",
              points->count > 50 ? 0.5 : 0.9);
    for (int64_t i = 0; i < points->count; i++)
        KEEL_HTML(plot->html, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.6\"/>",
                  keel_across(&plot->frame, points->items[i].x),
                  keel_down(&plot->frame, points->items[i].y));
    KEEL_HTML(plot->html, "</g>\n");
}

/* The shades go by the logarithm of the count, and the lightest is still plain to see. */
static void draw_squares(const keel_plot *plot, const keel_points *points) {
    int64_t counts[ROWS * COLUMNS] = {0}, most = 2;
    for (int64_t i = 0; i < points->count; i++) {
        double x = keel_across(&plot->frame, points->items[i].x) - LEFT,
               y = keel_down(&plot->frame, points->items[i].y) - TOP;
        int64_t *count = &counts[keel_smaller((int64_t)y / SQUARE, ROWS - 1) * COLUMNS +
                                 keel_smaller((int64_t)x / SQUARE, COLUMNS - 1)];
        most = keel_larger(most, ++*count);
    }
    for (int shade = 0; shade < SHADES; shade++) {
        KEEL_HTML(plot->html, "<path class=\"squares pen0\" opacity=\"%.2f\" d=\"",
                  0.45 + 0.55 * shade / (SHADES - 1));
        for (int i = 0; i < KEEL_COUNT(counts); i++)
            if (counts[i] > 0 &&
                lround((SHADES - 1) * log((double)counts[i]) / log((double)most)) == shade)
                KEEL_HTML(plot->html, "M%d %dh%d", LEFT + i % COLUMNS * SQUARE,
                          TOP + i / COLUMNS * SQUARE + SQUARE / 2, SQUARE);
        KEEL_HTML(plot->html, "\"/>\n");
    }
}

void keel_plot_cloud(const keel_plot *plot, const keel_points *points) {
    (points->count > MOST_DOTS ? draw_squares : draw_dots)(plot, points);
}

#include "app/chart.h"

#include "base/escape.h"
#include "base/integer.h"

#include <inttypes.h>
#include <math.h>

enum {
    WIDTH = 800,
    TITLE_HEIGHT = 40,
    LEGEND_ROW = 18,
    PLOT_LEFT = 80,
    PLOT_WIDTH = 690,
    PLOT_HEIGHT = 210,
    AXIS_HEIGHT = 54,
    CHARACTER_WIDTH = 9, /* of a bold one, and generous */
    LONGEST_LABEL = 70,
    MOST_DOTS = 30
};

/* The palette of Okabe and Ito, which the colour-blind can tell apart. Later lines are dashed. */
static const char *const colours[] = {"#0072B2", "#D55E00", "#009E73",
                                      "#CC79A7", "#E69F00", "#56B4E9"};
static const char *const dashes[] = {"none", "6 3", "2 3"};

typedef struct drawing {
    keel_memory *memory;
    keel_text *svg;
    keel_axis x, y;
    int64_t top; /* of what is drawn next */
} drawing;

#define PRINT(self, ...) keel_text_append((self)->memory, (self)->svg, __VA_ARGS__)

static keel_frame frame_of(const drawing *self) {
    return (keel_frame){.x = self->x,
                        .y = self->y,
                        .left = PLOT_LEFT,
                        .top = (double)self->top,
                        .width = PLOT_WIDTH,
                        .height = PLOT_HEIGHT};
}

static void draw_axes(const drawing *self, const char *counted) {
    const keel_frame frame = frame_of(self);
    for (int i = 0; i < keel_tick_count(self->y); i++) {
        double y = keel_tick_value(self->y, i);
        PRINT(self,
              "<path d=\"M%d %.1fh%d\" stroke=\"#ddd\"/>"
              "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
              PLOT_LEFT, keel_down(&frame, y), PLOT_WIDTH, PLOT_LEFT - 8, keel_down(&frame, y) + 4,
              y);
    }
    for (int i = 0; i < keel_tick_count(self->x); i++) {
        double x = keel_tick_value(self->x, i);
        PRINT(self, "<text x=\"%.1f\" y=\"%" PRId64 "\" text-anchor=\"middle\">%.8g</text>\n",
              keel_across(&frame, x), self->top + PLOT_HEIGHT + 18, x);
    }
    PRINT(self, "<text x=\"%d\" y=\"%" PRId64 "\" text-anchor=\"middle\">",
          PLOT_LEFT + PLOT_WIDTH / 2, self->top + PLOT_HEIGHT + 36);
    keel_append_escaped(self->memory, self->svg, counted ? counted : "step", KEEL_IN_XML);
    PRINT(self, "</text>\n");
}

static void draw_stroke(const drawing *self, int64_t number) {
    PRINT(self, "\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" stroke-dasharray=\"%s\"/>\n",
          colours[number % KEEL_COUNT(colours)],
          dashes[number / KEEL_COUNT(colours) % KEEL_COUNT(dashes)]);
}

static void draw_line(const drawing *self, const keel_points *line, int64_t number) {
    const keel_frame frame = frame_of(self);
    PRINT(self, "<path stroke-linejoin=\"round\" d=\"");
    keel_append_line(self->memory, self->svg, &frame, line);
    draw_stroke(self, number);
}

/* A short series gets dots. A cross at the top marks the first value that is not finite. */
static void draw_marks(const drawing *self, const keel_points *line, int64_t number) {
    const char *colour = colours[number % KEEL_COUNT(colours)];
    const keel_frame frame = frame_of(self);
    bool crossed = false;
    for (int64_t i = 0; i < line->count; i++) {
        keel_point point = line->items[i];
        if (isfinite(point.y) && line->count <= MOST_DOTS)
            PRINT(self, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\"/>\n",
                  keel_across(&frame, point.x), keel_down(&frame, point.y), colour);
        if (!isfinite(point.y) && !crossed)
            PRINT(self,
                  "<path d=\"M%.1f %" PRId64 "l8 8m0 -8l-8 8\" stroke=\"%s\" stroke-width=\"2\">"
                  "<title>not finite at %.15g</title></path>\n",
                  keel_across(&frame, point.x) - 4, self->top - 4, colour, point.x);
        crossed |= !isfinite(point.y);
    }
}

/* Returns the bytes that are shown. Characters from U+0800 on are mostly twice as wide. */
static size_t fit_label(const char *label, int64_t *width) {
    const char *end = label;
    for (*width = 0; *end && *width < (int64_t)LONGEST_LABEL * CHARACTER_WIDTH;) {
        int length = keel_character_length(end);
        *width += length > 2 ? 2 * CHARACTER_WIDTH : CHARACTER_WIDTH;
        end += keel_larger(length, 1);
    }
    return (size_t)(end - label);
}

/* Ends an open text element with the label, cut short if need be. */
static void end_label(const drawing *self, const char *label) {
    char shown[4 * LONGEST_LABEL + 1];
    size_t length = fit_label(label, &(int64_t){0});
    memcpy(shown, label, length);
    shown[length] = '\0';
    keel_append_escaped(self->memory, self->svg, shown, KEEL_IN_XML);
    PRINT(self, "%s</text>\n", label[length] ? "\xE2\x80\xA6" : "");
}

static bool shares_chart(const keel_series *series, int64_t index) {
    return strcmp(series[index].chart, series->chart) == 0;
}

static void draw_legend(drawing *self, const keel_series *series, int64_t count) {
    if (series->title) {
        self->top += LEGEND_ROW;
        PRINT(self, "<text x=\"%d\" y=\"%" PRId64 "\" font-size=\"14\">", PLOT_LEFT, self->top);
        end_label(self, series->title);
    }
    self->top += LEGEND_ROW;
    for (int64_t i = 0, drawn = 0, left = PLOT_LEFT, width; i < count; i++) {
        if (!shares_chart(series, i))
            continue;
        fit_label(series[i].name, &width);
        if (left > PLOT_LEFT && left + 24 + width > WIDTH) {
            left = PLOT_LEFT;
            self->top += LEGEND_ROW;
        }
        PRINT(self, "<path d=\"M%" PRId64 " %" PRId64 "h18", left, self->top - 4);
        draw_stroke(self, drawn);
        PRINT(self, "<text x=\"%" PRId64 "\" y=\"%" PRId64 "\" fill=\"%s\" font-weight=\"bold\">",
              left + 24, self->top, colours[drawn++ % KEEL_COUNT(colours)]);
        end_label(self, series[i].name);
        left += width + 40;
    }
    self->top += 12;
}

keel_axis keel_fit_values(const keel_series *series, int64_t count) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        int64_t points = shares_chart(series, i) ? series[i].points.count : 0;
        for (int64_t j = 0; j < points; j++) {
            double y = series[i].points.items[j].y;
            low = isfinite(y) ? fmin(low, y) : low;
            high = isfinite(y) ? fmax(high, y) : high;
        }
    }
    return keel_fit_wide_axis(low, high);
}

/* Draws the chart of the first series, with the later ones that share it. */
static void draw_chart(drawing *self, const keel_series *series, int64_t count) {
    draw_legend(self, series, count);
    self->y = keel_fit_values(series, count);
    draw_axes(self, series->across);
    for (int64_t i = 0, drawn = 0; i < count; i++) {
        if (!shares_chart(series, i))
            continue;
        draw_line(self, &series[i].points, drawn);
        draw_marks(self, &series[i].points, drawn++);
    }
    self->top += PLOT_HEIGHT + AXIS_HEIGHT;
}

bool keel_starts_chart(const keel_series *series, int64_t index) {
    for (int64_t i = 0; i < index; i++)
        if (strcmp(series[i].chart, series[index].chart) == 0)
            return false;
    return true;
}

keel_axis keel_fit_places(const keel_series *series, int64_t count) {
    double first = INFINITY, last = 0, smallest_tick = 1;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t j = 0; j < series[i].points.count; j++) {
            double x = series[i].points.items[j].x;
            first = fmin(first, x);
            last = fmax(last, x);
            smallest_tick = x == floor(x) ? smallest_tick : 0;
        }
    }
    return keel_fit_axis(first < 0 || (first < last && first > last / 2) ? first : 0, last,
                         smallest_tick);
}

bool keel_append_charts(keel_memory *memory, keel_text *svg, const char *title,
                        const keel_series *series, int64_t count) {
    /* The height is known only once the legends are laid out. */
    keel_text body = {0};
    drawing self = {memory, &body, keel_fit_places(series, count), .top = title ? TITLE_HEIGHT : 0};
    PRINT(&self, "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n");
    if (title) {
        PRINT(&self, "<text x=\"%d\" y=\"26\" font-size=\"16\">", PLOT_LEFT);
        end_label(&self, title);
    }
    for (int64_t i = 0; i < count; i++)
        if (keel_starts_chart(series, i))
            draw_chart(&self, series + i, count - i);
    bool drawn = memory->error->code == KEEL_OK &&
                 keel_text_append(memory, svg,
                                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" "
                                  "height=\"%" PRId64 "\" viewBox=\"0 0 %d %" PRId64 "\" "
                                  "font-family=\"sans-serif\" font-size=\"12\" fill=\"#333\">\n"
                                  "%s</svg>\n",
                                  WIDTH, self.top, WIDTH, self.top, body.items);
    keel_free(memory, body.items);
    return drawn;
}

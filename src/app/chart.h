/* Line charts, in SVG. */
#ifndef KEEL_APP_CHART_H
#define KEEL_APP_CHART_H

#include "app/axis.h"

typedef struct keel_series {
    const char *name;
    const char *chart; /* series with the same one share their axes */
    keel_points points;
    /* A chart takes these from its first series. */
    const char *across; /* what x counts; or NULL, for steps */
    const char *title;  /* or NULL */
} keel_series;

/* Whether no earlier series shares that one's chart. */
bool keel_starts_chart(const keel_series *series, int64_t index);

/* The x axis for all the series. It starts at 0, unless the points lie far from there. */
keel_axis keel_fit_places(const keel_series *series, int64_t count);

/* The y axis for the first series, and the later ones that share its chart. */
keel_axis keel_fit_values(const keel_series *series, int64_t count);

/* Appends one SVG document, with the charts one below the other. `title` may be NULL. */
bool keel_append_charts(keel_memory *memory, keel_text *svg, const char *title,
                        const keel_series *series, int64_t count);

#endif

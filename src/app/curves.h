/* A run's curves, from its log: the losses in one chart, and a chart for each other metric. */
#ifndef KEEL_APP_CURVES_H
#define KEEL_APP_CURVES_H

#include "app/chart.h"
#include "base/vocabulary.h"

typedef struct keel_curves {
    keel_memory *memory;
    keel_vocabulary names;
    KEEL_ARRAY(keel_series) series; /* by the name's number */
} keel_curves;

/* Lines that are damaged are passed over. The result must be freed even after a failure. */
keel_curves keel_read_curves(keel_memory *memory, const char *folder);
void keel_curves_free(keel_curves *curves);

/* Draws the folder's curves.svg. */
bool keel_draw_curves(keel_memory *memory, const char *folder, const char *title);

#endif

/* A workbook stores a date as a number. Only the style of its cell tells what it is. */
#ifndef KEEL_DATA_WORKBOOK_STYLES_H
#define KEEL_DATA_WORKBOOK_STYLES_H

#include "data/archive.h"

typedef struct keel_cell_style {
    bool has_date, has_time;
    bool is_elapsed; /* its hours go past 24 */
    uint8_t digits;  /* to which it pads a whole number with zeros, as for a postcode */
} keel_cell_style;

typedef KEEL_ARRAY(keel_cell_style) keel_cell_styles;

/* Appends the styles that cells refer to by number. */
bool keel_read_styles(const keel_archive *archive, const char *part, keel_cell_styles *styles);

typedef struct keel_shown_number {
    char text[48];
    bool is_plain; /* and no date or time */
} keel_shown_number;

/* A stored number as its shortest text, or in ISO 8601. False if it is no number. */
bool keel_show_number(const char *stored, keel_cell_style style, bool counts_from_1904,
                      keel_shown_number *shown);

/* The same for a date that is stored as text. False if that is to stay as it is. */
bool keel_show_date(const char *stored, keel_cell_style style, keel_shown_number *shown);

#endif

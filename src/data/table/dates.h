/* Whether a table's column holds dates, and in what format, by the evidence of all its rows. */
#ifndef KEEL_DATA_TABLE_DATES_H
#define KEEL_DATA_TABLE_DATES_H

#include "features/date_features.h"

/* A cell that a message may quote. Its line is 0 until there is one. */
typedef struct keel_witness {
    int64_t line;
    char text[80];
} keel_witness;

/* What a column's cells come to in one order. */
typedef struct keel_date_reading {
    keel_witness against; /* a cell that is no date in it */
    uint32_t days;        /* a bit for each day of the month that a doubtful cell has */
    bool years[100];      /* that are written with two digits */
} keel_date_reading;

enum {
    KEEL_MOST_DATE_WORDS = 5
};

/* It starts as zeros, and owns no memory. */
typedef struct keel_date_survey {
    int64_t cells[KEEL_FORMS], doubtful;
    keel_witness first[KEEL_FORMS];
    keel_date_reading readings[KEEL_ORDERS];
    keel_witness either_way; /* a cell that the order matters to */
    uint32_t months;         /* a bit for each that a doubtful cell with no day has */
    uint64_t variety;        /* a bit for each date, by its hash */
    /* The first few words that stand in for dates, and how many cells have one of them. `cells`
     * leaves those out. */
    keel_witness words[KEEL_MOST_DATE_WORDS];
    int64_t worded;
    /* Of the cells that are numbers. */
    keel_witness not_digits, largest;
    double magnitude;
} keel_date_survey;

/* Takes a cell that stands `count` times, first in that line, and returns what it says. */
keel_written_date keel_survey_date(keel_date_survey *survey, keel_span cell, int64_t line,
                                   int64_t count);

/* Whether the cells so far are dates with no flag to say so. Numbers are only if they are
 * many different ones like 20141013. */
bool keel_holds_dates(const keel_date_survey *survey);

/* The one order that the cells so far allow; or KEEL_ORDER_OPEN. */
keel_date_order keel_evident_order(const keel_date_survey *survey);

/* For a column that holds dates or that --dates names. `order` is the option `date_order`. After it
 * keel_read_date takes every cell. It raises an error for a cell that is no date, for rows
 * that contradict each other or the flag, and for an order that nothing settles. */
bool keel_settle_dates(keel_memory *memory, const char *path, const char *column,
                       const keel_date_survey *survey, int64_t order, keel_date_format *format);

/* Writes "2011-01-01 to 2012-12-31, day first; trend, weekday, time of year". */
void keel_summarize_dates(const keel_date_transform *transform, char *text, size_t size);

#endif

/* The words that dates are written with, in the main European languages. */
#ifndef KEEL_FEATURES_DATE_WORDS_H
#define KEEL_FEATURES_DATE_WORDS_H

#include <stdbool.h>

/* Each takes a word in lower case. A name may be cut short. The first gives 1 to 12, or 0. */
int keel_month_named(const char *word);
bool keel_is_weekday_name(const char *word);

/* One that says nothing, such as "of" and the "th" of 13th. */
bool keel_is_date_filler(const char *word);

#endif

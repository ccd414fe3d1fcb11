/* Writing a page of HTML that stands alone: its head, users' text, and numbers for people. */
#ifndef KEEL_CLI_PAGE_HTML_H
#define KEEL_CLI_PAGE_HTML_H

#include "base/number.h"
#include "base/text.h"

/* The policy holds a page to its word: it runs nothing and fetches nothing. */
#define KEEL_HTML_HEAD                                                                             \
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"                      \
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"                   \
    "<meta http-equiv=\"Content-Security-Policy\" "                                                \
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"

typedef struct keel_html {
    keel_memory *memory;
    keel_text text; /* the caller frees it */
} keel_html;

/* Appends markup. Users' text goes through the three functions below instead. */
#define KEEL_HTML(html, ...) keel_text_append((html)->memory, &(html)->text, __VA_ARGS__)

/* A name of at most `longest` characters, with no markup, for a title or an attribute. A longer one
 * loses its middle, since names and paths often differ only at their ends. */
void keel_html_plain(keel_html *html, const char *name, int64_t longest);

/* The same in an element of its own, so that its direction cannot turn the text around it. */
void keel_html_name(keel_html *html, const char *name, int64_t longest);

/* Likewise for running text, which loses its end. */
void keel_html_prose(keel_html *html, const char *text, int64_t longest);

/* Two cells of a table: a figure, and a bar whose length is `share`, from 0 to 1. */
void keel_html_bar(keel_html *html, double share, const char *figure);

/* These give markup, with a dash for NaN. A number has four digits, or all that precede its point,
 * in groups of three. The second adds what digits it takes to show a difference of `scale`. */
keel_number_text keel_html_number(double value);
keel_number_text keel_html_closely(double value, double scale);
keel_number_text keel_html_count(int64_t count);

/* A percentage, which is 0 or 100 only if the share is exactly so. */
keel_number_text keel_html_share(double share);

static inline const char *keel_plural(int64_t count) {
    return count == 1 ? "" : "s";
}

#endif

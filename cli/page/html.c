#include "page/html.h"

#include "base/escape.h"
#include "base/integer.h"

#include <math.h>

#define ELLIPSIS "\xE2\x80\xA6"
#define DASH "\xE2\x80\x93"

static const char *skip_characters(const char *text, int64_t count) {
    for (; *text && count > 0; count--)
        text += keel_larger(keel_character_length(text), 1);
    return text;
}

/* Tabs and line ends are ordinary in a text, so they become spaces and not question marks. */
static void add_escaped(keel_html *html, const char *text, const char *end) {
    while (text < end) {
        bool is_gap = strchr("\t\n\r", *text);
        keel_span piece = keel_escape_next(&text, KEEL_IN_XML);
        keel_text_add(html->memory, &html->text, is_gap ? " " : piece.text, piece.length);
    }
}

static void add_shortened(keel_html *html, const char *text, int64_t head, int64_t tail) {
    const char *lead = skip_characters(text, tail), *last = text;
    for (; *lead; lead = skip_characters(lead, 1))
        last = skip_characters(last, 1);
    const char *cut = skip_characters(text, head);
    if (skip_characters(cut, 1) >= last) {
        add_escaped(html, text, lead);
        return;
    }
    add_escaped(html, text, cut);
    KEEL_HTML(html, ELLIPSIS);
    add_escaped(html, last, lead);
}

void keel_html_plain(keel_html *html, const char *name, int64_t longest) {
    add_shortened(html, name, longest / 2, (longest - 1) / 2);
}

static void add_isolated(keel_html *html, const char *text, int64_t head, int64_t tail) {
    if (!text || !*text) {
        KEEL_HTML(html, "<i>empty</i>");
        return;
    }
    KEEL_HTML(html, "<bdi>");
    add_shortened(html, text, head, tail);
    KEEL_HTML(html, "</bdi>");
}

void keel_html_name(keel_html *html, const char *name, int64_t longest) {
    add_isolated(html, name, longest / 2, (longest - 1) / 2);
}

void keel_html_prose(keel_html *html, const char *text, int64_t longest) {
    add_isolated(html, text, longest - 1, 0);
}

void keel_html_bar(keel_html *html, double share, const char *figure) {
    KEEL_HTML(
        html,
        "<td class=\"figure\">%s</td><td class=\"bar\"><div style=\"--share:%.3f\"></div></td>",
        figure, fmin(fmax(share, 0), 1));
}

static keel_number_text group_digits(const char *plain) {
    keel_number_text grouped = {0};
    const char *digits = plain + (*plain == '-'), *point = digits + strspn(digits, "0123456789");
    char *out = grouped.text;
    for (const char *at = plain; *at; at++) {
        if (at > digits && at < point && (point - at) % 3 == 0)
            *out++ = ',';
        *out++ = *at;
    }
    return grouped;
}

keel_number_text keel_html_closely(double value, double scale) {
    if (isnan(value))
        return (keel_number_text){DASH};
    double whole = floor(log10(fabs(value))) + 1;
    double digits = scale != 0 ? whole + 2 - floor(log10(fabs(scale))) : 0;
    keel_number_text plain;
    keel_format(plain.text, sizeof plain.text, "%.*g",
                (int)fmin(fmax(fmax(digits, whole <= 15 ? whole : 0), 4), 15), value + 0.0);
    /* Rounding can add a digit, as 9999.7 does, and %g then takes to an exponent. */
    if (whole <= 15 && strstr(plain.text, "e+"))
        keel_format(plain.text, sizeof plain.text, "%.0f", value);
    return group_digits(plain.text);
}

keel_number_text keel_html_number(double value) {
    return keel_html_closely(value, 0);
}

keel_number_text keel_html_count(int64_t count) {
    return keel_html_number((double)count);
}

keel_number_text keel_html_share(double share) {
    keel_number_text number = {DASH};
    if (share > 0 && share < 0.0005)
        return (keel_number_text){"&lt;0.1%"};
    if (share >= 0.9995 && share < 1)
        return (keel_number_text){"&gt;99.9%"};
    if (!isnan(share))
        keel_format(number.text, sizeof number.text, "%.*f%%", share > 0 && share < 1, 100 * share);
    return number;
}

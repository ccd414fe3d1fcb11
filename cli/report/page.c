#include "report/page.h"

#include "base/escape.h"
#include "base/integer.h"
#include "page/html.h"
#include "report/statistics.h"

#include <math.h>

#define PRINT(page, ...) keel_text_append((page)->memory, &(page)->text, __VA_ARGS__)

enum {
    LONGEST_NAME = 72,
    SPARKLINE_BLOCKS = 24
};

static const char html_start[] = KEEL_HTML_HEAD
    "<title>keel report</title>\n<style>\n"
    "body { font: 14px/1.45 system-ui, sans-serif; color: #222; background: white;\n"
    "  max-width: 1300px; margin: 2em auto; padding: 0 1em; }\n"
    "h2 { margin-top: 2em; border-bottom: 1px solid #ccc; }\n"
    "h2, p { overflow-wrap: anywhere; }\n"
    "div { overflow-x: auto; }\n"
    "table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: 3px 10px; border-bottom: 1px solid #e5e5e5; vertical-align: top; }\n"
    "th { background: #f4f4f4; }\n"
    ".l { text-align: left; white-space: pre; }\n"
    ".long { min-width: 14em; white-space: normal; overflow-wrap: anywhere; }\n"
    ".r { text-align: right; white-space: nowrap; }\n"
    ".bar { width: 120px; min-width: 120px; height: 11px; margin-top: 5px; background: #eee; }\n"
    ".bar div { height: 11px; background: #0072B2; }\n"
    "svg { display: block; max-width: 100%; height: auto; }\n"
    "</style>\n</head>\n<body>\n<h1>keel report</h1>\n";

void keel_page_begin(keel_page *page) {
    PRINT(page, "%s", page->is_html ? html_start : "");
}

void keel_page_end(keel_page *page) {
    PRINT(page, "%s", page->is_html ? "</body>\n</html>\n" : "");
}

static void add_paragraph(keel_page *page, const char *element, const char *format,
                          va_list arguments) {
    char text[8192];
    keel_format_list(text, sizeof text, format, arguments);
    if (page->is_html)
        PRINT(page, "<%s>", element);
    keel_append_escaped(page->memory, &page->text, text,
                        page->is_html ? KEEL_IN_XML : KEEL_IN_TERMINAL);
    PRINT(page, page->is_html ? "</%s>\n" : "\n", element);
}

static void leave_blank_line(keel_page *page) {
    const keel_text *text = &page->text;
    if (!page->is_html && text->count > 1 && text->items[text->count - 2] != '\n')
        PRINT(page, "\n");
}

void keel_page_heading(keel_page *page, const char *format, ...) {
    leave_blank_line(page);
    va_list arguments;
    va_start(arguments, format);
    add_paragraph(page, "h2", format, arguments);
    va_end(arguments);
}

void keel_page_note(keel_page *page, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_paragraph(page, "p", format, arguments);
    va_end(arguments);
}

static int64_t count_characters(const char *text) {
    int64_t count = 0;
    for (; *text; text++)
        count += (*text & 0xC0) != 0x80;
    return count;
}

static void add_html_table(keel_page *page, const keel_grid *grid, const double *shares) {
    int64_t columns = (int64_t)strlen(grid->alignment);
    PRINT(page, "<div><table>\n");
    for (int64_t row = 0; row < grid->starts.count / columns; row++) {
        const char *element = row == 0 ? "th" : "td";
        PRINT(page, "<tr>");
        if (shares && row == 0)
            PRINT(page, "<th></th>");
        else if (shares)
            PRINT(page, "<td><div class=\"bar\"><div style=\"width: %.1f%%\"></div></div></td>",
                  100 * fmin(fmax(shares[row - 1], 0), 1));
        for (int64_t column = 0; column < columns; column++) {
            const char *cell = keel_grid_cell(grid, row * columns + column);
            PRINT(page, "<%s class=\"%c%s\">", element, grid->alignment[column],
                  count_characters(cell) > LONGEST_NAME / 2 ? " long" : "");
            keel_append_escaped(page->memory, &page->text, cell, KEEL_IN_XML);
            PRINT(page, "</%s>", element);
        }
        PRINT(page, "</tr>\n");
    }
    PRINT(page, "</table></div>\n");
}

void keel_page_table(keel_page *page, keel_grid *grid, const double *shares) {
    leave_blank_line(page);
    if (page->is_html)
        add_html_table(page, grid, shares);
    else
        keel_append_grid(page->memory, &page->text, grid);
    keel_grid_free(page->memory, grid);
}

void keel_page_charts(keel_page *page, const keel_series *series, int64_t count) {
    if (page->is_html && count > 0)
        keel_append_charts(page->memory, &page->text, NULL, series, count);
}

void keel_page_add_name(const keel_page *page, keel_grid *grid, const char *name) {
    const char *end = name;
    for (int i = 1; i < LONGEST_NAME && *end; i++)
        end += keel_larger(keel_character_length(end), 1);
    if (page->is_html || count_characters(end) <= 1)
        keel_grid_add(page->memory, grid, "%s", name);
    else
        keel_grid_add(page->memory, grid, "%.*s\xE2\x80\xA6", (int)(end - name), name);
}

keel_number_text keel_number_for_people(double value) {
    keel_number_text number = {"nan"};
    if (!isnan(value))
        keel_format(number.text, sizeof number.text,
                    fabs(value) >= 1e5 && fabs(value) < 1e15 ? "%.0f" : "%.6g", value);
    return number;
}

void keel_page_add_number(const keel_page *page, keel_grid *grid, double value) {
    keel_grid_add(page->memory, grid, "%s",
                  isnan(value) ? "-" : keel_number_for_people(value).text);
}

void keel_page_add_sparkline(const keel_page *page, keel_grid *grid, const keel_points *points,
                             keel_sparkline style) {
    int64_t blocks = points->count > 1 ? keel_smaller(points->count, SPARKLINE_BLOCKS) : 0;
    double levels[SPARKLINE_BLOCKS], low = style == KEEL_SPARK_PERCENT ? 0 : INFINITY,
                                     high = style == KEEL_SPARK_PERCENT ? 100 : -INFINITY;
    for (int64_t block = 0; block < blocks; block++) {
        keel_range range = keel_share(points->count, 1, block, blocks);
        keel_moments moments = {0};
        for (int64_t i = range.begin; i < range.end; i++)
            keel_moments_add(&moments, points->items[i].y);
        levels[block] = moments.count < range.end - range.begin ? NAN
                        : style == KEEL_SPARK_HIGHEST           ? moments.most
                                                                : moments.mean;
        low = fmin(low, levels[block]);
        high = fmax(high, levels[block]);
    }
    char line[3 * SPARKLINE_BLOCKS + 1] = "", *out = line;
    for (int64_t block = 0; block < blocks; block++) {
        /* fmax also turns the 0 / 0 of a flat series into 0. */
        double height = fmin(fmax(8 * ((levels[block] - low) / (high - low)), 0), 7);
        out += keel_write_character(isnan(levels[block]) ? '!' : 0x2581 + (uint32_t)height, out);
    }
    keel_grid_add(page->memory, grid, "%s", line);
}

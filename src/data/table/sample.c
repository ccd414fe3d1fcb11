#include "data/table/sample.h"

#include "base/ascii.h"
#include "base/integer.h"
#include "data/messages.h"
#include "features/cell.h"

enum {
    /* Where a header's names are looked for. */
    LEADING_ROWS = 10,
    LEADING_CELLS = 20
};

void keel_sample_clear(keel_sample *sample) {
    keel_free(sample->memory, sample->rows.items);
    keel_free(sample->memory, sample->starts.items);
    keel_free(sample->memory, sample->characters.items);
    *sample = (keel_sample){.memory = sample->memory};
}

void keel_add_to_sample(keel_sample *sample, const keel_scanner *scanner) {
    keel_sample_row row = {.line = scanner->line, .first = sample->starts.count};
    for (int64_t i = 0; i < scanner->cells.count; i++) {
        keel_span cell = keel_trim(scanner->cells.items[i]);
        if ((sample->is_packed &&
             !KEEL_PUSH(sample->memory, &sample->characters, scanner->cells.items[i].text[-1])) ||
            !KEEL_PUSH(sample->memory, &sample->starts, sample->characters.count) ||
            !keel_text_add(sample->memory, &sample->characters, cell.text, cell.length))
            return;
        sample->characters.count++;
        row.count++;
        row.filled += cell.length > 0;
        row.reach = cell.length > 0 ? row.count : row.reach;
    }
    if (row.filled > 0)
        (void)KEEL_PUSH(sample->memory, &sample->rows, row);
}

static bool is_comment(const keel_sample *sample, int64_t row) {
    return *keel_sample_cell(sample, row, 0) == '#';
}

/* Of counts that are equally common the later wins, since titles come first. */
static void find_width(keel_sample *sample) {
    const keel_sample_row *rows = sample->rows.items;
    for (int64_t i = 0; i < sample->rows.count; i++) {
        int64_t same = 0;
        for (int64_t j = 0; j < sample->rows.count; j++)
            same += rows[j].count == rows[i].count && (rows[j].count > 1 || !is_comment(sample, j));
        if (same >= sample->regular && (same > sample->regular || rows[i].count > 1)) {
            sample->regular = same;
            sample->width = rows[i].count;
        }
    }
    /* As in a column of colours, such as #ff0000. */
    if (sample->width == 0 && sample->rows.count > 0)
        sample->width = 1;
}

static keel_sample take_rows(keel_scanner scanner, keel_span text, int64_t first_line) {
    keel_sample sample = {.memory = scanner.memory,
                          .separator = scanner.separator,
                          .is_packed = scanner.is_packed,
                          .first_line = first_line};
    scanner.at = text.text;
    scanner.end = text.text + text.length;
    scanner.next_line = 1;
    scanner.is_at_end = true;
    while (sample.rows.count < KEEL_SAMPLE_ROWS && keel_scan_record(&scanner))
        if (scanner.line >= first_line)
            keel_add_to_sample(&sample, &scanner);
    keel_scanner_clear(&scanner);
    find_width(&sample);
    return sample;
}

static keel_sample cut(keel_memory *memory, keel_span text, char separator, int64_t first_line,
                       bool may_lack_quoting) {
    return take_rows((keel_scanner){memory, separator,
                                    .may_lack_quoting = may_lack_quoting && separator == '\t'},
                     text, first_line);
}

bool keel_take_packed_sample(keel_memory *memory, keel_span text, keel_sample *sample) {
    *sample = take_rows((keel_scanner){memory, ',', .is_packed = true}, text, KEEL_LINE_OF_KEYS);
    return keel_sound(memory);
}

static int64_t count_numbers(const keel_sample *sample) {
    int64_t numbers = 0;
    for (int64_t row = 0; row < sample->rows.count; row++)
        for (int64_t column = 0; column < sample->rows.items[row].count; column++)
            numbers += keel_is_number(keel_sample_cell(sample, row, column));
    return numbers;
}

/* Of the row that has the most, if they are most of its cells. */
static int64_t count_names(const keel_sample *sample, const char *const *names, int64_t count) {
    int64_t most = 0;
    for (int64_t row = 0; count != 0 && row < keel_smaller(sample->rows.count, LEADING_ROWS);
         row++) {
        int64_t known = 0, cells = keel_smaller(sample->rows.items[row].count, LEADING_CELLS);
        for (int64_t column = 0; column < cells; column++) {
            const char *cell = keel_sample_cell(sample, row, column);
            known += *cell && !keel_is_number(cell) &&
                     (count == KEEL_ANY_NAME || keel_find_name(names, count, cell) >= 0);
        }
        if (known > 1 && 2 * known >= cells)
            most = keel_larger(most, known);
    }
    return most;
}

static bool is_better(const keel_sample *candidate, const keel_sample *best) {
    if (candidate->width < 2)
        return false;
    /* Spaces are so common inside cells that they must cut most rows alike, and bring out numbers.
     */
    if (candidate->separator == ' ')
        return 10 * candidate->regular >= 7 * candidate->rows.count &&
               (best->width < 2 || (candidate->regular >= best->regular &&
                                    count_numbers(candidate) > count_numbers(best)));
    if (best->width < 2 || candidate->regular != best->regular)
        return best->width < 2 || candidate->regular > best->regular;
    /* With no header to tell, the other may be a character that one column has in every row. */
    return candidate->width > best->width && count_numbers(candidate) > 0 &&
           count_numbers(best) == 0;
}

bool keel_take_sample(keel_memory *memory, keel_span text, const char *separators,
                      bool may_lack_quoting, const char *const *names, int64_t name_count,
                      keel_sample *sample) {
    /* Excel's way to name the separator. */
    if (text.length > 5 && keel_strncasecmp(text.text, "sep=", 4) == 0 &&
        strchr("\r\n", text.text[5])) {
        *sample = cut(memory, text, text.text[4], 2, may_lack_quoting);
        return keel_sound(memory);
    }
    *sample = cut(memory, text, *separators, 1, may_lack_quoting);
    int64_t most_names = count_names(sample, names, name_count);
    for (const char *separator = separators + 1; *separator; separator++) {
        keel_sample candidate = cut(memory, text, *separator, 1, may_lack_quoting);
        int64_t named = count_names(&candidate, names, name_count);
        /* A single column is read as CSV. */
        if (named != most_names
                ? named > most_names
                : is_better(&candidate, sample) || (*separator == ',' && sample->width < 2)) {
            most_names = named;
            keel_sample_clear(sample);
            *sample = candidate;
        } else {
            keel_sample_clear(&candidate);
        }
    }
    return keel_sound(memory);
}

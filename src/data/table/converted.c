/* What the records of a workbook or of JSON need beyond those of text. */
#include "base/spans.h"
#include "data/messages.h"
#include "data/table/records.h"
#include "data/workbook/sheet.h"
#include "features/cell.h"

#include <inttypes.h>
#include <stdlib.h>

bool keel_choose_converter(keel_records *records, const keel_layout_hints *hints) {
    keel_memory *memory = records->memory;
    if (keel_text_file_is_zip(records->file)) {
        records->converter = keel_convert_workbook(memory, records->path, records->file, hints);
        return keel_sound(memory);
    }
    if (records->text.count == 0)
        keel_text_file_read(records->file, &records->text);
    if (!keel_sound(memory))
        return false;
    if (hints->decoding && hints->decoding->sheet)
        keel_add_note(memory, "%s: is no workbook, so --sheet does not apply to it", records->path);
    if (records->text.count > 0 && keel_is_json(records->path, records->text.items)) {
        records->converter =
            keel_convert_json(memory, records->path, records->file, records->text, hints);
        records->text = (keel_text){0};
    }
    return keel_sound(memory);
}

bool keel_settle_packed_cells(keel_records *records) {
    const keel_layout *layout = &records->layout;
    for (int64_t i = 0; i < layout->width; i++) {
        keel_span cell = records->scanner.cells.items[i];
        if (cell.text[-1] == KEEL_PACKED_FORMULA)
            return KEEL_BAD_DATA(records->memory,
                                 "%s:%" PRId64 ": column \"%s\": its formula has not been "
                                 "calculated. Open the workbook in a spreadsheet, and save it.",
                                 records->path, records->scanner.line, layout->names[i]);
        char *point = layout->columns[i].mark == ',' ? keel_packed_point(cell) : NULL;
        if (point)
            *point = ',';
    }
    return true;
}

/* The column that the message starts with, by the name that the table or a model has for it. */
static int64_t find_named_column(const keel_layout *layout, const char *message) {
    static const char lead[] = ": column \"";
    const char *end = strstr(message, "\": ");
    if (!layout->names || !end || !keel_span_starts(keel_span_between(message, end), lead))
        return -1;
    char name[sizeof(keel_error)];
    message += strlen(lead);
    keel_format(name, sizeof name, "%.*s", (int)(end - message), message);
    return keel_find_name(layout->names, layout->width, name);
}

void keel_place_error(const keel_records *records) {
    const keel_converter *converter = records->converter;
    keel_error *error = records->memory->error;
    if (!converter || error->code == KEEL_OK || error->code == KEEL_ERROR_MEMORY ||
        (!converter->sheet && !converter->counts_records) ||
        !keel_span_starts(keel_span_of(error->message), records->path))
        return;
    keel_error old = *error;
    char *rest = old.message + strlen(records->path);
    if (*rest != ':' || keel_span_starts(keel_span_of(rest), ": sheet \""))
        return;
    long long line = keel_is_digit(rest[1]) ? strtoll(rest + 1, &rest, 10) : 0;
    int64_t column = find_named_column(&records->layout, rest);
    char place[256];
    if (converter->sheet && line == 0)
        keel_format(place, sizeof place, "sheet \"%s\"", converter->sheet);
    else if (converter->sheet)
        keel_format(place, sizeof place, "sheet \"%s\", %s %s%lld", converter->sheet,
                    column >= 0 ? "cell" : "row",
                    column >= 0 ? keel_letters_of_column(converter->margin + column).text : "",
                    line);
    else if (line > 0)
        keel_format(place, sizeof place, "record %lld", line);
    else
        return;
    error->code = KEEL_OK;
    keel_error_set(error, old.code, "%s: %s%s", records->path, place, rest);
}

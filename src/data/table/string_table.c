#include "data/table/string_table.h"

#include "data/archive.h"
#include "data/messages.h"
#include "features/cell.h"

static const char *const input_kinds[KEEL_MOST_INPUTS] = {"input", "second input"};

bool keel_has_table_name(const char *path) {
    return keel_has_any_ending(path, (const char *const[]){".csv", ".tsv", ".xlsx", ".xlsm",
                                                           ".jsonl", ".ndjson", ".json", NULL});
}

static int input_of_kind(const char *kind) {
    int input = 0;
    while (input < KEEL_MOST_INPUTS && strcmp(kind, input_kinds[input]) != 0)
        input++;
    return input;
}

static bool find_inputs(keel_string_table *table, const json_t *columns, const char *advice) {
    keel_survey *survey = &table->survey;
    for (int input = 0; input < KEEL_MOST_INPUTS; input++) {
        for (size_t i = 0; i < json_array_size(columns) && survey->input_count == input; i++) {
            if (!keel_json_text_is(json_array_get(columns, i), "kind", input_kinds[input]))
                continue;
            int64_t found =
                keel_find_name(table->batches.names, table->batches.width, table->names.items[i]);
            if (found < 0)
                return KEEL_BAD_DATA(survey->memory,
                                     "%s: has no column \"%s\", which the training data had.%s",
                                     survey->path, table->names.items[i], advice ? advice : "");
            survey->inputs[survey->input_count++] = found;
        }
    }
    survey->target = table->batches.target;
    return survey->input_count > 0 ||
           KEEL_BAD_DATA(survey->memory, "%s: the run names no column to read", survey->path);
}

/* To the layout, an input is what a category is to another model: a column of any strings. */
bool keel_string_table_open(keel_memory *memory, const char *path, const json_t *description,
                            keel_layout_hints hints, keel_string_table *table) {
    const keel_layout *layout = &table->batches.records.layout;
    *table = (keel_string_table){.survey = {.memory = memory,
                                            .path = path,
                                            .layout = layout,
                                            .cells = &layout->sample,
                                            .target = -1}};
    const json_t *columns = keel_described(description, "inputs", "columns");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const char *kind = keel_json_text(json_array_get(columns, i), "kind");
        if (!KEEL_PUSH(memory, &table->names, keel_json_text(json_array_get(columns, i), "name")) ||
            !KEEL_PUSH(memory, &table->kinds,
                       input_of_kind(kind) < KEEL_MOST_INPUTS ? "category" : kind))
            break;
    }
    keel_predictor_info model = {.column_count = table->kinds.count,
                                 .column_names = table->names.items,
                                 .column_kinds = table->kinds.items};
    hints.has_texts = true;
    bool is_open =
        model.column_count > 0
            ? keel_table_batches_open(memory, path, &model, description, hints, &table->batches) &&
                  find_inputs(table, columns, hints.advice)
            : keel_records_open(memory, path, &hints, &table->batches.records);
    table->survey.first_row = layout->first_row;
    return is_open;
}

void keel_string_table_close(keel_string_table *table) {
    keel_memory *memory = table->survey.memory;
    if (!memory)
        return;
    keel_table_batches_close(&table->batches);
    keel_free(memory, table->names.items);
    keel_free(memory, table->kinds.items);
    keel_free(memory, table->survey.columns);
}

json_t *keel_describe_survey(const keel_survey *survey) {
    json_t *columns = json_array();
    for (int64_t i = 0; i < survey->layout->width; i++) {
        const char *kind = i == survey->target ? "target" : "ignored";
        for (int64_t input = 0; input < survey->input_count && input < KEEL_MOST_INPUTS; input++)
            kind = survey->inputs[input] == i ? input_kinds[input] : kind;
        keel_json_push(
            survey->memory->error, columns,
            json_pack("{so ss}", "name", keel_json_string(survey->layout->names[i]), "kind", kind));
    }
    return json_pack("{so sb}", "columns", columns, "header", survey->layout->header_row >= 0);
}

void keel_note_on_inputs(const keel_survey *survey, const char *noun) {
    const char *const *names = survey->layout->names;
    if (survey->input_count == 1)
        keel_add_note(survey->memory, "%s: the %s is in \"%s\"", survey->path, noun,
                      names[survey->inputs[0]]);
    else
        keel_add_note(survey->memory, "%s: the %ss are pairs, of \"%s\" and \"%s\"", survey->path,
                      noun, names[survey->inputs[0]], names[survey->inputs[1]]);
}

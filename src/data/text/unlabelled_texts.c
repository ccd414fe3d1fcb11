/* Texts to predict for or to embed: a folder's files, a table's cells, or a file's lines. */
#include "data/messages.h"
#include "data/table/string_table.h"
#include "data/text/lines.h"
#include "data/text/text_folders.h"
#include "features/cell.h"
#include "os/lookup.h"

#include <keel/texts.h>

#include <inttypes.h>

enum {
    ROWS_AT_ONCE = 1024,
    BYTES_AT_ONCE = 1 << 24,
    ROWS_THAT_TELL = 8 /* that a file is a table */
};

struct keel_texts {
    keel_object object;
    keel_memory *memory;
    keel_path path;
    json_t *description;
    keel_text encoding;
    keel_decoding decoding;

    /* It adds the next row from one of the three below, or gives false. */
    bool (*add_next)(keel_texts *texts);
    keel_image_list files;
    keel_string_table table;
    keel_lines lines;
    keel_text scratch;
    keel_keeper keeper;

    int64_t count, empty_count; /* so far */
    keel_row_place first_empty;
    bool has_ended;
    keel_labelled_rows batch;
    keel_text_rows rows;
    const char *strings[KEEL_MOST_INPUTS][ROWS_AT_ONCE], *names[ROWS_AT_ONCE];
    int64_t line_numbers[ROWS_AT_ONCE];
};

static void clear_texts(keel_object *object) {
    keel_texts *self = (keel_texts *)object;
    keel_labelled_rows_clear(&self->batch);
    keel_vocabulary_free(self->memory, &self->files.paths);
    keel_string_table_close(&self->table);
    if (self->lines.memory)
        keel_lines_close(&self->lines);
    keel_keeper_clear(&self->keeper);
    keel_free(self->memory, self->scratch.items);
    keel_free(self->memory, self->encoding.items);
    json_decref(self->description);
}

void keel_texts_free(keel_texts *texts) {
    keel_object_disown(texts);
}

static bool add_file(keel_texts *self) {
    int64_t files = keel_vocabulary_count(&self->files.paths);
    if (self->count == files)
        return false;
    const char *path = keel_image_path(&self->files, self->count);
    keel_span text = keel_read_text_of_file(self->memory, path, &self->decoding, &self->scratch);
    self->rows.share = (double)(self->count + 1) / (double)files;
    return keel_sound(self->memory) && keel_add_labelled_row(&self->batch, &text, path, 0, 0);
}

static bool add_record(keel_texts *self) {
    keel_records *records = &self->table.batches.records;
    const keel_scanner *scanner = &records->scanner;
    if (!keel_next_record(records))
        return false;
    keel_span texts[KEEL_MOST_INPUTS];
    for (int64_t i = 0; i < self->batch.input_count; i++)
        texts[i] = keel_trim(scanner->cells.items[self->table.survey.inputs[i]]);
    self->rows.share = keel_records_share(records);
    return keel_add_labelled_row(&self->batch, texts, self->path.text, scanner->line, 0);
}

static bool add_line(keel_texts *self) {
    keel_lines *lines = &self->lines;
    if (!keel_next_line(lines))
        return false;
    keel_span text = keel_trim(lines->line);
    self->rows.share = keel_text_file_share(lines->file, lines->text.count - lines->next);
    return keel_add_labelled_row(&self->batch, &text, self->path.text, lines->number, 0);
}

static void open_folder(keel_texts *self, const char *named) {
    self->add_next = add_file;
    self->files = keel_new_text_list(self->object.context);
    if (named)
        (void)KEEL_BAD_DATA(self->memory, "%s: is a folder, to which --text does not apply",
                            self->path.text);
    else if (keel_list_images(&self->files, self->path.text))
        keel_check_text_list(&self->files, self->path.text);
}

/* The kind of the model's column of that name; or NULL. */
static const char *kind_of_column(const keel_texts *self, const char *name) {
    const json_t *columns = keel_described(self->description, "inputs", "columns");
    for (size_t i = 0; i < json_array_size(columns); i++)
        if (keel_same_name(keel_json_text(json_array_get(columns, i), "name"), name, false))
            return keel_json_text(json_array_get(columns, i), "kind");
    return NULL;
}

/* Whether the first line names a column that the model reads, and beside it only the model's other
 * columns, or single words. */
static bool starts_with_header(keel_texts *self) {
    const char *at = self->lines.text.items, *end = at + strcspn(at, "\r\n");
    bool has_input = false;
    for (size_t length; at < end; at += length + 1) {
        length = strcspn(at, KEEL_SEPARATORS_OF_TEXTS "\"\r\n");
        self->scratch.count = 0;
        if (!keel_text_add(self->memory, &self->scratch, at, length))
            return false;
        const char *kind = kind_of_column(self, self->scratch.items);
        if (!kind && memchr(at, ' ', length))
            return false;
        has_input |= kind && strcmp(kind, "input") == 0;
    }
    return has_input;
}

static bool is_class(const json_t *classes, const char *start, const char *end) {
    keel_span cell = keel_trim((keel_span){start, (size_t)(end - start)});
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *name = json_array_get(classes, i);
        if (cell.length > 0 && json_string_length(name) == cell.length &&
            memcmp(json_string_value(name), cell.text, cell.length) == 0)
            return true;
    }
    return false;
}

/* Whether the first lines are rows of a table like that of training, which had no header: each
 * starts or ends with a cell that is a class. Read as lines, they would give the answers away. */
static bool starts_with_labels(const keel_texts *self) {
    const json_t *classes = keel_described(self->description, "outputs", "classes");
    const char *at = self->lines.text.items;
    int rows = 0;
    if (!at || !json_is_false(keel_described(self->description, "inputs", "header")))
        return false;
    for (; *at && rows < ROWS_THAT_TELL; rows++) {
        const char *end = at + strcspn(at, "\r\n"), *last = end,
                   *first = at + strcspn(at, KEEL_SEPARATORS_OF_TEXTS "\r\n");
        if (!*end && !self->lines.ended)
            break;
        while (last > at && !strchr(KEEL_SEPARATORS_OF_TEXTS, last[-1]))
            last--;
        if (first == end || (!is_class(classes, at, first) && !is_class(classes, last, end)))
            return false;
        at = end + strspn(end, "\r\n");
    }
    return rows > 1;
}

/* It takes the file over from the lines, since a pipe cannot be opened twice. */
static void open_table(keel_texts *self, const keel_dataset_options *options, int64_t wanted) {
    const char *const *named = options->text ? &options->text : NULL;
    keel_layout_hints hints = {.header = options->header,
                               .names = named,
                               .kinds = (const char *[]){"category"},
                               .name_count = named != NULL,
                               .widths = {[2] = named && !strchr(*named, ',')},
                               .advice = wanted > 1
                                             ? " The model takes pairs, so give a table, and "
                                               "name its two columns with --text A,B."
                                             : " --text names another column.",
                               .model_had_header = true,
                               .decoding = &self->decoding,
                               .owes_rows = true,
                               .keeper = &self->keeper,
                               .file = self->lines.file,
                               .start = self->lines.text};
    keel_survey *survey = &self->table.survey;
    self->add_next = add_record;
    self->lines = (keel_lines){0};
    if (keel_string_table_open(self->memory, self->path.text, named ? NULL : self->description,
                               hints, &self->table) &&
        (survey->input_count > 0 ||
         (keel_survey_columns(survey) && keel_choose_texts(survey, options->text)))) {
        self->batch.input_count = survey->input_count;
        keel_note_on_inputs(survey, "text");
    }
}

static void open_file(keel_texts *self, const keel_dataset_options *options, int64_t wanted) {
    keel_lines *lines = &self->lines;
    self->add_next = add_line;
    *lines = keel_lines_open(self->memory, self->path.text, &self->decoding);
    bool is_zip = keel_text_file_is_zip(lines->file);
    lines->ended = !is_zip && !keel_text_file_read(lines->file, &lines->text);
    if (keel_sound(self->memory) &&
        (is_zip || keel_is_json(self->path.text, lines->text.items) || options->text ||
         options->header == KEEL_HEADER_YES || wanted > 1 || keel_has_table_name(self->path.text) ||
         starts_with_labels(self) ||
         (options->header == KEEL_HEADER_AUTO && starts_with_header(self))))
        open_table(self, options, wanted);
}

keel_texts *keel_open_texts(keel_context *context, const char *path, const char *description,
                            const keel_dataset_options *given) {
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "open_texts: the path is NULL");
    keel_dataset_options options;
    keel_texts *self = path && keel_read_dataset_options(context, given, &options)
                           ? keel_object_new(context, sizeof *self, clear_texts)
                           : NULL;
    if (!self)
        return NULL;
    keel_memory *memory = self->memory = keel_context_memory(context);
    self->batch = (keel_labelled_rows){.memory = memory, .input_count = 1};
    self->keeper = (keel_keeper){.memory = memory, .list = options.keep};
    keel_format(self->path.text, sizeof self->path.text, "%s", path);
    if (description)
        self->description =
            keel_json_parse(memory->error, "the description", description, strlen(description));
    if (options.encoding)
        keel_text_append(memory, &self->encoding, "%s", options.encoding);
    self->decoding.encoding = self->encoding.items;
    self->decoding.sheet = options.sheet;
    keel_recall_decoding(self->description, KEEL_RUN_FORMAT, &self->decoding);
    int64_t wanted = json_integer_value(keel_described(self->description, "inputs", "texts"));
    if (keel_sound(memory) && keel_finds_folder(memory, path))
        open_folder(self, options.text);
    else if (keel_sound(memory))
        open_file(self, &options, wanted);
    keel_check_keeper(&self->keeper, path);
    if (wanted > 0 && wanted != self->batch.input_count)
        (void)KEEL_BAD_DATA(memory, "%s: the model was trained on %s", path,
                            wanted > 1 ? "pairs; name two columns of a table, as in --text A,B"
                                       : "single texts; name one column with --text");
    if (keel_sound(memory))
        return self;
    keel_texts_free(self);
    return NULL;
}

static void note_on_end(const keel_texts *self) {
    if (self->add_next == add_record)
        keel_note_on_layout(&self->table.batches.records, self->count);
    else
        keel_add_note(self->memory, "%s: %" PRId64 " text%s, one for each %s", self->path.text,
                      self->count, keel_plural(self->count),
                      self->add_next == add_file ? "file" : "line");
    if (self->empty_count > 0)
        keel_add_note(self->memory, "%s: the text is empty; %" PRId64 " such row%s a result anyway",
                      self->first_empty.text, self->empty_count,
                      self->empty_count == 1 ? " gets" : "s get");
}

static void list_rows(keel_texts *self) {
    const keel_labelled_rows *batch = &self->batch;
    for (int64_t row = 0; row < batch->rows.count; row++) {
        for (int64_t input = 0; input < batch->input_count; input++)
            self->strings[input][row] = keel_input_of(batch, row, input);
        self->names[row] = keel_vocabulary_text(&batch->sources, batch->rows.items[row].source);
        self->line_numbers[row] = batch->rows.items[row].line;
        if (!*self->strings[0][row] && !*self->strings[batch->input_count - 1][row] &&
            self->empty_count++ == 0)
            self->first_empty = keel_place_of_row(batch, row);
    }
    self->rows = (keel_text_rows){.count = batch->rows.count,
                                  .texts = self->strings[0],
                                  .seconds = batch->input_count > 1 ? self->strings[1] : NULL,
                                  .names = self->add_next == add_file ? self->names : NULL,
                                  .lines = self->line_numbers,
                                  .share = self->rows.share};
}

const keel_text_rows *keel_texts_next(keel_texts *texts) {
    if (!texts || texts->has_ended || !keel_sound(texts->memory))
        return NULL;
    keel_labelled_rows *batch = &texts->batch;
    int64_t input_count = batch->input_count;
    keel_labelled_rows_clear(batch);
    batch->input_count = input_count;
    while (batch->rows.count < ROWS_AT_ONCE && batch->characters.count < BYTES_AT_ONCE &&
           texts->add_next(texts))
        texts->count++;
    texts->has_ended = batch->rows.count == 0 || !keel_sound(texts->memory);
    if (texts->has_ended)
        note_on_end(texts);
    else
        list_rows(texts);
    return texts->has_ended ? NULL : &texts->rows;
}

const keel_kept_cells *keel_texts_kept(keel_texts *texts) {
    return texts ? keel_list_kept_cells(&texts->keeper) : NULL;
}

/* keel_judge_data, and the order in which a file's readings are tried. */
#include "base/number.h"
#include "data/judging/judging.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "os/lookup.h"

#include <errno.h>

typedef struct kept_judgement {
    keel_object object;
    keel_judgement judgement;
    char reason[];
} kept_judgement;

bool keel_give_verdict(keel_judging *self, keel_data_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(self->reason, sizeof self->reason, format, arguments);
    va_end(arguments);
    self->result.kind = kind;
    return true;
}

/* Whoever gives one of these knows that the data has columns. */
static bool speaks_of_columns(const keel_dataset_options *options) {
    return options->target || options->ignore || options->numbers || options->categories ||
           options->text || options->paths || options->task || options->header ||
           options->decimal || options->target_gaps || options->target_spellings ||
           options->sheet || options->dates || options->texts || options->date_order;
}

void keel_judge_file(keel_judging *self, const char *path) {
    bool has_columns = speaks_of_columns(self->options),
         must_be_table = has_columns || keel_has_table_name(path);
    if ((!has_columns && keel_judge_conversations(self, path)) ||
        (!must_be_table && keel_judge_corpus(self, path)))
        return;
    if (keel_sound(self->memory) && !keel_judge_table(self, path, must_be_table))
        keel_give_verdict(self, KEEL_DATA_TEXT, "is plain text, whose lines make no table");
}

static void judge_pipe(keel_judging *self) {
    static const keel_data_kind kinds[] = {KEEL_DATA_TABLE, KEEL_DATA_LABELLED_TEXTS,
                                           KEEL_DATA_PICTURES, KEEL_DATA_CONVERSATIONS};
    for (int i = 0; i < KEEL_COUNT(kinds); i++)
        keel_allow_kind(self, kinds[i]);
    keel_give_verdict(self,
                      self->options->text    ? KEEL_DATA_LABELLED_TEXTS
                      : self->options->paths ? KEEL_DATA_PICTURES
                                             : KEEL_DATA_TABLE,
                      "is a pipe, which cannot be looked at first");
}

static void judge_path(keel_judging *self, const char *path) {
    keel_file_kind found = keel_look_up(self->memory, path).kind;
    if (found == KEEL_NO_FILE) {
        keel_error_set_system(self->memory->error, path, "open", errno);
        return;
    }
    const keel_data_reader *reader = keel_find_reader(self->memory, path, KEEL_DATA_AUTO);
    if (!reader)
        return;
    if (found == KEEL_STREAM)
        judge_pipe(self);
    else if (reader->kind == KEEL_DATA_ARRAYS || reader->kind == KEEL_DATA_IDX)
        keel_give_verdict(self, reader->kind, "holds %s", reader->name);
    else if (found == KEEL_FOLDER)
        keel_judge_folder(self, path);
    else if (reader->kind == KEEL_DATA_IMAGES)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: is one picture. Give a folder with a subfolder for each class, or "
                            "a table of paths and labels.",
                            path);
    else
        keel_judge_file(self, path);
}

static const keel_judgement *keep(keel_judging *self) {
    size_t size = strlen(self->reason) + 1;
    kept_judgement *kept = keel_object_new(self->context, sizeof *kept + size, NULL);
    if (!kept)
        return NULL;
    keel_allow_kind(self, self->result.kind);
    if (self->result.rival != KEEL_DATA_AUTO)
        keel_allow_kind(self, self->result.rival);
    kept->judgement = self->result;
    kept->judgement.reason = memcpy(kept->reason, self->reason, size);
    return &kept->judgement;
}

const keel_judgement *keel_judge_data(keel_context *context, const char *path,
                                      const keel_dataset_options *given) {
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "judge_data: the path is NULL");
    keel_dataset_options options;
    if (!path || !keel_read_dataset_options(context, given, &options))
        return NULL;
    keel_error error = {0};
    keel_memory memory = keel_memory_beside(keel_context_memory(context), &error);
    keel_judging self = {.context = context,
                         .memory = &memory,
                         .options = &options,
                         .decoding = {.encoding = options.encoding,
                                      .sheet = options.sheet,
                                      .format_version = KEEL_RUN_FORMAT}};
    judge_path(&self, path);
    keel_memory_trim(&memory);
    if (error.code != KEEL_OK)
        keel_set_error(context, error.code, error.message);
    return keel_ok(context) ? keep(&self) : NULL;
}

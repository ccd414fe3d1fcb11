/* Checking a data set's options. */
#include "base/options.h"
#include "data/dataset.h"
#include "data/messages.h"

#include <inttypes.h>

static const keel_dataset_options defaults = {.run_format = KEEL_RUN_FORMAT};

void keel_dataset_options_init(keel_dataset_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

bool keel_read_dataset_options(keel_context *context, const keel_dataset_options *given,
                               keel_dataset_options *options) {
    *options = defaults;
    if (!keel_ok(context) ||
        !keel_options_read(keel_context_memory(context)->error, "keel_dataset_options", options,
                           sizeof *options, given))
        return false;
    const struct {
        const char *name;
        int64_t value, least, most;
    } ranges[] = {
        {"run_format", options->run_format, 1, KEEL_RUN_FORMAT},
        {"task", options->task, 0, KEEL_TASK_REGRESS},
        {"header", options->header, 0, KEEL_HEADER_NO},
        {"decimal", options->decimal, 0, KEEL_DECIMAL_COMMA},
        {"target_gaps", options->target_gaps, 0, KEEL_GAPS_KEEP},
        {"target_spellings", options->target_spellings, 0, KEEL_SPELLINGS_KEEP},
        {"date_order", options->date_order, 0, KEEL_DATE_ORDER_YMD},
        {"image_size", options->image_size, 0, INT64_MAX},
        {"word_column", options->word_column, 0, INT64_MAX},
        {"tag_column", options->tag_column, 0, INT64_MAX},
        {"memories", options->memories, 0, INT64_MAX},
        {"vocabulary", options->vocabulary, 0, INT64_MAX},
        {"sequence_length", options->sequence_length, 0, INT64_MAX},
    };
    for (int i = 0; i < KEEL_COUNT(ranges); i++)
        if (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most)
            return keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                                   "keel_dataset_options: `%s` cannot be %" PRId64, ranges[i].name,
                                   ranges[i].value);
    if (options->features ? options->run_format == 1
                          : options->dates || options->texts || options->date_order)
        return keel_set_errorf(context, KEEL_ERROR_ARGUMENT, "keel_dataset_options: %s",
                               options->features
                                   ? "a run of format 1 has no `features`"
                                   : "`dates`, `date_order` and `texts` need `features`");
    return true;
}

bool keel_check_options_apply(const keel_dataset *dataset) {
    const keel_dataset_options *options = &dataset->options;
    const struct {
        const char *flag;
        bool is_set;
        unsigned group;
    } uses[] = {
        {"--image-size", options->image_size > 0, KEEL_OPTION_IMAGE_SIZE},
        {"--encoding", options->encoding != NULL, KEEL_OPTION_ENCODING},
        {"--ignore", options->ignore != NULL, KEEL_OPTION_LABELS},
        {"--numbers", options->numbers != NULL, KEEL_OPTION_COLUMNS},
        {"--categories", options->categories != NULL, KEEL_OPTION_COLUMNS},
        {"--dates", options->dates != NULL, KEEL_OPTION_COLUMNS},
        {"--date-order", options->date_order != KEEL_DATE_ORDER_AUTO, KEEL_OPTION_COLUMNS},
        {"--texts", options->texts != NULL, KEEL_OPTION_COLUMNS},
        {"`features`", options->features != 0, KEEL_OPTION_COLUMNS},
        {"--target-gaps", options->target_gaps != KEEL_GAPS_AUTO, KEEL_OPTION_LABELS},
        {"--target-spellings", options->target_spellings != KEEL_SPELLINGS_AUTO,
         KEEL_OPTION_LABELS},
        {"--sheet", options->sheet != NULL, KEEL_OPTION_LABELS},
        {"--text", options->text != NULL, KEEL_OPTION_TEXT},
        {"--paths", options->paths != NULL, KEEL_OPTION_PATHS},
        {"--target", options->target != NULL, KEEL_OPTION_TARGET},
        {"--word-column", options->word_column > 0, KEEL_OPTION_TAGS},
        {"--tag-column", options->tag_column > 0, KEEL_OPTION_TAGS},
        {"--memories", options->memories > 0, KEEL_OPTION_MEMORIES},
        {"--vocabulary", options->vocabulary > 0, KEEL_OPTION_WORDS},
        {"`sequence_length`", options->sequence_length > 0, KEEL_OPTION_WORDS},
    };
    for (int i = 0; i < KEEL_COUNT(uses); i++)
        if (uses[i].is_set && !(dataset->reader->options & uses[i].group))
            return KEEL_BAD_DATA(dataset->memory, "%s: is read as %s, to which %s does not apply",
                                 dataset->path, dataset->reader->name, uses[i].flag);
    return true;
}

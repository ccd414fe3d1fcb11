/* keel report: sums up and compares profiles, training logs, timings and samples of GPUs. */
#include "commands.h"
#include "data/table/layout.h"
#include "encoding_flag.h"
#include "os/writer.h"
#include "page/destination.h"
#include "report/views.h"
#include "tensor/object.h"

#include <stdio.h>

#define COMMAND "keel report"

enum {
    TOP_IN_TABLES = 10,
    TOP_IN_JSON = 100
};

typedef struct request {
    const keel_arguments *files;
    const char *match, *html, *encoding;
    int64_t kind, decimal;
    int64_t top, gpus;
    bool csv, json, points;
} request;

static const keel_flag flags[] = {
    {"--match", "REGEX", KEEL_FLAG_TEXT, offsetof(request, match),
     "keep the names, or else the lines, that match"},
    {"--top", "N", KEEL_FLAG_COUNT, offsetof(request, top),
     "names in a profile's lists; default 10, in JSON 100, in CSV all"},
    {"--kind", KEEL_REPORT_KINDS, KEEL_FLAG_CHOICE, offsetof(request, kind),
     "which part to report of a file that has several"},
    {"--decimal", "auto|point|comma", KEEL_FLAG_CHOICE, offsetof(request, decimal),
     "a log's decimal mark"},
    {"--gpus", "N", KEEL_FLAG_COUNT, offsetof(request, gpus),
     "how many take turns in samples that have no index"},
    KEEL_ENCODING_FLAG(offsetof(request, encoding)),
    {"--csv", NULL, KEEL_FLAG_SWITCH, offsetof(request, csv),
     "print a row for each name, series, run or GPU"},
    {"--points", NULL, KEEL_FLAG_SWITCH, offsetof(request, points),
     "print every point of a log's series, as CSV"},
    {"--json", NULL, KEEL_FLAG_SWITCH, offsetof(request, json),
     "print one JSON array, with an object a file"},
    {"--html", "FILE", KEEL_FLAG_TEXT, offsetof(request, html),
     "also write one page with the plots and tables"},
    {0},
};

static int64_t top_or(const request *self, int64_t usual) {
    return self->top > 0 ? self->top : usual;
}

/* A page that is passed on starts with the comparison, and carries the warnings. */
static void fill_page(keel_page *page, const keel_file_report *reports, int64_t count) {
    keel_page_begin(page);
    if (page->is_html)
        keel_show_comparisons(page, reports, count);
    for (const keel_file_report *report = reports; report < reports + count; report++) {
        keel_view_of(report->kind)->show(page, report);
        for (int64_t i = 0; page->is_html && i < keel_vocabulary_count(&report->warnings); i++)
            keel_page_note(page, "Warning: %s.", keel_vocabulary_text(&report->warnings, i));
    }
    if (!page->is_html)
        keel_show_comparisons(page, reports, count);
    keel_page_end(page);
}

static void give_page(keel_memory *memory, const request *self, const keel_file_report *reports,
                      bool is_html) {
    keel_page page = {memory, is_html, top_or(self, TOP_IN_TABLES)};
    fill_page(&page, reports, self->files->operand_count);
    if (is_html)
        keel_write_file(memory->error, self->html, page.text.items, (size_t)page.text.count);
    else if (keel_sound(memory))
        fputs(page.text.items, stdout);
    keel_free(memory, page.text.items);
}

static void give(keel_memory *memory, const request *self, const keel_file_report *reports) {
    int64_t count = self->files->operand_count;
    if (self->html)
        give_page(memory, self, reports, true);
    if (!keel_sound(memory))
        return;
    if (self->points)
        keel_print_log_points(reports, count);
    else if (self->json)
        keel_print_reports_json(memory, reports, count, top_or(self, TOP_IN_JSON));
    else if (self->csv)
        keel_print_reports_csv(memory, reports, count, top_or(self, INT64_MAX));
    else
        give_page(memory, self, reports, false);
}

static void report_on_files(keel_memory *memory, const request *self, keel_regex *match) {
    keel_file_report *reports =
        keel_allocate_zeroed(memory, (size_t)self->files->operand_count, sizeof *reports);
    keel_report_options options = {self->points ? KEEL_REPORT_LOG : (keel_report_kind)self->kind,
                                   match,
                                   .may_run_nsys = true,
                                   self->encoding,
                                   "\0.,"[self->decimal],
                                   self -> gpus};
    for (int64_t i = 0; reports && i < self->files->operand_count && keel_sound(memory); i++) {
        keel_read_file_report(memory, self->files->operands[i], options, &reports[i]);
        for (int64_t j = 0; j < keel_vocabulary_count(&reports[i].warnings); j++)
            keel_add_note(memory, "%s: warning: %s", reports[i].name,
                          keel_vocabulary_text(&reports[i].warnings, j));
    }
    if (match && *match->failure)
        keel_add_note(memory, "warning: --match gave up on some text, and so left it out: %s",
                      match->failure);
    if (reports && keel_sound(memory))
        give(memory, self, reports);
    for (int64_t i = 0; reports && i < self->files->operand_count; i++)
        keel_file_report_free(memory, &reports[i]);
    keel_free(memory, reports);
}

static int run(const keel_arguments *arguments) {
    request *self = arguments->user;
    self->files = arguments;
    if (self->files->operand_count == 0)
        return keel_usage_error(COMMAND, "a file or a run's folder is needed");
    if (self->json && (self->csv || self->points))
        return keel_usage_error(COMMAND, "--json does not go with --csv or --points");
    if (self->html &&
        keel_page_would_replace(self->html, arguments->operands, arguments->operand_count))
        return keel_usage_error(COMMAND, KEEL_NO_PAGE, self->html);
    keel_context *context = keel_context_new(NULL);
    keel_print_notes(context);
    keel_regex match = {0};
    if (keel_ok(context) && self->match)
        keel_regex_compile(&match, keel_context_memory(context), KEEL_REGEX_ANY_BYTES, self->match);
    int status = KEEL_EXIT_DONE;
    if (*match.failure)
        status = keel_usage_error(COMMAND, "--match \"%s\": %s, at character %zu", self->match,
                                  match.failure, match.failure_place);
    else if (keel_ok(context))
        report_on_files(keel_context_memory(context), self, self->match ? &match : NULL);
    keel_regex_clear(&match);
    int ending = keel_end_command(COMMAND, context);
    return status != KEEL_EXIT_DONE ? status : ending;
}

void keel_report_command(keel_command *command) {
    static request self;
    self = (request){0};
    command->name = COMMAND;
    command->usage = "FILE... [flags]";
    command->summary =
        "Sums up profiles, training logs, the output of time, and samples from nvidia-smi or\n"
        "keel watch. It tells each file's kind from its content, and compares files of one kind.\n"
        "A FILE may be gzipped, a run's folder, or - for standard input.";
    command->example = COMMAND " runs/first runs/second --match loss --html report.html";
    command->flags = flags;
    command->user = &self;
    command->max_operands = INT64_MAX;
    command->run = run;
}

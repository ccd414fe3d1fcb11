#include "choosing.h"

#include "commands.h"
#include "encoding_flag.h"
#include "recipes/table_flags.h"

#include <keel/judgement.h>
#include <keel/notes.h>

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COMMAND "keel train"

enum {
    MOST_FLAGS = 160,
    CHOICES = 4
};

/* keel chooses among the first four. The others have settings to think about, so it only names
 * them. */
static const struct job {
    keel_data_kind kind;
    const char *recipe, *other;
} jobs[] = {
    {KEEL_DATA_TABLE, "table"},       {KEEL_DATA_LABELLED_TEXTS, "text"},
    {KEEL_DATA_PICTURES, "image"},    {KEEL_DATA_CONVERSATIONS, "chat"},
    {KEEL_DATA_ARRAYS, "mlp", "cnn"}, {KEEL_DATA_IDX, "cnn", "mlp"},
    {KEEL_DATA_SENTENCES, "tagger"},  {KEEL_DATA_STORIES, "memnn"},
    {KEEL_DATA_TEXT, "gpt", "lstm"},  {KEEL_DATA_UNLABELLED_IMAGES, "dcgan"},
};

typedef struct choosing {
    const char *path, *out;
    keel_dataset_options data;
    const char *unused; /* where every other flag goes */

    keel_flag flags[MOST_FLAGS + 1];
    const keel_arguments *arguments;
    char **words; /* as they were typed, up to a NULL */
    keel_context *context;
    keel_recipe *chosen;
} choosing;

#define FIELD(name) offsetof(choosing, name)

/* The flags whose values bear on the choice. */
static const keel_flag telling_flags[] = {
    {"--data", "PATH", KEEL_FLAG_TEXT, FIELD(path)},
    {"--out", "RUN", KEEL_FLAG_TEXT, FIELD(out)},
    {"--target", "COLUMN", KEEL_FLAG_TEXT, FIELD(data.target)},
    {"--ignore", "A,B", KEEL_FLAG_TEXT, FIELD(data.ignore)},
    {"--numbers", "A,B", KEEL_FLAG_TEXT, FIELD(data.numbers)},
    {"--categories", "A,B", KEEL_FLAG_TEXT, FIELD(data.categories)},
    {"--dates", "A,B", KEEL_FLAG_TEXT, FIELD(data.dates)},
    {"--texts", "A,B", KEEL_FLAG_TEXT, FIELD(data.texts)},
    {"--text", "COLUMN[,COLUMN]", KEEL_FLAG_TEXT, FIELD(data.text)},
    {"--paths", "COLUMN", KEEL_FLAG_TEXT, FIELD(data.paths)},
    KEEL_TABLE_FLAGS(FIELD(data)),
    KEEL_DATE_ORDER_FLAG(FIELD(data)),
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {0},
};

static bool find_recipe(const char *name, keel_recipe *recipe) {
    for (int i = 0; keel_recipe_at(i, recipe); i++)
        if (strcmp(recipe->name, name) == 0)
            return true;
    return false;
}

static bool has_flag(const keel_flag *flags, const char *name) {
    while (flags && flags->name && strcmp(flags->name, name) != 0)
        flags++;
    return flags && flags->name;
}

/* Adds those that the table lacks, and returns where they start. */
static keel_flag *add_flags(keel_flag table[MOST_FLAGS + 1], const keel_flag *flags) {
    keel_flag *start = table;
    while (start->name)
        start++;
    for (keel_flag *end = start; flags && flags->name && end < table + MOST_FLAGS; flags++)
        if (!has_flag(table, flags->name))
            *end++ = *flags;
    return start;
}

const keel_flag *keel_flags_of_choices(void) {
    static keel_flag table[MOST_FLAGS + 1];
    keel_recipe recipe;
    for (int i = 0; i < CHOICES; i++)
        if (find_recipe(jobs[i].recipe, &recipe))
            add_flags(table, recipe.flags);
    return table;
}

/* Of the others, only the names matter here. The recipe checks their values. */
static void list_every_flag(choosing *self) {
    add_flags(self->flags, telling_flags);
    keel_flag *flag = add_flags(self->flags, keel_shared_flags());
    keel_recipe recipe;
    for (int i = 0; keel_recipe_at(i, &recipe); i++)
        add_flags(self->flags, recipe.flags);
    for (; flag->name; flag++) {
        flag->offset = FIELD(unused);
        if (flag->kind != KEEL_FLAG_SWITCH && flag->kind != KEEL_FLAG_FREE_TEXT)
            flag->kind = KEEL_FLAG_TEXT;
    }
}

/* A flag that was given, and that the recipe does not take; or NULL. */
static const char *find_foreign_flag(const choosing *self, const char *name) {
    keel_recipe recipe;
    const keel_flag *own = find_recipe(name, &recipe) ? recipe.flags : NULL;
    for (const keel_flag *flag = self->flags; flag->name; flag++)
        if (keel_has_flag(self->arguments, flag->name) && !has_flag(own, flag->name) &&
            !has_flag(keel_shared_flags(), flag->name))
            return flag->name;
    return NULL;
}

static bool needs_quotes(const char *word) {
    for (const char *at = word; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_=+,./:@%", *at) && !(*at & 0x80))
            return true;
    return !*word;
}

/* On a line of its own, as a shell takes it. */
static void print_command(FILE *stream, const choosing *self, const char *recipe) {
    fprintf(stream, "\n  " COMMAND " %s", recipe);
    for (char **word = self->words; *word; word++) {
        const char *quote = needs_quotes(*word) ? "'" : "";
        fprintf(stream, " %s", quote);
        for (const char *at = *word; *at; at++)
            (void)(*at == '\'' ? fputs("'\\''", stream) : fputc(*at, stream));
        fputs(quote, stream);
    }
}

/* `recipes` ends with a NULL. */
static int ask_for_recipe(const choosing *self, const char *reason, const char *remark,
                          const char *const *recipes) {
    char commands[1536] = "";
    FILE *stream = fmemopen(commands, sizeof commands - 1, "w");
    for (int i = 0; stream && recipes[i]; i++)
        print_command(stream, self, recipes[i]);
    if (stream)
        fclose(stream);
    return keel_usage_error(COMMAND, "%s %s%s. Name the recipe%s:%s", self->path, reason, remark,
                            recipes[1] ? " that you mean" : "", commands);
}

static const struct job *job_of(int64_t kind) {
    const struct job *job = jobs;
    while (job->kind != kind && job + 1 < jobs + COUNT(jobs))
        job++;
    return job;
}

/* The likeliest recipe lacks a flag that was given, and so does each other choice. */
static int refuse_flag(const choosing *self, const keel_judgement *judged, const char *remark) {
    const struct job *job = job_of(judged->kind);
    static const char *const of_pictures[] = {"cnn", "mlp"};
    for (int i = 0; judged->kind == KEEL_DATA_PICTURES && i < COUNT(of_pictures); i++)
        if (!find_foreign_flag(self, of_pictures[i]))
            return ask_for_recipe(self, judged->reason, remark,
                                  (const char *[]){of_pictures[i], NULL});
    return keel_usage_error(COMMAND, "%s %s%s. '" COMMAND " %s --help' lists its flags.",
                            self->path, judged->reason, remark, job->recipe);
}

/* It leaves out the one of two recipes that would refuse the flags. */
static int offer_recipes(const choosing *self, const struct job *job, const char *reason) {
    bool offers_other = job->other && !find_foreign_flag(self, job->other),
         offers_own = !offers_other || !find_foreign_flag(self, job->recipe);
    const char *names[] = {job->recipe, offers_other ? job->other : NULL, NULL};
    return ask_for_recipe(self, reason, "", names + !offers_own);
}

/* The data may leave a choice among recipes, which the flags then narrow. */
static int choose_by_data(choosing *self, const keel_judgement *judged) {
    const struct job *likeliest = job_of(judged->kind);
    if (likeliest >= jobs + CHOICES)
        return offer_recipes(self, likeliest, judged->reason);
    const char *foreign = find_foreign_flag(self, likeliest->recipe), *left[CHOICES + 1] = {0};
    bool has_likely = !foreign || (judged->rival != KEEL_DATA_AUTO &&
                                   !find_foreign_flag(self, job_of(judged->rival)->recipe));
    int count = 0;
    for (const struct job *job = jobs; job < jobs + CHOICES; job++)
        if ((has_likely ? job->kind == judged->kind || job->kind == judged->rival
                        : judged->possible >> job->kind & 1) &&
            !find_foreign_flag(self, job->recipe))
            left[count++] = job->recipe;
    if (count == 1 && !foreign && judged->rival != KEEL_DATA_AUTO) {
        likeliest = job_of(judged->rival);
        foreign = find_foreign_flag(self, likeliest->recipe);
    }
    char remark[128] = "";
    if (foreign)
        snprintf(remark, sizeof remark, ", but the recipe %s takes no %s", likeliest->recipe,
                 foreign);
    if (count != 1)
        return count == 0 ? refuse_flag(self, judged, remark)
                          : ask_for_recipe(self, judged->reason, remark, left);
    keel_note(self->context, "the recipe is %s: %s %s%s", left[0], self->path, judged->reason,
              remark);
    return find_recipe(left[0], self->chosen) ? KEEL_EXIT_DONE : KEEL_EXIT_FAILED;
}

static int choose_by_run(choosing *self) {
    const keel_run_info *run = keel_read_run_info(self->context, self->out);
    if (run && !find_recipe(run->recipe, self->chosen))
        keel_set_errorf(self->context, KEEL_ERROR_STATE,
                        "%s: cannot resume: it is no run of a recipe of " COMMAND, self->out);
    if (!run || !keel_ok(self->context))
        return KEEL_EXIT_FAILED;
    keel_note(self->context, "the recipe is %s: %s was started with it", run->recipe, self->out);
    return KEEL_EXIT_DONE;
}

static bool holds_run(const char *folder) {
    char file[PATH_MAX];
    return snprintf(file, sizeof file, "%s/run.json", folder) < (int)sizeof file &&
           access(file, F_OK) == 0;
}

static int choose(const keel_arguments *arguments) {
    choosing *self = arguments->user;
    self->arguments = arguments;
    bool resumes = keel_has_flag(arguments, "--resume");
    if (resumes && !self->out)
        return keel_usage_error(COMMAND, "--resume needs --out RUN, the folder of the run");
    bool has_run = resumes && holds_run(self->out);
    if (!has_run && !self->path)
        return resumes ? keel_usage_error(
                             COMMAND, "--data PATH is needed, since %s holds no run yet", self->out)
                       : keel_usage_error(COMMAND, "--data PATH is needed");
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.threads = 1;
    self->context = keel_context_new(&options);
    keel_print_notes(self->context);
    const keel_judgement *judged =
        has_run ? NULL : keel_judge_data(self->context, self->path, &self->data);
    int status = has_run  ? choose_by_run(self)
                 : judged ? choose_by_data(self, judged)
                          : KEEL_EXIT_FAILED;
    return keel_end_command(COMMAND, self->context) == KEEL_EXIT_DONE ? status : KEEL_EXIT_FAILED;
}

int keel_choose_recipe(int argc, char **argv, keel_recipe *recipe) {
    choosing self = {.words = argv + 1, .chosen = recipe};
    keel_dataset_options_init(&self.data, sizeof self.data);
    list_every_flag(&self);
    keel_command command;
    keel_command_init(&command, sizeof command);
    command.name = COMMAND;
    command.flags = self.flags;
    command.user = &self;
    command.run = choose;
    return keel_command_main(&command, argc, argv);
}

#include "report/times/runs.h"

#include "base/spans.h"
#include "features/cell.h"
#include "report/clock_time.h"

#define NUMBER "(?<![\\d.,:])(\\d[\\d.,:]*+)"
#define DURATION "[ \\t]+((?:\\d+h ?)?(?:\\d+m ?)?\\d[\\d.,:]*+s?)$"
#define FIELD ": (\\d[\\d.,:]*+)$"
#define REAL KEEL_REAL_SECONDS
#define USER KEEL_USER_SECONDS
#define SYSTEM KEEL_SYSTEM_SECONDS
#define MOST_BYTES 200 /* at the end of a line, where the figures stand */

typedef enum form_kind {
    WHOLE_RUN,
    OPENS,
    MAY_OPEN, /* a run, if the other lines follow */
    CONTINUES
} form_kind;

/* Few are tied to the line's start: the command's last output may have had no line end. */
static const struct {
    const char *sign, *pattern;
    form_kind kind;
    int count;
    keel_run_figure figures[4];
} forms[KEEL_TIME_FORMS] = {
    {"elapsed",
     "(\\d+[.,]\\d\\d)user " NUMBER "system " NUMBER "elapsed(?:.* (\\d+)maxresident)?",
     WHOLE_RUN,
     4,
     {USER, SYSTEM, REAL, KEEL_PEAK_KIB}},
    {" total",
     NUMBER "s user " NUMBER "s system \\d+% cpu " NUMBER " total",
     WHOLE_RUN,
     3,
     {USER, SYSTEM, REAL}},
    {" real ", NUMBER " real +" NUMBER " user +" NUMBER " sys", WHOLE_RUN, 3, {REAL, USER, SYSTEM}},
    {"real", "^real(?=.*[.,])" DURATION, OPENS, 1, {REAL}},
    {"real", "real" DURATION, MAY_OPEN, 1, {REAL}},
    {"user", "\\buser" DURATION, CONTINUES, 1, {USER}},
    {"sys", "\\bsys" DURATION, CONTINUES, 1, {SYSTEM}},
    {"User time", "User time \\(seconds\\)" FIELD, OPENS, 1, {USER}},
    {"System time", "System time \\(seconds\\)" FIELD, CONTINUES, 1, {SYSTEM}},
    {"wall clock", "\\(h:mm:ss or m:ss\\): (\\d[\\d.,:hms ]*+)$", CONTINUES, 1, {REAL}},
    {"Maximum res", "resident set size \\(kbytes\\)" FIELD, CONTINUES, 1, {KEEL_PEAK_KIB}},
    {"Exit status", "Exit status" FIELD, CONTINUES, 1, {KEEL_EXIT_STATUS}},
};

static void end_run(keel_time_reader *self) {
    if (self->is_certain && !isnan(self->run.figures[REAL])) {
        self->runs->seen++;
        if (self->is_kept)
            (void)KEEL_PUSH(self->input->memory, &self->runs->kept, self->run);
    } else {
        self->keeps_next |= self->is_kept;
    }
    self->run = (keel_timed_run){{NAN, NAN, NAN, NAN, NAN}};
    self->is_certain = self->is_kept = false;
}

void keel_time_reader_open(keel_time_reader *self, keel_report_input *input,
                           keel_timed_runs *runs) {
    *self = (keel_time_reader){input, runs};
    end_run(self);
}

void keel_time_reader_close(keel_time_reader *self) {
    end_run(self);
    for (int i = 0; i < KEEL_TIME_FORMS; i++)
        keel_regex_clear(&self->forms[i]);
}

/* A pattern is compiled at first need, since most files need none. */
static int find_form(keel_time_reader *self, keel_span line) {
    for (int i = 0; i < KEEL_TIME_FORMS; i++) {
        if (!keel_span_holds(line, forms[i].sign))
            continue;
        if (!self->forms[i].code)
            keel_regex_compile(&self->forms[i], self->input->memory, KEEL_REGEX_ANY_BYTES,
                               forms[i].pattern);
        if (keel_regex_find(&self->forms[i], line))
            return i;
    }
    return -1;
}

bool keel_time_take_line(keel_time_reader *self, keel_span line) {
    bool matches = keel_input_keeps(self->input, line);
    line = keel_trim(line);
    if (line.length > MOST_BYTES)
        line = (keel_span){line.text + line.length - MOST_BYTES, MOST_BYTES};
    int form = find_form(self, line);
    double *figures = self->run.figures;
    bool is_open = !isnan(figures[REAL]) || !isnan(figures[USER]);
    if (form < 0 ||
        (forms[form].kind == CONTINUES && (!is_open || !isnan(figures[*forms[form].figures])))) {
        self->keeps_next |= matches;
        return false;
    }
    if (forms[form].kind != CONTINUES) {
        end_run(self);
        self->is_kept = self->keeps_next;
        self->keeps_next = false;
    }
    for (int i = 0; i < forms[form].count; i++)
        figures[forms[form].figures[i]] =
            keel_read_duration(keel_regex_group(&self->forms[form], i + 1));
    self->is_kept |= matches;
    self->is_certain = forms[form].kind != MAY_OPEN;
    return self->is_certain;
}

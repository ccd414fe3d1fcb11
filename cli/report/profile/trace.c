#include "report/profile/trace.h"

#include "base/spans.h"
#include "features/cell.h"

#include <inttypes.h>

#define NO_WORK KEEL_WORK_KINDS

enum {
    MOST_OPEN = 4096,
    LONGEST_OPEN_NAME = 1 << 14
};

/* Numbers stay text until they are needed, as most are not. */
typedef struct event {
    keel_span phase, category, name, start, duration, process;
    keel_span device, bytes, allocated, thread, id;
} event;

/* Work that has begun, and whose end is still to come. */
typedef struct open_work {
    keel_work work; /* which owns its name */
    uint64_t track;
} open_work;

typedef struct reading {
    keel_report_input *input;
    keel_profile_totals *totals;
    keel_text name;
    double origin; /* whole microseconds; or NaN, before the first event */
    KEEL_ARRAY(open_work) open;
    int64_t unpaired;
} reading;

static void parse_arguments(keel_json_cursor *cursor, event *self) {
    for (keel_span key; keel_json_next_key(cursor, &key);) {
        keel_span value = keel_json_pass_value(cursor).text;
        if (keel_span_is(key, "device"))
            self->device = value;
        else if (keel_span_is(key, "bytes"))
            self->bytes = value;
        else if (keel_span_is(key, "Total Allocated"))
            self->allocated = value;
    }
}

static void parse_event(keel_json_cursor *cursor, void *user) {
    event *self = user;
    keel_span none = keel_span_of("");
    *self = (event){none, none, none, none, none, none, none, none, none, none, none};
    for (keel_span key; keel_json_next_key(cursor, &key);) {
        if (keel_span_is(key, "args") && keel_json_take(cursor, '{')) {
            parse_arguments(cursor, self);
            continue;
        }
        keel_span value = keel_json_pass_value(cursor).text;
        if (keel_span_is(key, "ph"))
            self->phase = value;
        else if (keel_span_is(key, "cat"))
            self->category = value;
        else if (keel_span_is(key, "name"))
            self->name = value;
        else if (keel_span_is(key, "ts"))
            self->start = value;
        else if (keel_span_is(key, "dur"))
            self->duration = value;
        else if (keel_span_is(key, "pid"))
            self->process = value;
        else if (keel_span_is(key, "tid"))
            self->thread = value;
        else if (keel_span_is(key, "id") || keel_span_is(key, "id2"))
            self->id = value;
    }
}

/* Spans of a category that is not here are ops, so other programs' traces give something too. */
static keel_work_kind kind_of(keel_span category) {
    static const struct {
        const char *category;
        keel_work_kind kind;
    } kinds[] = {{"cpu_op", KEEL_WORK_OP},
                 {"kernel", KEEL_WORK_KERNEL},
                 {"cuda_runtime", KEEL_WORK_API},
                 {"python_function", NO_WORK},
                 {"gpu_memcpy", KEEL_WORK_COPY},
                 {"gpu_memset", KEEL_WORK_FILL},
                 {"cuda_driver", KEEL_WORK_API},
                 {"xpu_runtime", KEEL_WORK_API},
                 {"user_annotation", KEEL_WORK_RANGE},
                 {"phase", KEEL_WORK_RANGE},
                 {"Kernel", KEEL_WORK_KERNEL},
                 {"Runtime", KEEL_WORK_API},
                 {"Memcpy", KEEL_WORK_COPY},
                 {"Memset", KEEL_WORK_FILL},
                 {"gpu_user_annotation", NO_WORK},
                 {"cuda_sync", NO_WORK},
                 {"overhead", NO_WORK},
                 {"Trace", NO_WORK}};
    for (int i = 0; i < KEEL_COUNT(kinds); i++)
        if (keel_span_is(category, kinds[i].category))
            return kinds[i].kind;
    return KEEL_WORK_OP;
}

static double number_in(keel_span text) {
    double value;
    return keel_read_number(text, '.', &value) ? value : NAN;
}

/* Microseconds since 1970 leave a double no room for nanoseconds, so the parts are read apart. */
static double read_start(reading *self, keel_span text) {
    const char *end = text.text + text.length, *point = memchr(text.text, '.', text.length);
    double fraction = 0;
    if (point && keel_is_digit(*text.text) && !memchr(text.text, 'e', text.length) &&
        !memchr(text.text, 'E', text.length)) {
        fraction = number_in(keel_span_between(point, end));
        end = point;
    }
    double whole = number_in(keel_span_between(text.text, end));
    if (!isfinite(self->origin))
        self->origin = whole;
    return round(1e3 * (whole - self->origin + fraction));
}

static keel_work work_of(reading *self, const event *next) {
    keel_work work = {kind_of(next->category),
                      keel_json_unescape(self->input->memory, next->name, &self->name),
                      {1, round(1e3 * number_in(next->duration)), NAN},
                      read_start(self, next->start)};
    if (work.kind == KEEL_WORK_COPY || work.kind == KEEL_WORK_FILL)
        work.amount.bytes = number_in(next->bytes);
    if (work.kind <= KEEL_WORK_FILL) {
        double device = number_in(next->device.length > 0 ? next->device : next->process);
        work.device = fabs(device) < INT32_MAX ? (int64_t)device : 0;
    }
    return work;
}

/* "B" and "E" nest within a thread, and "b" and "e" among those of one category and id. */
static uint64_t track_of(const event *next) {
    return *next->phase.text < 'a' ? 3 * keel_hash(next->process) + keel_hash(next->thread)
                                   : 5 * keel_hash(next->category) + keel_hash(next->id);
}

static void begin_work(reading *self, const event *next) {
    keel_memory *memory = self->input->memory;
    open_work begun = {work_of(self, next), track_of(next)};
    keel_span *name = &begun.work.name;
    name->length = name->length < LONGEST_OPEN_NAME ? name->length : LONGEST_OPEN_NAME;
    self->unpaired += self->open.count == MOST_OPEN;
    char *copy =
        self->open.count < MOST_OPEN && KEEL_RESERVE(memory, &self->open, self->open.count + 1)
            ? keel_allocate_zeroed(memory, name->length + 1, 1)
            : NULL;
    if (!copy)
        return;
    name->text = memcpy(copy, name->text, name->length);
    self->open.items[self->open.count++] = begun;
}

/* It ends the latest on its track, or of its name if one has that. */
static void end_work(reading *self, const event *next) {
    keel_work end = work_of(self, next);
    uint64_t track = track_of(next);
    open_work *found = NULL;
    for (int64_t i = self->open.count - 1; i >= 0; i--) {
        open_work *other = &self->open.items[i];
        bool is_named = end.name.length == 0 || keel_span_equal(other->work.name, end.name);
        found = other->track == track && (!found || is_named) ? other : found;
        if (found == other && is_named)
            break;
    }
    self->unpaired += !found;
    if (!found)
        return;
    keel_work work = found->work;
    work.amount.time = end.start - work.start;
    if (isnan(work.amount.bytes) && (work.kind == KEEL_WORK_COPY || work.kind == KEEL_WORK_FILL))
        work.amount.bytes = number_in(next->bytes);
    if (work.kind != NO_WORK)
        keel_totals_add(self->input, self->totals, &work);
    keel_free(self->input->memory, (char *)work.name.text);
    memmove(found, found + 1,
            (size_t)(self->open.items + --self->open.count - found) * sizeof *found);
}

static void add_event(reading *self, const event *next) {
    keel_profile_totals *totals = self->totals;
    totals->events++;
    if (next->allocated.length > 0)
        totals->peak_allocated = fmax(totals->peak_allocated, number_in(next->allocated));
    int phase = next->phase.length == 1 ? *next->phase.text : 0;
    if (phase == 'X' && kind_of(next->category) != NO_WORK) {
        keel_work work = work_of(self, next);
        keel_totals_add(self->input, totals, &work);
    } else if (phase == 'B' || phase == 'b') {
        begin_work(self, next);
    } else if (phase == 'E' || phase == 'e') {
        end_work(self, next);
    }
}

void keel_read_trace_events(keel_json_stream *stream, keel_profile_totals *totals) {
    reading self = {stream->input, totals, .origin = NAN};
    totals->format = "trace";
    event next;
    for (keel_span text; keel_json_stream_next(stream, parse_event, &next, &text);)
        add_event(&self, &next);
    keel_json_stream_warn(stream, "event");
    self.unpaired += self.open.count;
    if (self.unpaired > 0)
        keel_input_warn(self.input,
                        "%" PRId64 " event%s with no beginning or no end could not be timed",
                        self.unpaired, keel_plural(self.unpaired));
    for (int64_t i = 0; i < self.open.count; i++)
        keel_free(self.input->memory, (char *)self.open.items[i].work.name.text);
    keel_free(self.input->memory, self.open.items);
    keel_free(self.input->memory, self.name.items);
}

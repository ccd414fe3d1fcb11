/* Names and values in a line of text: "loss=0.3", "loss: 0.3", "| valid loss 0.3 |". */
#include "base/spans.h"
#include "report/log/entry.h"

#include <math.h>

#define LEVELS "|info|debug|warn|warning|error|notice|"
#define QUALIFIERS "|avg|average|mean|total|best|grad|gradient|learning|running|lm|batch|"
#define FILLERS "|a|after|and|at|by|contains|for|found|from|got|has|in|is|of|on|the|to|was|with|"

enum {
    LONGEST_QUOTED_NAME = 200,
    LONGEST_UNIT = 12
};

typedef struct scanner {
    keel_log_entry *entry;
    const char *at;
    keel_span previous; /* the word before this one, if only spaces lie between */
    int words;          /* since the last value or punctuation */
    bool follows_number, has_count;
} scanner;

static const char *after_spaces(const char *at) {
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

/* Characters from U+2000 to U+2FFF are punctuation, arrows and the blocks of progress bars. */
static bool starts_word(const char *at) {
    unsigned char byte = (unsigned char)*at;
    return keel_is_letter(*at) || *at == '_' || (byte > 0xC2 && byte != 0xE2 && byte < 0xF0);
}

static const char *end_of_word(const char *at) {
    for (;; at++) {
        bool joins = *at && strchr("/.-@", *at) && (starts_word(at + 1) || keel_is_digit(at[1]));
        if (!joins && !starts_word(at) && !keel_is_digit(*at) && (*at & 0xC0) != 0x80)
            return at;
    }
}

static bool is_separator(const char *at) {
    return (*at == ':' || *at == '=') && at[1] != *at;
}

static void end_field(scanner *self, const char *next) {
    *self = (scanner){self->entry, next, keel_span_of(""), .has_count = self->has_count};
}

/* The "/100" of "5/100", if it is there. */
static const char *read_total(const char *at, double *total) {
    const char *slash = after_spaces(at), *end = NULL;
    keel_log_value value;
    if (*slash == '/')
        end = keel_read_log_value(after_spaces(slash + 1), &value);
    *total = end && isfinite(value.number) ? value.number : 0;
    return end ? end : at;
}

/* A unit such as "samples/s" after a value, unless it is the name of the next. */
static keel_span read_rate_unit(const char *at, bool may_be_name) {
    const char *start = at + (*at == ' '), *end = starts_word(start) ? end_of_word(start) : start;
    const char *next = after_spaces(end);
    keel_span unit = keel_span_between(start, end);
    bool is_name = is_separator(next) ||
                   (may_be_name && start > at && keel_read_log_value(next, &(keel_log_value){0}));
    bool is_rate = !is_name && memchr(unit.text, '/', unit.length) &&
                   keel_role_of(unit) >= KEEL_ROLE_STEP_TIME;
    return is_rate ? unit : keel_span_between(at, at);
}

/* As in "Epoch/Step/Batch=0/1300/1300". False, with nothing taken, if the parts do not pair up. */
static bool add_slashed(scanner *self, keel_span names, const char *at) {
    int64_t before = self->entry->items.count;
    for (const char *name = names.text, *end = name + names.length;; at++) {
        const char *slash = memchr(name, '/', (size_t)(end - name));
        keel_log_value value;
        at = keel_read_log_value(at, &value);
        if (!at || (*at == '/') != (slash != NULL))
            break;
        keel_entry_add(self->entry, keel_span_between(name, slash ? slash : end), value);
        if (!slash) {
            end_field(self, at);
            return true;
        }
        name = slash + 1;
    }
    self->entry->items.count = before;
    return false;
}

/* "valid loss" is one name, but not "INFO loss" or "finished epoch". */
static keel_span whole_name(scanner *self, keel_span word, char separator) {
    keel_span previous = self->previous;
    if (previous.length == 0)
        return word;
    if (keel_is_place(keel_role_of(word))) {
        if (keel_names_validation(previous))
            keel_entry_set_tag(self->entry, previous);
        return word;
    }
    bool is_field = self->words == 1 && separator == ':' && !keel_span_among(previous, LEVELS);
    keel_text *name = &self->entry->path;
    name->count = 0;
    if ((is_field || keel_names_data(previous) || keel_span_among(previous, QUALIFIERS)) &&
        keel_text_append(self->entry->memory, name, "%.*s %.*s", (int)previous.length,
                         previous.text, (int)word.length, word.text))
        return (keel_span){name->items, (size_t)name->count};
    return word;
}

/* A place may come with its total. Any other "97/100" is a share, perhaps worked out after it. */
static const char *add_total(keel_log_item *item, const char *at) {
    at = read_total(at, &item->total);
    if (item->total == 0 || keel_is_place(item->role))
        return at;
    const char *equals = after_spaces(at);
    keel_log_value share;
    const char *end = *equals == '=' ? keel_read_log_value(after_spaces(equals + 1), &share) : NULL;
    if (end)
        item->value = share;
    else if (item->role == KEEL_ROLE_SCORE)
        item->value = (keel_log_value){item->value.number / item->total, .decimal = NAN};
    return end ? end : at;
}

/* Passes what may open a value: a quote, "tensor(", or for a place, a bracket. */
static const char *after_opening(const char *at, keel_span word) {
    static const char *const wrappers[] = {"tensor(", "np.float32(", "np.float64(", "'", "\""};
    for (int i = 0; i < KEEL_COUNT(wrappers); i++)
        if (*at == *wrappers[i] && strncmp(at, wrappers[i], strlen(wrappers[i])) == 0)
            return at + strlen(wrappers[i]);
    return *at == '[' && keel_is_place(keel_role_of(word)) ? after_spaces(at + 1) : at;
}

static bool add_pair(scanner *self, keel_span word, char separator, const char *at) {
    if (memchr(word.text, '/', word.length) && add_slashed(self, word, at))
        return true;
    keel_log_value value;
    const char *end = keel_read_log_value(at, &value);
    if (!end || (value.is_clock && !separator))
        return false;
    keel_log_item *item = keel_entry_add(self->entry, whole_name(self, word, separator), value);
    if (item) {
        item->is_loose = !separator;
        end = add_total(item, end);
        keel_span unit = read_rate_unit(end, true);
        if (unit.length > 0) {
            item->role = keel_role_of(unit);
            item->value.unit = item->role == KEEL_ROLE_STEP_TIME ? keel_unit_in_name(unit) : 0;
            end = unit.text + unit.length;
        } else if (value.unit == 0 && strncmp(end, " ms", 3) == 0 &&
                   end_of_word(end + 1) == end + 3) {
            item->value.unit = 1e-3;
            end += 3;
        }
    }
    end_field(self, end);
    return true;
}

/* The name ends at `end`, after any closing quote. */
static void take_name(scanner *self, keel_span word, const char *end) {
    const char *next = after_spaces(end);
    char separator = (char)(is_separator(next) ? *next : '\0');
    const char *value = after_opening(separator ? after_spaces(next + 1) : next, word);
    /* In "3 skipped 5", the word belongs to the number before it. */
    bool is_unit = self->follows_number && !separator && keel_role_of(word) == KEEL_ROLE_NONE;
    bool is_filler = !separator && keel_span_among(word, FILLERS);
    if (!is_unit && !is_filler && value > end && add_pair(self, word, separator, value))
        return;
    /* As in "Loss is nan, stopping". */
    keel_span subject = self->previous;
    if (is_filler && keel_span_among(word, "|is|was|") && keel_is_metric(keel_role_of(subject))) {
        self->previous.length = 0;
        if (add_pair(self, subject, '\0', value))
            return;
    }
    if (self->words == 0 && (separator == ':' || *next == '|' || *next == ']') &&
        keel_names_data(word))
        keel_entry_set_tag(self->entry, word);
    if (separator && starts_word(value))
        keel_entry_add_text(self->entry, word, keel_span_between(value, end_of_word(value)));
    if (separator == '=') {
        /* The text after it is no name. */
        end_field(self, starts_word(value) ? end_of_word(value) : value);
    } else if (separator || is_unit) {
        end_field(self, next + (separator != '\0'));
    } else {
        *self = (scanner){self->entry, next, word, self->words + 1, false, self->has_count};
    }
}

static void take_word(scanner *self) {
    const char *end = end_of_word(self->at), *bracket = end + (*end == ' ');
    /* As in "time (ms): 12". */
    if (*bracket == '(' && starts_word(bracket + 1)) {
        const char *close = end_of_word(bracket + 1);
        if (*close == ')' && close - bracket <= LONGEST_UNIT && is_separator(close + 1))
            end = close + 1;
    }
    take_name(self, keel_span_between(self->at, end), end);
}

static bool take_quoted_name(scanner *self) {
    const char *start = self->at + 1;
    const char *close = memchr(start, *self->at, strnlen(start, LONGEST_QUOTED_NAME));
    if (!close || close == start || !is_separator(after_spaces(close + 1)))
        return false;
    end_field(self, start);
    take_name(self, keel_span_between(start, close), close + 1);
    return true;
}

/* With no name before it, a number counts only as "200/2983", a batch, or before a rate's unit. */
static void take_number(scanner *self) {
    keel_log_value value;
    const char *end = keel_read_log_value(self->at, &value);
    if (!end) {
        end_field(self, end_of_word(self->at));
        return;
    }
    double total;
    end = read_total(end, &total);
    keel_span unit = read_rate_unit(end, false);
    keel_log_item *item = NULL;
    if (total > 0 && *end != '/' && value.number <= total && value.mark == '\0' &&
        !self->has_count) {
        self->has_count = true;
        item = keel_entry_add(self->entry, keel_span_of("batch"), value);
    } else if (unit.length > 0) {
        item = keel_entry_add(self->entry, unit, value);
        end = unit.text + unit.length;
    }
    if (item) {
        item->total = total;
        item->is_loose = true;
    }
    end_field(self, end);
    self->follows_number = total == 0 && unit.length == 0 && end[0] == ' ' && end[1] != ' ';
}

/* Sentences have numbers after words too. They count only on a line that tells of the training. */
static void drop_loose_items(keel_log_entry *entry) {
    bool has_metric = false, has_place = false, has_firm_value = false, has_timing = false;
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        has_metric |= keel_is_metric(item->role);
        has_place |= item->role == KEEL_ROLE_STEP || item->role == KEEL_ROLE_EPOCH;
        has_firm_value |= !item->is_loose && !keel_is_place(item->role);
        has_timing |= item->role >= KEEL_ROLE_CLOCK;
    }
    if (has_metric || (has_place && (has_firm_value || has_timing)))
        return;
    int64_t kept = 0;
    for (int64_t i = 0; i < entry->items.count; i++) {
        const keel_log_item *item = &entry->items.items[i];
        if (item->role == KEEL_ROLE_STEP || item->role == KEEL_ROLE_EPOCH ||
            (!item->is_loose && (has_firm_value || !keel_is_place(item->role))))
            entry->items.items[kept++] = *item;
    }
    entry->items.count = kept;
}

/* The "[1,  2000]" that PyTorch's tutorial starts a line with. Returns what follows it. */
static const char *take_epoch_and_batch(keel_log_entry *entry, const char *line) {
    const char *at = after_spaces(line);
    keel_log_value epoch, batch;
    if (*at != '[' || !(at = keel_read_log_value(after_spaces(at + 1), &epoch)) || *at != ',' ||
        !(at = keel_read_log_value(after_spaces(at + 1), &batch)) || *at != ']' || epoch.mark ||
        batch.mark || epoch.unit > 0 || !strcasestr(at, "loss"))
        return line;
    keel_entry_add(entry, keel_span_of("epoch"), epoch);
    keel_entry_add(entry, keel_span_of("batch"), batch);
    return at + 1;
}

void keel_entry_add_pairs(keel_log_entry *entry, const char *line) {
    /* The settings that argparse prints. */
    if (strstr(line, "Namespace("))
        return;
    entry->is_bar = strstr(line, "%|") || strstr(line, "[=") || strstr(line, "[..") ||
                    strstr(line, "[>") || strstr(line, "\xE2\x94\x81");
    for (scanner self = {entry, take_epoch_and_batch(entry, line), keel_span_of("")};
         *(self.at = after_spaces(self.at));) {
        if (starts_word(self.at))
            take_word(&self);
        else if (keel_is_digit(*self.at))
            take_number(&self);
        else if ((*self.at != '\'' && *self.at != '"') || !take_quoted_name(&self))
            end_field(&self, self.at + 1);
    }
    drop_loose_items(entry);
}

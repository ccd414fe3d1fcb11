/* JSON's own syntax says where each value begins and ends, whatever the schema. So a state is a
 * stack with one level for each value that is open, and a level lists the readings of that value.
 * When a value ends, the readings of the level below stay if their rule has one of its forms.
 * Alternatives therefore add up over the levels, and do not multiply.
 *
 * In words, a state is a head and then the levels. Before each level but the first comes the place
 * of the one below. The first has one reading, whose rule is the root. */
#include "text/schema/machine.h"

#include "base/integer.h"
#include "text/schema/reading.h"

typedef enum phase {
    BEFORE_VALUE,
    AFTER_OPENING,
    AFTER_VALUE,
    BEFORE_KEY,
    AFTER_KEY,
    IN_STRING, /* or in a key */
    IN_NUMBER,
    IN_WORD,
    AT_END
} phase;

/* White space so far. Past GAP_LINE it counts the indentation. */
enum {
    GAP_NONE,
    GAP_SPACE,
    GAP_RETURN,
    GAP_LINE,
    INDENT_PER_LEVEL = 8
};

/* It has no padding, and what its phase does not use is zero. */
typedef struct head {
    int32_t phase;
    int32_t progress; /* the gap, or the letters of a word */
    int32_t depth;    /* how many arrays and objects are open */
    int32_t top;      /* the place of the last level */
    keel_spelling spelling;
    keel_numeral numeral;
} head;

enum {
    HEAD_WORDS = sizeof(head) / sizeof(int32_t)
};

typedef struct schema_machine {
    keel_machine machine;
    keel_memory *memory;
    keel_schema schema;
    head head;                 /* of the state that is being worked on */
    KEEL_ARRAY(int32_t) words; /* and its levels, after room for the head */
    uint64_t *marks, mark;     /* by form */
    keel_spelled spelled;
    bool are_alike;
} schema_machine;

static keel_reading *reading_at(const schema_machine *self, int64_t place) {
    return (keel_reading *)(self->words.items + place);
}

static const keel_form *form_at(const schema_machine *self, int64_t place) {
    return keel_form_of(&self->schema, reading_at(self, place));
}

#define FOR_READINGS(self, place, end)                                                             \
    for (int64_t place = (self)->head.top; (place) < (end);                                        \
         (place) += keel_reading_words(form_at(self, place)))

static int32_t room(const schema_machine *self) {
    return KEEL_DEEPEST_VALUE - self->head.depth;
}

static keel_form_kind top_kind(const schema_machine *self) {
    return form_at(self, self->head.top)->kind;
}

static bool enter(schema_machine *self, phase next) {
    self->head = (head){.phase = (int32_t)next, .depth = self->head.depth, .top = self->head.top};
    return true;
}

/* Keeps the last level's readings that pass. False if none does. */
static bool keep(schema_machine *self,
                 bool (*passes)(schema_machine *self, keel_reading *reading)) {
    int64_t end = self->head.top;
    for (int64_t place = end, size; place < self->words.count; place += size) {
        size = keel_reading_words(form_at(self, place));
        if (!passes(self, reading_at(self, place)))
            continue;
        memmove(reading_at(self, end), reading_at(self, place), (size_t)size * sizeof(int32_t));
        end += size;
    }
    self->words.count = end;
    return end > self->head.top;
}

static bool may_end(schema_machine *self, keel_reading *reading) {
    return keel_reading_may_end(&self->schema, reading);
}

static bool begins_item(schema_machine *self, keel_reading *reading) {
    return keel_begin_item(&self->schema, reading, room(self));
}

static bool begins_key(schema_machine *self, keel_reading *reading) {
    return keel_begin_key(&self->schema, reading, room(self));
}

static bool ends_key(schema_machine *self, keel_reading *reading) {
    return keel_end_key(&self->schema, reading, room(self));
}

static bool allows_character(schema_machine *self, keel_reading *reading) {
    return keel_reading_allows(&self->schema, reading, room(self), &self->spelled,
                               &self->are_alike);
}

static bool allows_numeral(schema_machine *self, keel_reading *reading) {
    return keel_numeral_leads_to(&self->head.numeral,
                                 &keel_form_of(&self->schema, reading)->numbers);
}

static bool has_numeral(schema_machine *self, keel_reading *reading) {
    return keel_numeral_is_among(&self->head.numeral,
                                 &keel_form_of(&self->schema, reading)->numbers);
}

static bool awaits_marked_form(schema_machine *self, keel_reading *reading) {
    keel_entries forms = self->schema.rules.items[reading->rule].forms;
    reading->rule = 0;
    for (int32_t i = forms.first; i < forms.end; i++)
        if (self->marks[self->schema.choices.items[i]] == self->mark)
            return true;
    return false;
}

static bool end_value(schema_machine *self) {
    self->head.depth -= top_kind(self) >= KEEL_FORM_ARRAY;
    self->mark++;
    FOR_READINGS(self, place, self->words.count)
    self->marks[reading_at(self, place)->form] = self->mark;
    self->words.count = self->head.top - 1;
    self->head.top = self->words.items[self->words.count];
    return keep(self, awaits_marked_form) &&
           enter(self, self->head.depth > 0 ? AFTER_VALUE : AT_END);
}

static bool add_reading(schema_machine *self, int32_t form) {
    int64_t place = self->words.count,
            end = place + keel_reading_words(&self->schema.forms.items[form]);
    if (!KEEL_RESERVE(self->memory, &self->words, end))
        return false;
    self->words.count = end;
    self->marks[form] = self->mark;
    keel_begin_reading(&self->schema, form, reading_at(self, place));
    return true;
}

static bool add_level(schema_machine *self, keel_form_kind kind) {
    const keel_schema *schema = &self->schema;
    int64_t end = self->words.count;
    if (!KEEL_PUSH(self->memory, &self->words, self->head.top))
        return false;
    self->mark++;
    FOR_READINGS(self, place, end) {
        keel_entries forms = schema->rules.items[reading_at(self, place)->rule].forms;
        for (int32_t i = forms.first; i < forms.end; i++) {
            int32_t number = schema->choices.items[i];
            const keel_form *form = &schema->forms.items[number];
            if (form->kind == kind && form->height <= room(self) &&
                self->marks[number] != self->mark && !add_reading(self, number))
                return false;
        }
    }
    self->head.top = (int32_t)end + 1;
    self->head.depth += kind >= KEEL_FORM_ARRAY;
    return self->words.count > self->head.top;
}

static bool read_byte(schema_machine *self, uint8_t byte);

static bool begin_value(schema_machine *self, uint8_t byte) {
    static const char first_bytes[] = "ntf-\"[{"; /* by kind */
    const char *found =
        memchr(first_bytes, byte >= '0' && byte <= '9' ? '-' : byte, KEEL_FORM_KINDS);
    keel_form_kind kind = found ? (keel_form_kind)(found - first_bytes) : KEEL_FORM_KINDS;
    if (!found || !add_level(self, kind))
        return false;
    if (kind >= KEEL_FORM_STRING)
        return enter(self, kind == KEEL_FORM_STRING ? IN_STRING : AFTER_OPENING);
    return enter(self, kind == KEEL_FORM_NUMBER ? IN_NUMBER : IN_WORD) && read_byte(self, byte);
}

static bool read_in_word(schema_machine *self, uint8_t byte) {
    static const char *const words[] = {
        [KEEL_FORM_NULL] = "null", [KEEL_FORM_TRUE] = "true", [KEEL_FORM_FALSE] = "false"};
    const char *rest = words[top_kind(self)] + self->head.progress++;
    return byte == (uint8_t)rest[0] && (rest[1] || end_value(self));
}

/* A number that is the whole text has no byte to end it, so there a newline may. */
static bool read_in_number(schema_machine *self, uint8_t byte) {
    bool is_bounded = false;
    FOR_READINGS(self, place, self->words.count)
    is_bounded |= form_at(self, place)->numbers.is_bounded;
    if (keel_numeral_read(&self->head.numeral, byte, is_bounded))
        return keep(self, allows_numeral);
    return keep(self, has_numeral) && end_value(self) &&
           (self->head.depth > 0 ? read_byte(self, byte) : byte == '\n');
}

/* A character counts as soon as it no longer matters which it will be. */
static bool read_in_string(schema_machine *self, uint8_t byte) {
    keel_spelling *spelling = &self->head.spelling;
    if (byte == '"' && keel_is_between_characters(spelling))
        return top_kind(self) == KEEL_FORM_OBJECT ? keep(self, ends_key) && enter(self, AFTER_KEY)
                                                  : keep(self, may_end) && end_value(self);
    self->are_alike = true;
    if (!keel_spell(spelling, byte, &self->spelled))
        return false;
    if (self->spelled.is_settled)
        return true;
    if (!keep(self, allows_character))
        return false;
    if (self->spelled.is_whole ||
        (self->are_alike && keel_settle_spelling(spelling, &self->spelled)))
        FOR_READINGS(self, place, self->words.count)
    keel_add_character(&self->schema, reading_at(self, place), self->spelled.ranges[0].first);
    return true;
}

/* A gap is one space, or a line's end and some indentation. After a value it commits to the closing
 * bracket, or a model that may not close yet would write its comma on a line of its own. */
static bool read_gap(schema_machine *self, uint8_t byte) {
    int32_t gap = self->head.progress;
    if (byte == ' ' && gap == GAP_NONE)
        self->head.progress = GAP_SPACE;
    else if (self->head.phase == AFTER_KEY)
        return false;
    else if (byte == '\r' && gap == GAP_NONE)
        self->head.progress = GAP_RETURN;
    else if (byte == '\n' && (gap == GAP_NONE || gap == GAP_RETURN))
        self->head.progress = GAP_LINE;
    else if ((byte == ' ' || byte == '\t') && gap >= GAP_LINE &&
             gap < GAP_LINE + INDENT_PER_LEVEL * self->head.depth)
        self->head.progress++;
    return self->head.progress != gap && (self->head.phase != AFTER_VALUE || keep(self, may_end));
}

static bool read_in_container(schema_machine *self, uint8_t byte) {
    bool is_object = top_kind(self) == KEEL_FORM_OBJECT,
         is_first = self->head.phase == AFTER_OPENING;
    if (byte == (is_object ? '}' : ']'))
        return keep(self, may_end) && end_value(self);
    if (!is_first && (byte != ',' || self->head.progress != GAP_NONE))
        return false;
    return keep(self, is_object ? begins_key : begins_item) &&
           enter(self, is_object ? BEFORE_KEY : BEFORE_VALUE) &&
           (!is_first || read_byte(self, byte));
}

static bool read_before_key(schema_machine *self, uint8_t byte) {
    return byte == '"' && enter(self, IN_STRING);
}

static bool read_after_key(schema_machine *self, uint8_t byte) {
    return byte == ':' && enter(self, BEFORE_VALUE);
}

static bool read_byte(schema_machine *self, uint8_t byte) {
    static bool (*const readers[])(schema_machine * self, uint8_t byte) = {
        [BEFORE_VALUE] = begin_value,      [AFTER_OPENING] = read_in_container,
        [AFTER_VALUE] = read_in_container, [BEFORE_KEY] = read_before_key,
        [AFTER_KEY] = read_after_key,      [IN_STRING] = read_in_string,
        [IN_NUMBER] = read_in_number,      [IN_WORD] = read_in_word};
    if (self->head.phase < IN_STRING && (byte <= ' ' || self->head.progress == GAP_RETURN))
        return read_gap(self, byte);
    return self->head.phase != AT_END && readers[self->head.phase](self, byte);
}

/* Every state was once made in `words`, so they have room for it. */
static schema_machine *load(keel_machine *machine, keel_span state) {
    schema_machine *self = (schema_machine *)machine;
    memcpy(&self->head, state.text, sizeof self->head);
    memcpy(self->words.items, state.text, state.length);
    self->words.count = (int64_t)(state.length / sizeof(int32_t));
    return self;
}

static keel_span store(schema_machine *self) {
    memcpy(self->words.items, &self->head, sizeof self->head);
    return (keel_span){(const char *)self->words.items,
                       (size_t)self->words.count * sizeof(int32_t)};
}

static keel_span start(keel_machine *machine) {
    schema_machine *self = (schema_machine *)machine;
    self->head = (head){.phase = BEFORE_VALUE, .top = HEAD_WORDS};
    self->words.count = HEAD_WORDS;
    if (!add_reading(self, KEEL_FORM_NULL))
        return keel_span_of("");
    reading_at(self, HEAD_WORDS)->rule = self->schema.root;
    return store(self);
}

static keel_span step(keel_machine *machine, keel_span state, uint8_t byte) {
    schema_machine *self = load(machine, state);
    return read_byte(self, byte) ? store(self) : keel_span_of("");
}

static bool accepts(keel_machine *machine, keel_span state) {
    schema_machine *self = load(machine, state);
    return self->head.phase == AT_END ||
           (self->head.phase == IN_NUMBER && self->head.depth == 0 && keep(self, has_numeral));
}

static int plain_length(keel_machine *machine, keel_span state, int enough) {
    schema_machine *self = load(machine, state);
    if (self->head.phase != IN_STRING || !keel_is_between_characters(&self->head.spelling))
        return KEEL_MIXED;
    int64_t longest = 0;
    bool is_mixed = false;
    FOR_READINGS(self, place, self->words.count) {
        int64_t length = keel_free_length(&self->schema, reading_at(self, place), room(self));
        longest = keel_larger(longest, length);
        is_mixed |= length < 0;
    }
    return longest >= enough ? enough : is_mixed ? KEEL_MIXED : (int)longest;
}

static void free_machine(keel_machine *machine) {
    schema_machine *self = (schema_machine *)machine;
    keel_schema_clear(self->memory, &self->schema);
    keel_free(self->memory, self->words.items);
    keel_free(self->memory, self->marks);
    keel_free(self->memory, self);
}

keel_machine *keel_schema_machine(keel_memory *memory, const char *text, bool *has_free_keys) {
    schema_machine *self = keel_allocate(memory, sizeof *self);
    if (!self)
        return NULL;
    *self = (schema_machine){.machine = {.start = start,
                                         .step = step,
                                         .accepts = accepts,
                                         .plain_length = plain_length,
                                         .free = free_machine},
                             .memory = memory};
    for (int byte = 0; byte < KEEL_COUNT(self->machine.classes); byte++)
        self->machine.classes[byte] = (uint8_t)self->machine.class_count++;
    if (keel_compile_schema(memory, text, &self->schema))
        self->marks =
            keel_allocate_zeroed(memory, (size_t)self->schema.forms.count, sizeof *self->marks);
    *has_free_keys = self->schema.has_free_keys;
    if (self->marks)
        return &self->machine;
    free_machine(&self->machine);
    return NULL;
}

#include "text/schema/reading.h"

#include "base/escape.h"
#include "base/integer.h"

static void add_to_count(keel_reading *self, const keel_form *form) {
    int64_t enough = form->most != KEEL_NO_LIMIT ? form->most
                     : form->kind == KEEL_FORM_ARRAY
                         ? keel_larger(form->least, keel_member_count(form))
                         : form->least;
    self->count += self->count < enough;
}

void keel_begin_reading(const keel_schema *schema, int32_t form, keel_reading *reading) {
    const keel_form *own = &schema->forms.items[form];
    memset(reading, 0, (size_t)keel_reading_words(own) * sizeof(int32_t));
    reading->form = form;
    reading->state = own->matcher >= 0 ? KEEL_MATCHER_START : 0;
    if (own->kind == KEEL_FORM_STRING)
        reading->names = own->members;
    for (int32_t i = own->members.first; own->kind == KEEL_FORM_OBJECT && i < own->members.end; i++)
        reading->missing += schema->members.items[i].is_wanted;
}

/* Whether the text so far is the first of the names. */
static bool is_at_name(const keel_schema *schema, const keel_reading *self) {
    return self->names.first < self->names.end &&
           schema->members.items[self->names.first].name.length == (size_t)self->state;
}

bool keel_reading_may_end(const keel_schema *schema, const keel_reading *reading) {
    const keel_form *form = keel_form_of(schema, reading);
    if (form->kind == KEEL_FORM_STRING && form->rest == KEEL_NO_VALUE)
        return is_at_name(schema, reading);
    return reading->count >= form->least && reading->missing == 0 &&
           (form->matcher < 0 || keel_matcher_distance(&schema->matchers.items[form->matcher],
                                                       reading->state, reading->count) == 0);
}

bool keel_begin_item(const keel_schema *schema, keel_reading *reading, int32_t room) {
    const keel_form *form = keel_form_of(schema, reading);
    reading->rule = keel_item_rule(schema, form, reading->count);
    bool fits = reading->count < form->most && keel_rule_fits(schema, reading->rule, room);
    add_to_count(reading, form);
    return fits;
}

/* A property that is not wanted must leave room for those that are. */
static bool may_write(const keel_schema *schema, const keel_reading *self, int32_t number,
                      int32_t room) {
    const keel_form *form = keel_form_of(schema, self);
    const keel_form_member *member = &schema->members.items[number];
    int32_t index = number - form->members.first;
    return form->kind == KEEL_FORM_STRING ||
           (!(self->written[index / 32] >> index % 32 & 1) &&
            keel_rule_fits(schema, member->rule, room) &&
            (member->is_wanted || self->count + self->missing < form->most));
}

static bool may_write_one_of(const keel_schema *schema, const keel_reading *self,
                             keel_entries names, int32_t room) {
    for (int32_t i = names.first; i < names.end; i++)
        if (may_write(schema, self, i, room))
            return true;
    return false;
}

/* A model that could make up keys while a wanted one is missing might never get to that one. */
static bool takes_free_key(const keel_schema *schema, const keel_reading *self, int32_t room) {
    const keel_form *form = keel_form_of(schema, self);
    return form->kind == KEEL_FORM_OBJECT && self->missing == 0 && self->count < form->most &&
           keel_rule_fits(schema, form->rest, room);
}

bool keel_begin_key(const keel_schema *schema, keel_reading *reading, int32_t room) {
    reading->names = keel_form_of(schema, reading)->members;
    return takes_free_key(schema, reading, room) ||
           may_write_one_of(schema, reading, reading->names, room);
}

bool keel_end_key(const keel_schema *schema, keel_reading *reading, int32_t room) {
    const keel_form *form = keel_form_of(schema, reading);
    int32_t number = reading->names.first, index = number - form->members.first;
    bool is_declared = is_at_name(schema, reading);
    if (is_declared ? !may_write(schema, reading, number, room)
                    : !takes_free_key(schema, reading, room))
        return false;
    reading->rule = is_declared ? schema->members.items[number].rule : form->rest;
    if (is_declared) {
        reading->written[index / 32] |= 1u << index % 32;
        reading->missing -= schema->members.items[number].is_wanted;
    }
    reading->names = (keel_entries){0};
    reading->state = 0;
    add_to_count(reading, form);
    return true;
}

/* The first of the names whose next character is `point` or a later one. */
static int32_t find_name(const keel_schema *schema, const keel_reading *self, uint32_t point) {
    int32_t low = self->names.first + is_at_name(schema, self), high = self->names.end;
    while (low < high) {
        int32_t middle = (low + high) / 2;
        const char *next = schema->members.items[middle].name.text + self->state;
        if (keel_read_character(&next) < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static keel_entries names_with(const keel_schema *schema, const keel_reading *self,
                               keel_character_range range) {
    return (keel_entries){find_name(schema, self, range.first),
                          find_name(schema, self, range.last + 1)};
}

static bool matcher_allows(const keel_matcher *matcher, const keel_reading *self, int32_t most,
                           keel_character_range range, bool *are_alike) {
    int32_t first = keel_matcher_column(matcher, range.first),
            last = keel_matcher_column(matcher, range.last);
    bool allows = false, differs = false;
    for (int32_t column = first; column <= last; column++) {
        int32_t next = keel_matcher_move(matcher, self->state, column);
        allows |= keel_matcher_distance(matcher, next, self->count + 1) < most - self->count;
        differs |= next != keel_matcher_move(matcher, self->state, first);
    }
    *are_alike &= !allows || !differs;
    return allows;
}

bool keel_reading_allows(const keel_schema *schema, const keel_reading *reading, int32_t room,
                         const keel_spelled *spelled, bool *are_alike) {
    const keel_form *form = keel_form_of(schema, reading);
    bool allows = keel_free_length(schema, reading, room) > 0;
    for (int i = 0; i < spelled->count; i++) {
        if (form->matcher >= 0) {
            allows |= matcher_allows(&schema->matchers.items[form->matcher], reading, form->most,
                                     spelled->ranges[i], are_alike);
            continue;
        }
        keel_entries names = names_with(schema, reading, spelled->ranges[i]);
        *are_alike &= names.first == names.end;
        allows = allows || may_write_one_of(schema, reading, names, room);
    }
    return allows;
}

void keel_add_character(const keel_schema *schema, keel_reading *reading, uint32_t point) {
    const keel_form *form = keel_form_of(schema, reading);
    if (form->kind == KEEL_FORM_STRING && form->rest != KEEL_NO_VALUE)
        add_to_count(reading, form);
    if (form->matcher >= 0) {
        const keel_matcher *matcher = &schema->matchers.items[form->matcher];
        reading->state =
            keel_matcher_move(matcher, reading->state, keel_matcher_column(matcher, point));
        return;
    }
    keel_entries names = names_with(schema, reading, (keel_character_range){point, point});
    char bytes[4];
    reading->state =
        names.first < names.end ? reading->state + keel_write_character(point, bytes) : 0;
    reading->names = names.first < names.end ? names : (keel_entries){0};
}

int64_t keel_free_length(const keel_schema *schema, const keel_reading *reading, int32_t room) {
    const keel_form *form = keel_form_of(schema, reading);
    if (form->kind == KEEL_FORM_OBJECT)
        return takes_free_key(schema, reading, room) ? KEEL_NO_LIMIT : -1;
    return form->rest == KEEL_NO_VALUE || form->matcher >= 0 ? -1 : form->most - reading->count;
}

/* The steps of compiling. The last finds what has a value at all, and how deep that must nest, so
 * that the machine never begins what it could not end. */
#include "text/schema/compiler.h"

#include "base/escape.h"
#include "base/integer.h"

enum {
    MOST_STEPS = 100000000,
    MOST_MATCHER_CELLS = 1 << 23 /* of all the matchers' tables */
};

typedef KEEL_ARRAY(int32_t) numbers;

static void reach_rule(keel_compiler *self, numbers *rules, int32_t rule) {
    if (!self->schema->rules.items[rule].is_reached && KEEL_PUSH(self->memory, rules, rule))
        self->schema->rules.items[rule].is_reached = true;
}

/* Lists the rules and the forms that the root leads to. */
static void reach_all(keel_compiler *self, numbers *rules, numbers *forms) {
    keel_schema *schema = self->schema;
    reach_rule(self, rules, schema->root);
    for (int64_t i = 0; i < rules->count; i++) {
        keel_entries choices = keel_forms_of(self, rules->items[i]);
        for (int32_t j = choices.first; j < choices.end; j++) {
            keel_form *form = &schema->forms.items[schema->choices.items[j]];
            if (form->is_reached || !KEEL_PUSH(self->memory, forms, schema->choices.items[j]))
                continue;
            form->is_reached = true;
            if (form->kind < KEEL_FORM_ARRAY)
                continue;
            schema->has_free_keys |= form->kind == KEEL_FORM_OBJECT && form->rest != KEEL_NO_VALUE;
            reach_rule(self, rules, form->rest);
            for (int32_t k = form->members.first; k < form->members.end; k++)
                reach_rule(self, rules, schema->members.items[k].rule);
        }
    }
}

static int64_t count_cells(const keel_schema *schema) {
    int64_t cells = 0;
    for (int64_t i = 0; i < schema->matchers.count; i++) {
        const keel_matcher *matcher = &schema->matchers.items[i];
        cells += matcher->moves.count + (matcher->least + (int64_t)1) * matcher->state_count;
    }
    return cells;
}

/* `key` is the least length, and then the patterns. Equal patterns share a matcher. */
static int32_t find_matcher(keel_compiler *self, keel_span key, int32_t least) {
    keel_schema *schema = self->schema;
    int64_t number = keel_vocabulary_add(self->memory, &self->patterns, key);
    if (number == schema->matchers.count &&
        KEEL_PUSH(self->memory, &schema->matchers, (keel_matcher){0}) &&
        keel_build_matcher(self->memory,
                           (keel_span){key.text + sizeof least, key.length - sizeof least}, least,
                           &self->steps, &schema->matchers.items[number]) &&
        count_cells(schema) > MOST_MATCHER_CELLS)
        keel_refuse_schema(self, self->place, NULL,
                           "it is too large: the automata of its patterns take more than 32 MB");
    keel_error *error = self->memory->error;
    if (error->code == KEEL_ERROR_ARGUMENT) {
        keel_error cause = *error;
        error->code = KEEL_OK;
        keel_refuse_schema(self, self->place,
                           json_object_get(self->place, "pattern") ? "pattern" : "format", "%s",
                           cause.message);
    }
    return keel_is_compiling(self) ? (int32_t)number : -1;
}

/* A format does not narrow a list of strings, since keel's may lack a rare spelling that is listed.
 * With several patterns, each is first built alone, so that a fault has its own place. */
static void add_matcher(keel_compiler *self, keel_form *form) {
    int32_t count = keel_subschema_count(self, form->patterns);
    keel_text key = {0}, alone = {0};
    keel_text_add(self->memory, &key, (const char *)&form->least, sizeof form->least);
    for (int32_t i = 0; i < count && keel_is_compiling(self); i++) {
        self->place = keel_subschema_of(self, form->patterns, i).value;
        const char *pattern = keel_json_text(self->place, "pattern");
        const keel_string_format *format =
            keel_find_string_format(keel_json_text(self->place, "format"));
        alone.count = 0;
        if (count > 1 &&
            keel_text_add(self->memory, &alone, (const char *)&(int32_t){0}, sizeof(int32_t)) &&
            keel_text_add(self->memory, &alone, pattern, strlen(pattern) + 1))
            find_matcher(self, (keel_span){alone.items, (size_t)alone.count}, 0);
        keel_text_add(self->memory, &key, pattern, strlen(pattern) + 1);
        if (!format || form->rest == KEEL_NO_VALUE)
            continue;
        keel_text_add(self->memory, &key, format->pattern, strlen(format->pattern) + 1);
        form->most =
            format->most > 0 ? (int32_t)keel_smaller(form->most, format->most) : form->most;
    }
    if (keel_spend_steps(self, key.count))
        form->matcher = find_matcher(self, (keel_span){key.items, (size_t)key.count}, form->least);
    keel_free(self->memory, key.items);
    keel_free(self->memory, alone.items);
}

static bool allows_text(const keel_form *form, const keel_matcher *matcher, keel_span text) {
    int32_t state = KEEL_MATCHER_START, length = 0;
    for (const char *at = text.text; at < text.text + text.length; length++) {
        uint32_t point = keel_read_character(&at);
        state = matcher ? keel_matcher_move(matcher, state, keel_matcher_column(matcher, point))
                        : state;
    }
    return length >= form->least && length <= form->most &&
           (!matcher || keel_matcher_distance(matcher, state, length) == 0);
}

/* A list of strings keeps only those that pass, and then needs no other bound. Returns whether the
 * form has a value. */
static bool finish_strings(keel_compiler *self, keel_form *form) {
    if (form->patterns != KEEL_ANY_VALUE)
        add_matcher(self, form);
    const keel_matcher *matcher =
        form->matcher >= 0 ? &self->schema->matchers.items[form->matcher] : NULL;
    if (form->rest != KEEL_NO_VALUE)
        return !matcher || keel_matcher_distance(matcher, KEEL_MATCHER_START, 0) <=
                               keel_smaller(form->most, KEEL_NO_LIMIT - 1);
    keel_form_member *members = self->schema->members.items;
    int32_t end = form->members.first;
    for (int32_t i = form->members.first; i < form->members.end; i++)
        if (members[i].rule != KEEL_NO_VALUE && allows_text(form, matcher, members[i].name))
            members[end++] = members[i];
    form->members.end = end;
    form->matcher = -1;
    return end > form->members.first;
}

static bool array_fits(const keel_schema *schema, const keel_form *form, int32_t room) {
    for (int32_t i = 0; i < form->least && i <= keel_member_count(form); i++)
        if (!keel_rule_fits(schema, keel_item_rule(schema, form, i), room))
            return false;
    return true;
}

static bool object_fits(const keel_schema *schema, const keel_form *form, int32_t room) {
    int32_t wanted = 0, fitting = 0;
    for (int32_t i = form->members.first; i < form->members.end; i++) {
        const keel_form_member *member = &schema->members.items[i];
        bool fits = keel_rule_fits(schema, member->rule, room);
        if (member->is_wanted && !fits)
            return false;
        wanted += member->is_wanted;
        fitting += fits;
    }
    return wanted <= form->most &&
           (fitting >= form->least || keel_rule_fits(schema, form->rest, room));
}

/* Gives this height to the forms and the rules that have none yet, and a value that fits in it. */
static bool find_height(keel_compiler *self, const numbers *rules, const numbers *forms,
                        int32_t height) {
    keel_schema *schema = self->schema;
    bool has_found = height == 0;
    for (int64_t i = 0; i < forms->count && keel_is_compiling(self); i++) {
        keel_form *form = &schema->forms.items[forms->items[i]];
        if (form->height < height || (height == 0) != (form->kind < KEEL_FORM_ARRAY))
            continue;
        bool fits = form->kind == KEEL_FORM_NUMBER   ? keel_fix_numbers(&form->numbers)
                    : form->kind == KEEL_FORM_STRING ? finish_strings(self, form)
                    : form->kind == KEEL_FORM_ARRAY
                        ? array_fits(schema, form, height - 1)
                        : form->kind != KEEL_FORM_OBJECT || object_fits(schema, form, height - 1);
        form->height = fits ? height : KEEL_NO_LIMIT;
        has_found |= fits;
    }
    for (int64_t i = 0; i < rules->count; i++) {
        keel_value_rule *rule = &schema->rules.items[rules->items[i]];
        for (int32_t j = rule->forms.first; j < rule->forms.end && rule->height > height; j++)
            rule->height = schema->forms.items[schema->choices.items[j]].height;
    }
    return has_found;
}

/* The rule of something that the one form of `rule` must hold, and that has no value; or -1. */
static int32_t find_culprit(const keel_schema *schema, int32_t rule) {
    keel_entries choices = schema->rules.items[rule].forms;
    const keel_form *form = choices.end - choices.first == 1
                                ? &schema->forms.items[schema->choices.items[choices.first]]
                                : NULL;
    for (int32_t i = 0; form && form->kind >= KEEL_FORM_ARRAY && i <= keel_member_count(form);
         i++) {
        int32_t inner = keel_item_rule(schema, form, i);
        bool is_needed = form->kind == KEEL_FORM_ARRAY
                             ? i < form->least
                             : i < keel_member_count(form) &&
                                   schema->members.items[form->members.first + i].is_wanted;
        if (is_needed && inner != KEEL_NO_VALUE &&
            !keel_rule_fits(schema, inner, KEEL_DEEPEST_VALUE))
            return inner;
    }
    return -1;
}

static void refuse_as_empty(keel_compiler *self) {
    int32_t rule = self->schema->root;
    const json_t *place = NULL;
    for (int depth = 0; rule > KEEL_NO_VALUE; depth++, rule = find_culprit(self->schema, rule)) {
        keel_subschema subschema = keel_subschema_of(self, rule, 0);
        place = subschema.is_literal ? place : subschema.value;
        if (depth == KEEL_DEEPEST_VALUE) {
            keel_refuse_schema(
                self, place, NULL,
                "no value satisfies it: what it requires nests without end, or more than %d deep",
                KEEL_DEEPEST_VALUE);
            return;
        }
    }
    keel_refuse_schema(self, place, NULL, "no value satisfies it, of those that keel can write");
}

bool keel_compile_schema(keel_memory *memory, const char *text, keel_schema *schema) {
    keel_compiler self = {.memory = memory, .schema = schema, .steps = MOST_STEPS};
    numbers rules = {0}, forms = {0};
    if (keel_read_schema_document(&self, text))
        keel_begin_forms(&self);
    schema->root = keel_rule_of(&self, schema->document, false);
    if (keel_is_compiling(&self))
        reach_all(&self, &rules, &forms);
    keel_check_branches(&self);
    for (int32_t height = 0; height <= KEEL_DEEPEST_VALUE && keel_is_compiling(&self); height++)
        if (!find_height(&self, &rules, &forms, height))
            break;
    if (keel_is_compiling(&self) && !keel_rule_fits(schema, schema->root, KEEL_DEEPEST_VALUE))
        refuse_as_empty(&self);
    keel_vocabulary *vocabularies[] = {&self.addresses, &self.sets, &self.rebased, &self.noted,
                                       &self.patterns};
    for (int i = 0; i < KEEL_COUNT(vocabularies); i++)
        keel_vocabulary_free(memory, vocabularies[i]);
    void *blocks[] = {self.subschemas.items, self.branches.items, self.scratch.items, rules.items,
                      forms.items};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(memory, blocks[i]);
    return keel_is_compiling(&self);
}

void keel_schema_clear(keel_memory *memory, keel_schema *schema) {
    json_decref(schema->document);
    for (int64_t i = 0; i < schema->matchers.count; i++)
        keel_matcher_clear(memory, &schema->matchers.items[i]);
    void *blocks[] = {schema->rules.items, schema->forms.items, schema->choices.items,
                      schema->members.items, schema->matchers.items};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(memory, blocks[i]);
}

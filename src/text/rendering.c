/* Messages to text, and that text to tokens. Each byte carries the mark of where it came from, so
 * that what a message holds stays text whatever the template does with it. */
#include "text/chat_template.h"

typedef KEEL_ARRAY(keel_byte_range) byte_ranges;

/* These names count as the template's own text, since some build a token such as <|user|> from
 * them. Any other role is text like the rest of its message. */
static const struct {
    const char *name;
    keel_speaker role;
} known_roles[] = {{"system", KEEL_SPEAKER_SYSTEM},   {"developer", KEEL_SPEAKER_SYSTEM},
                   {"user", KEEL_SPEAKER_USER},       {"assistant", KEEL_SPEAKER_ASSISTANT},
                   {"model", KEEL_SPEAKER_ASSISTANT}, {"tool", KEEL_SPEAKER_TOOL},
                   {"ipython", KEEL_SPEAKER_TOOL},    {"function", KEEL_SPEAKER_TOOL},
                   {"observation", KEEL_SPEAKER_TOOL}};

static jinja_value read_message(keel_rendering *self, json_t *json, int64_t index) {
    jinja_machine *machine = &self->machine;
    jinja_value message =
        keel_jinja_from_json(machine, json, (jinja_mark)(KEEL_MARK_OF_MESSAGES + index));
    jinja_value *role = (jinja_value *)keel_jinja_find(machine, message, jinja_string("role"));
    self->roles[index] = KEEL_SPEAKER_OTHER;
    for (int i = 0; role && i < KEEL_COUNT(known_roles); i++) {
        if (jinja_text_is(*role, known_roles[i].name)) {
            self->roles[index] = known_roles[i].role;
            role->mark = 0;
        }
    }
    return message;
}

static void bind(keel_rendering *self, const char *name, jinja_value value) {
    keel_jinja_bind(&self->machine, self->variables, jinja_string(name), value);
}

static void bind_members(keel_rendering *self, json_t *object, jinja_mark mark) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (!self->machine.failure)
            bind(self, key, keel_jinja_from_json(&self->machine, value, mark));
    }
}

void keel_begin_rendering(keel_rendering *self, json_t *messages, json_t *tools,
                          json_t *variables) {
    jinja_machine *machine = &self->machine;
    int64_t count = (int64_t)json_array_size(messages);
    jinja_list list = {0};
    self->variables = keel_jinja_scope(machine, NULL);
    self->roles = keel_jinja_allocate(machine, count, sizeof *self->roles);
    for (int64_t i = 0; i < count && !machine->failure; i++)
        keel_jinja_push(machine, &list, read_message(self, json_array_get(messages, (size_t)i), i));
    self->messages = keel_jinja_collection(JINJA_LIST, &list);
    bind_members(self, self->owner->names, 0);
    bind(self, "documents", JINJA_VALUE(JINJA_NONE));
    bind(self, "tools", keel_jinja_from_json(machine, tools, KEEL_MARK_OF_OPTIONS));
    bind_members(self, variables, KEEL_MARK_OF_OPTIONS);
}

jinja_text keel_render_messages(keel_rendering *self, int64_t count, bool generation_prompt) {
    bind(self, "messages", JINJA_VALUE(JINJA_LIST, .items = self->messages.items, .count = count));
    bind(self, "add_generation_prompt", jinja_boolean(generation_prompt));
    return keel_jinja_render(&self->machine, &self->program->parsed, self->variables);
}

static bool is_given(const keel_rendering *self, int64_t at) {
    return self->text.marks[at] & ~JINJA_GENERATED;
}

/* Those who write the system's and the assistant's messages may mean a token such as <think>. What
 * a user or a tool says must not pass for one. */
static bool is_foreign(const keel_rendering *self, int64_t at) {
    int64_t message = keel_message_at(&self->text, at);
    return is_given(self, at) && (message < 0 || (self->roles[message] != KEEL_SPEAKER_SYSTEM &&
                                                  self->roles[message] != KEEL_SPEAKER_ASSISTANT));
}

static bool is_spelled(keel_chat_template *owner, int64_t id) {
    if (owner->uses[id] == KEEL_TOKEN_ADDED) {
        const json_t *texts[] = {owner->usual.text, owner->for_tools.text};
        keel_span token = keel_token_span(owner->tokenizer, id);
        owner->uses[id] = KEEL_TOKEN_UNSPELLED;
        for (int i = 0; i < KEEL_COUNT(texts); i++)
            if (texts[i] && memmem(json_string_value(texts[i]), json_string_length(texts[i]),
                                   token.text, token.length))
                owner->uses[id] = KEEL_TOKEN_SPELLED;
    }
    return owner->uses[id] == KEEL_TOKEN_SPELLED;
}

/* The foreign bytes that went into a token that the template spells; or NULL if none did. */
static const bool *find_forged(keel_rendering *self) {
    const int64_t *offsets = self->owner->offsets.items;
    bool *is_forged = NULL;
    for (int64_t i = 0; i < self->owner->ids.count; i++) {
        if (!is_spelled(self->owner, self->owner->ids.items[i]))
            continue;
        for (int64_t at = offsets[i]; at < offsets[i + 1]; at++) {
            if (!is_foreign(self, at))
                continue;
            if (!is_forged) {
                is_forged = keel_jinja_allocate(&self->machine, self->text.count, sizeof(bool));
                if (!is_forged)
                    return NULL;
                memset(is_forged, 0, (size_t)self->text.count * sizeof(bool));
            }
            is_forged[at] = true;
        }
    }
    return is_forged;
}

static bool list_plain(const keel_rendering *self, const bool *is_forged, byte_ranges *plain) {
    for (int64_t at = 0, end; at < self->text.count; at = end) {
        bool given = is_given(self, at), forged = is_forged && is_forged[at];
        for (end = at + 1; end < self->text.count && is_given(self, end) == given &&
                           (!is_forged || is_forged[end] == forged);)
            end++;
        if (given &&
            !KEEL_PUSH(
                self->machine.memory, plain,
                (keel_byte_range){.start = (size_t)at, .end = (size_t)end, .hides_added = forged}))
            return false;
    }
    return true;
}

static bool encode(keel_rendering *self, const bool *is_forged) {
    keel_chat_template *owner = self->owner;
    keel_span text = {keel_jinja_string_of(&self->text).text, (size_t)self->text.count};
    const keel_encode_options options = {.special = true, .unknown = &self->unknown};
    byte_ranges plain = {0};
    owner->ids.count = owner->offsets.count = self->unknown = 0;
    bool sound = list_plain(self, is_forged, &plain) &&
                 keel_encode_with_plain(owner->tokenizer, text, plain.count, plain.items, &options,
                                        &owner->ids, &owner->offsets) &&
                 KEEL_PUSH(self->machine.memory, &owner->offsets, self->text.count);
    keel_free(self->machine.memory, plain.items);
    return sound;
}

bool keel_encode_rendering(keel_rendering *self) {
    if (self->machine.failure || !encode(self, NULL))
        return false;
    const bool *is_forged = find_forged(self);
    return is_forged ? encode(self, is_forged) : !self->machine.failure;
}

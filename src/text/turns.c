/* Where the assistant's turns lie in a rendered conversation. Comparing the renderings of its
 * beginnings does not tell, since a template may rewrite earlier turns or append an end. The marks
 * say where each message went, so only the template's own text between two messages is compared. */
#include "base/integer.h"
#include "text/chat_template.h"

enum {
    STEPS_OF_TRIAL = 200000
};

/* What the template puts between a message's last byte and the answer, when it asks for one. */
typedef struct cue {
    const char *text;
    int64_t count;
    int64_t matched; /* of its bytes, by the turn that it was made for */
} cue;

/* The last byte before `end` that came from a message; or -1. */
static int64_t last_of_messages(const jinja_text *text, int64_t end) {
    while (--end >= 0 && keel_message_at(text, end) < 0)
        continue;
    return end;
}

static int64_t match_cue(const jinja_text *text, const cue *wanted, int64_t start, int64_t limit) {
    int64_t count = 0;
    while (count < wanted->count && start + count < limit &&
           text->bytes[start + count] == wanted->text[count])
        count++;
    return count;
}

/* Where the generation prompt before message `index` ends in the text, which holds nothing of that
 * message before `limit`. The cue after each role is kept, so few beginnings need rendering. */
static int64_t find_start(keel_rendering *self, cue *cues, int64_t index, int64_t limit) {
    int64_t anchor = last_of_messages(&self->text, limit),
            before = anchor < 0 ? -1 : keel_message_at(&self->text, anchor);
    keel_jinja_spend_bytes(&self->machine, limit - anchor);
    cue fresh = {0},
        *known = before >= 0 && before == index - 1 ? &cues[self->roles[before]] : &fresh;
    int64_t matched = match_cue(&self->text, known, anchor + 1, limit);
    if (known->matched > 0 && matched >= known->matched)
        return anchor + 1 + matched;
    jinja_text prompt = keel_render_messages(self, index, true);
    int64_t last = last_of_messages(&prompt, prompt.count);
    if (self->machine.failure || prompt.count == 0 ||
        before != (last < 0 ? -1 : keel_message_at(&prompt, last))) {
        /* A template may refuse a beginning, such as one with no user yet. */
        if (self->machine.failure < JINJA_PAST_LIMIT)
            self->machine.failure = JINJA_SOUND;
        return limit;
    }
    *known = (cue){.text = prompt.bytes + last + 1, .count = prompt.count - last - 1};
    known->matched = match_cue(&self->text, known, anchor + 1, limit);
    return anchor + 1 + known->matched;
}

static bool ends_turn(const keel_chat_template *owner, int64_t token) {
    int64_t id = owner->ids.items[token];
    return id == owner->end_of_turn || id == owner->end_of_text;
}

/* The first token that ends after the byte. */
static int64_t token_at(const keel_chat_template *owner, int64_t at) {
    int64_t low = 0, high = owner->ids.count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (owner->offsets.items[middle + 1] > at)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The token that ends a turn, in the template's text from `start` up to `limit`; or -1. A call of a
 * tool may end with a control token of its own, as Llama 3.1's does. */
static int64_t find_end_token(const keel_chat_template *owner, int64_t start, int64_t limit) {
    int64_t control = -1;
    for (int64_t i = token_at(owner, start);
         i < owner->ids.count && owner->offsets.items[i] < limit; i++) {
        if (ends_turn(owner, i))
            return i;
        if (control < 0 && owner->uses[owner->ids.items[i]] == KEEL_TOKEN_CONTROL)
            control = i;
    }
    return control;
}

/* Marks the turn of message `index`, which lies after `from`, and returns where it ends. */
static int64_t mark_turn(keel_rendering *self, cue *cues, int64_t index, int64_t from) {
    jinja_text *text = &self->text;
    int64_t limit = from, message = -1;
    /* Some templates move every system message to the front. */
    while (limit < text->count && ((message = keel_message_at(text, limit)) < index ||
                                   self->roles[message] == KEEL_SPEAKER_SYSTEM))
        limit++;
    int64_t start = keel_larger(find_start(self, cues, index, limit), from), end = start;
    for (limit = start; limit < text->count; limit++) {
        message = keel_message_at(text, limit);
        if (message == index)
            end = limit + 1;
        else if (message >= 0)
            break;
    }
    keel_jinja_spend_bytes(&self->machine, limit - from);
    int64_t token = end < limit ? find_end_token(self->owner, end, limit) : -1;
    end = token < 0 ? end : self->owner->offsets.items[token + 1];
    for (int64_t at = start; at < end; at++)
        text->marks[at] |= JINJA_GENERATED;
    return end;
}

/* White space that an added token swallowed is no part of it. */
static bool is_generated(const keel_rendering *self, int64_t token) {
    const keel_chat_template *owner = self->owner;
    int64_t start = owner->offsets.items[token],
            end = keel_smaller(keel_larger(owner->offsets.items[token + 1], start + 1),
                               self->text.count);
    bool is_added = owner->uses[owner->ids.items[token]] != KEEL_TOKEN_OF_WORDS;
    for (int64_t at = start; at < end; at++)
        if (self->text.marks[at] & JINJA_GENERATED &&
            !(is_added && (unsigned char)self->text.bytes[at] <= ' '))
            return true;
    return false;
}

bool keel_count_turns(keel_rendering *self) {
    keel_chat_template *owner = self->owner;
    cue cues[KEEL_SPEAKERS] = {{0}};
    for (int64_t i = 0, at = 0; !self->program->parsed.has_generation_blocks &&
                                i < self->messages.count && !self->machine.failure;
         i++)
        if (self->roles[i] == KEEL_SPEAKER_ASSISTANT)
            at = mark_turn(self, cues, i, at);
    if (self->machine.failure ||
        !KEEL_RESERVE(self->machine.memory, &owner->counted, owner->ids.count + 1))
        return false;
    /* A generation block may stop just short of the end token, without which a model never learns
     * to stop. */
    bool lacks_end = false, has_ended = false;
    for (int64_t i = 0; i < owner->ids.count; i++) {
        bool counts = is_generated(self, i) || (lacks_end && ends_turn(owner, i));
        has_ended = counts && (has_ended || ends_turn(owner, i));
        lacks_end = counts && !has_ended;
        owner->counted.items[i] = counts;
    }
    return true;
}

/* The tokens of the template's text after a message, up to the next one's. */
static keel_range find_gap(const keel_rendering *self, int64_t index) {
    int64_t start = self->text.count;
    while (start > 0 && keel_message_at(&self->text, start - 1) != index)
        start--;
    int64_t end = start;
    while (start > 0 && end < self->text.count && keel_message_at(&self->text, end) < 0)
        end++;
    int64_t first = token_at(self->owner, start);
    return (keel_range){.begin = first,
                        .end = end > start ? keel_smaller(token_at(self->owner, end - 1) + 1,
                                                          self->owner->ids.count)
                                           : first};
}

/* The tokenizer's own end if it is there, or else the first control token, or else any added one.
 */
static int64_t choose_token(const keel_chat_template *self, keel_range gap, bool is_end) {
    int64_t chosen = -1;
    for (int64_t i = 0, best = 0; i < gap.end - gap.begin; i++) {
        int64_t id = self->ids.items[is_end ? gap.begin + i : gap.end - 1 - i],
                rank = is_end && id == self->end_of_text ? 3
                       : self->uses[id] == KEEL_TOKEN_CONTROL
                           ? 2
                           : self->uses[id] != KEEL_TOKEN_OF_WORDS;
        chosen = rank > best ? id : chosen;
        best = keel_larger(best, rank);
    }
    return chosen;
}

/* A trial conversation shows them. Its first answer tells an end of turn from an end of text. */
void keel_find_turn_tokens(keel_chat_template *self) {
    keel_memory *memory = &self->object.context->memory;
    const json_t *end = json_object_get(self->names, "eos_token");
    self->end_of_text = keel_find_token(self->tokenizer, json_string_value(end));
    self->start_of_turn = self->end_of_turn = -1;
    if (self->usual.machine.failure)
        return;
    json_t *messages = json_pack("[{ssss}{ssss}{ssss}{ssss}]", "role", "user", "content", "a",
                                 "role", "assistant", "content", "b", "role", "user", "content",
                                 "c", "role", "assistant", "content", "d");
    if (!messages)
        keel_error_set(memory->error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    keel_rendering trial = {
        .owner = self,
        .program = &self->usual,
        .machine = {.memory = memory, .most_steps = STEPS_OF_TRIAL, .today = {.tm_mday = 1}}};
    keel_begin_rendering(&trial, messages, NULL, NULL);
    trial.text = keel_render_messages(&trial, trial.messages.count, false);
    if (keel_encode_rendering(&trial)) {
        self->start_of_turn = choose_token(self, find_gap(&trial, 0), false);
        self->end_of_turn = choose_token(self, find_gap(&trial, 1), true);
    }
    if (self->end_of_turn < 0)
        self->end_of_turn = self->end_of_text;
    keel_jinja_clear(&trial.machine);
    json_decref(messages);
}

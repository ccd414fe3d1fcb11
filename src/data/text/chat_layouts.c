#include "data/text/chat_layouts.h"

#include "base/number.h"
#include "base/spans.h"
#include "data/messages.h"

#define LAYOUTS                                                                                    \
    "\"messages\", ShareGPT's \"conversations\", Alpaca's \"instruction\" and \"output\", or "     \
    "\"prompt\" and \"completion\""

static const struct {
    const char *role, *spellings;
} roles[] = {
    {"system", "|system|developer|"},
    {"user", "|user|human|"},
    {"assistant", "|assistant|gpt|chatgpt|model|bot|function_call|"},
    {"tool", "|tool|function|ipython|observation|function_response|"},
};

typedef struct reading {
    keel_memory *memory;
    const char *place;
    keel_chat_record *result;
    size_t number; /* of the message in its list, from 1; or 0 outside one */
} reading;

static bool refuse(const reading *self, const char *format, ...) KEEL_PRINTF(2);

static bool refuse(const reading *self, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return self->number > 0 ? KEEL_BAD_DATA(self->memory, "%s: message %zu: %s", self->place,
                                            self->number, cause)
                            : KEEL_BAD_DATA(self->memory, "%s: %s", self->place, cause);
}

/* The first member with a key in a list such as "|one|two|". Tables that are saved as JSON have a
 * null for each key that a row lacks. */
static json_t *member(json_t *object, const char *keys) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (!json_is_null(value) && keel_span_among(keel_span_of(key), keys))
            return value;
    }
    return NULL;
}

/* Some layouts keep JSON in a string. Returns a new reference, or NULL if it is none. */
static json_t *unwrap(json_t *value) {
    return json_is_string(value) ? json_loads(json_string_value(value), 0, NULL)
                                 : json_incref(value);
}

static bool append_content(const reading *self, keel_text *text, json_t *content,
                           const char *what) {
    if (!content || json_is_string(content))
        return keel_text_add(self->memory, text, content ? json_string_value(content) : "",
                             json_string_length(content));
    if (json_is_integer(content))
        return keel_json_append(self->memory, text, content, false);
    if (!json_is_array(content))
        return refuse(self, "%s must be text, or a list of parts", what);
    keel_text_add(self->memory, text, "", 0);
    for (size_t i = 0; i < json_array_size(content) && keel_sound(self->memory); i++) {
        json_t *part = json_array_get(content, i),
               *words = json_is_object(part) ? member(part, "|text|") : part;
        if (json_is_string(words))
            append_content(self, text, words, what);
        else
            refuse(self, "part %zu of %s is no text%s%.40s, and keel trains only on text", i + 1,
                   what, *keel_json_text(part, "type") ? " but " : "",
                   keel_json_text(part, "type"));
    }
    return keel_sound(self->memory);
}

/* It takes over `message`, which has any other members. */
static void add_message(const reading *self, json_t *message, const char *role,
                        const keel_text *content, bool is_learned) {
    keel_chat_record *result = self->result;
    keel_error *error = self->memory->error;
    if (keel_sound(self->memory)) {
        keel_json_set(error, message, "role", json_string(role));
        keel_json_set(error, message, "content", json_string(content->items));
    }
    if (keel_sound(self->memory) && content->items && strcmp(role, "assistant") == 0) {
        char turn = is_learned ? KEEL_TURN_LEARNED : KEEL_TURN_GIVEN;
        keel_text_add(self->memory, &result->turns, &turn, 1);
        result->has_answer |= is_learned && (content->items[strspn(content->items, " \t\r\n")] ||
                                             json_object_get(message, "tool_calls"));
    }
    keel_json_push(error, result->messages, message);
}

static void add_text(const reading *self, const char *role, json_t *content, const char *what,
                     bool is_learned) {
    keel_text text = {0};
    append_content(self, &text, content, what);
    add_message(self, json_object(), role, &text, is_learned);
    keel_free(self->memory, text.items);
}

/* OpenAI keeps a call's arguments in a string, but templates write them out as JSON themselves. */
static void add_call(const reading *self, json_t *calls, json_t *given) {
    keel_error *error = self->memory->error;
    json_t *inner = member(given, "|function|"), *function = inner ? inner : given;
    if (!*keel_json_text(function, "name")) {
        refuse(self, "a tool call must be a JSON object with a \"name\"");
        return;
    }
    json_t *arguments = unwrap(member(function, "|arguments|"));
    if (arguments)
        keel_json_set(error, function, "arguments", arguments);
    keel_json_push(error, calls,
                   inner ? json_incref(given)
                         : json_pack("{ss sO}", "type", "function", "function", given));
}

static void set_calls(const reading *self, json_t *message, json_t *given) {
    json_t *parsed = unwrap(given), *calls = json_array();
    for (size_t i = 0; i < (json_is_array(parsed) ? json_array_size(parsed) : 1); i++)
        add_call(self, calls, json_is_array(parsed) ? json_array_get(parsed, i) : parsed);
    json_decref(parsed);
    if (json_array_size(calls) > 0)
        keel_json_set(self->memory->error, message, "tool_calls", calls);
    else
        json_decref(calls);
}

static const char *find_role(const reading *self, json_t *given) {
    const char *spelling = json_string_value(member(given, "|role|from|"));
    for (int i = 0; spelling && i < KEEL_COUNT(roles); i++)
        if (keel_span_among(keel_span_of(spelling), roles[i].spellings))
            return roles[i].role;
    if (spelling)
        refuse(self, "the role \"%.60s\" is unknown; it must be system, user, assistant or tool",
               spelling);
    refuse(self, "it must be an object with a \"role\" and a \"content\"");
    return NULL;
}

static void read_message(const reading *self, json_t *given, bool is_learned) {
    const char *role = find_role(self, given), *key;
    if (!role)
        return;
    json_t *content = member(given, "|content|value|"), *value,
           *calls = member(given, "|tool_calls|"), *weight = member(given, "|weight|");
    calls = calls ? calls : member(given, "|function_call|");
    if (keel_span_among(keel_span_of(json_string_value(member(given, "|role|from|"))),
                        "|function_call|")) {
        calls = content;
        content = NULL;
    }
    /* An answer that is null is an empty one. */
    bool may_be_null = strcmp(role, "assistant") == 0 &&
                       (json_object_get(given, "content") || json_object_get(given, "value"));
    if (!content && !calls && !may_be_null)
        refuse(self, "it has no \"content\"");
    if (weight && !(json_is_number(weight) &&
                    (json_number_value(weight) == 0 || json_number_value(weight) == 1)))
        refuse(self, "its \"weight\" must be 0 or 1");
    json_t *message = json_object();
    json_object_foreach(given, key, value) {
        if (!json_is_null(value) &&
            !keel_span_among(keel_span_of(key),
                             "|role|from|content|value|weight|tool_calls|function_call|"))
            keel_json_set(self->memory->error, message, key, json_incref(value));
    }
    if (calls)
        set_calls(self, message, calls);
    keel_text text = {0};
    append_content(self, &text, content, "its content");
    add_message(self, message, role, &text,
                is_learned && (!weight || json_number_value(weight) == 1));
    keel_free(self->memory, text.items);
}

static void read_messages(reading self, json_t *list, bool is_learned) {
    if (!json_is_array(list))
        refuse(&self, "its messages must be a list");
    for (self.number = 1; self.number <= json_array_size(list) && keel_sound(self.memory);
         self.number++)
        read_message(&self, json_array_get(list, self.number - 1), is_learned);
}

static void read_alpaca(const reading *self, json_t *record, json_t *instruction) {
    json_t *history = member(record, "|history|");
    if (!json_is_array(history) && keel_json_is_set(record, "history"))
        refuse(self, "its \"history\" must be a list of pairs of texts");
    for (size_t i = 0; i < json_array_size(history); i++) {
        json_t *pair = json_array_get(history, i);
        if (json_array_size(pair) != 2)
            refuse(self, "its \"history\" must be a list of pairs of texts");
        add_text(self, "user", json_array_get(pair, 0), "a question in its \"history\"", true);
        add_text(self, "assistant", json_array_get(pair, 1), "an answer in its \"history\"", true);
    }
    keel_text question = {0}, input = {0};
    append_content(self, &question, instruction, "its \"instruction\"");
    append_content(self, &input, member(record, "|input|"), "its \"input\"");
    if (input.count == 0)
        append_content(self, &input, member(record, "|context|"), "its \"context\"");
    if (input.count > 0)
        keel_text_append(self->memory, &question, "%s%s", question.count > 0 ? "\n\n" : "",
                         input.items);
    add_message(self, json_object(), "user", &question, true);
    keel_free(self->memory, question.items);
    keel_free(self->memory, input.items);
}

/* A prompt and a completion are each one text, or a list of messages. */
static void read_side(const reading *self, json_t *side, bool is_answer) {
    if (member(json_array_get(side, 0), "|role|from|"))
        read_messages(*self, side, is_answer);
    else if (side)
        add_text(self, is_answer ? "assistant" : "user", side,
                 is_answer ? "its answer" : "its \"prompt\"", is_answer);
}

static void read_turns(const reading *self, json_t *record) {
    json_t *list = json_is_array(record) ? record
                                         : member(record, "|messages|conversations|conversation|"),
           *instruction = member(record, "|instruction|"),
           *prompt = member(record, "|prompt|question|"),
           *system = member(record, "|system|system_prompt|"),
           *opening = member(json_array_get(list ? list : prompt, 0), "|role|from|");
    /* Unlike a prompt, a question does not hold its context; and neither holds a history. */
    if (!instruction && json_is_string(prompt) &&
        (!member(record, "|prompt|") || keel_json_is_set(record, "history")))
        instruction = prompt;
    if (json_string_length(system) + json_array_size(system) + json_object_size(system) > 0 &&
        !(json_is_string(opening) &&
          keel_span_among(keel_span_of(json_string_value(opening)), roles[0].spellings)))
        add_text(self, "system", system, "its \"system\"", false);
    if (list)
        read_messages(*self, list, true);
    else if (instruction)
        read_alpaca(self, record, instruction);
    else if (prompt)
        read_side(self, prompt, false);
    else if (member(record, "|role|from|"))
        refuse(self, "it is one message, and no conversation; put each list of messages in an "
                     "object, as {\"messages\": [...]}");
    else
        refuse(self, "the record is no conversation: it needs " LAYOUTS);
    /* Alpaca's files often have the whole prompt too, and some have the answer twice. */
    static const char *const answers[] = {"|completion|", "|output|", "|response|", "|answer|"};
    json_t *answer = NULL;
    for (int i = 0; !list && !answer && i < KEEL_COUNT(answers); i++)
        answer = member(record, answers[i]);
    read_side(self, answer, true);
}

static void read_tools(const reading *self, json_t *given) {
    if (!given || (json_is_string(given) && json_string_length(given) == 0))
        return;
    json_t *tools = unwrap(given);
    if (!json_is_array(tools))
        refuse(self, "its \"tools\" must be a JSON list");
    if (json_array_size(tools) > 0)
        self->result->tools = tools;
    else
        json_decref(tools);
}

bool keel_read_chat_record(keel_memory *memory, const char *place, json_t *record,
                           keel_chat_record *result) {
    *result = (keel_chat_record){.messages = json_array()};
    reading self = {.memory = memory, .place = place, .result = result};
    keel_text_add(memory, &result->turns, "", 0);
    read_turns(&self, record);
    read_tools(&self, member(record, "|tools|functions|"));
    if (keel_sound(memory) && !strchr(result->turns.items, KEEL_TURN_LEARNED))
        refuse(&self, "the conversation has no answer to learn from: it needs a message of the "
                      "assistant's, an \"output\" or a \"completion\"");
    return keel_sound(memory);
}

void keel_chat_record_clear(keel_memory *memory, keel_chat_record *record) {
    json_decref(record->messages);
    json_decref(record->tools);
    keel_free(memory, record->turns.items);
}

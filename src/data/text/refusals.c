#include "data/text/refusals.h"

#include "base/json_cursor.h"
#include "base/spans.h"
#include "data/messages.h"

#define ADVICE "gpt takes plain text, and would learn the braces; use keel train chat"

enum {
    MOST_OBJECTS = 1000,
    MOST_DEPTH = 8
};

/* An object that has a key of each list is a message, or an exchange of two. */
static const struct {
    const char *asking, *answering;
} layouts[] = {
    {"|role|", "|content|parts|text|"},
    {"|from|speaker|", "|value|text|utterance|"},
    {"|instruction|prompt|question|query|input|inputs|user|human|",
     "|output|response|completion|answer|chosen|targets|assistant|bot|gpt|"},
    {"|chosen|", "|rejected|"},
};

static const char lists_of_turns[] =
    "|dialog|dialogue|conversation|conversations|messages|turns|utterances|chat|";

typedef struct search {
    keel_json_cursor cursor;
    int64_t objects;
    keel_span keys[2]; /* that showed a conversation */
    keel_span turns;   /* the key of a list of them that names no speakers */
    bool has_documents;
} search;

static bool goes_on(const search *self) {
    return !self->cursor.failed && !self->keys[0].text && self->objects < MOST_OBJECTS;
}

static void search_value(search *self, int depth);

static void search_object(search *self, int depth) {
    keel_span found[KEEL_COUNT(layouts)][2] = {0};
    self->objects++;
    for (keel_span key; goes_on(self) && keel_json_next_key(&self->cursor, &key);) {
        bool has_words = strchr("\"[", *keel_json_after_space(self->cursor.at)) != NULL;
        self->has_documents |= has_words && depth <= 1 && keel_span_is(key, "text");
        if (*keel_json_after_space(self->cursor.at) == '[' && keel_span_among(key, lists_of_turns))
            self->turns = key;
        for (int i = 0; has_words && i < KEEL_COUNT(layouts); i++) {
            found[i][0] = keel_span_among(key, layouts[i].asking) ? key : found[i][0];
            found[i][1] = keel_span_among(key, layouts[i].answering) ? key : found[i][1];
            if (found[i][0].text && found[i][1].text)
                memcpy(self->keys, found[i], sizeof self->keys);
        }
        search_value(self, depth + 1);
    }
}

static void search_value(search *self, int depth) {
    keel_json_cursor *cursor = &self->cursor;
    if (depth < MOST_DEPTH && keel_json_take(cursor, '{')) {
        search_object(self, depth);
    } else if (depth < MOST_DEPTH && keel_json_take(cursor, '[')) {
        for (; goes_on(self) && !keel_json_take(cursor, ']'); keel_json_take(cursor, ','))
            search_value(self, depth + 1);
    } else {
        keel_json_pass_value(cursor);
    }
}

void keel_refuse_records(keel_memory *memory, const char *path, const char *text) {
    search self = {{text}};
    for (; goes_on(&self); keel_json_take(&self.cursor, ',')) {
        char next = *keel_json_after_space(self.cursor.at);
        if (next != '{' && next != '[')
            break;
        search_value(&self, 0);
    }
    if (self.keys[0].text)
        (void)KEEL_BAD_DATA(memory,
                            "%s: holds conversations, as JSON with \"%.*s\" and \"%.*s\". " ADVICE,
                            path, (int)self.keys[0].length, self.keys[0].text,
                            (int)self.keys[1].length, self.keys[1].text);
    else if (self.turns.text)
        (void)KEEL_BAD_DATA(memory, "%s: holds conversations, as JSON with \"%.*s\". " ADVICE, path,
                            (int)self.turns.length, self.turns.text);
    else if (self.has_documents && self.objects > 1)
        (void)KEEL_BAD_DATA(memory,
                            "%s: holds documents, as JSON with \"text\". gpt takes plain text, and "
                            "would learn the braces; jq -r '.. | .text? // empty' writes them out",
                            path);
}

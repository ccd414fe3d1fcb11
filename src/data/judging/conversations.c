/* Telling conversations from JSON that is a table. */
#include "data/judging/judging.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "data/text/chat_layouts.h"
#include "data/text/json_records.h"

enum {
    MOST_RECORDS = 500,
    MOST_BYTES = 1 << 18,
    LONGEST_LABEL = 40
};

/* Each but the last counts records. */
typedef struct traits {
    int64_t records;
    int64_t with_turns; /* a list of messages, sound or not */
    int64_t readable;   /* as a conversation */
    int64_t made_for_chat, with_label, with_short_answer;
    keel_vocabulary short_answers;
} traits;

static bool lists_turns(json_t *value) {
    json_t *first = json_array_get(value, 0);
    return json_object_get(first, "role") ||
           (json_object_get(first, "from") && json_object_get(first, "value"));
}

static void study_keys(json_t *record, traits *found) {
    bool has_turns = lists_turns(record), is_made_for_chat = false, has_label = false;
    const char *key;
    json_t *value;
    json_object_foreach(record, key, value) {
        has_turns |= lists_turns(value);
        has_label |= keel_is_target_name(key);
        is_made_for_chat |= strcmp(key, "completion") == 0 || strcmp(key, "instruction") == 0;
    }
    found->with_turns += has_turns;
    found->made_for_chat += is_made_for_chat;
    found->with_label += has_label;
}

/* Returns the bytes of its messages. */
static int64_t study_record(keel_judging *self, json_t *record, traits *found) {
    keel_chat_record chat;
    int64_t bytes = 0;
    found->records++;
    study_keys(record, found);
    if (keel_read_chat_record(self->memory, "", record, &chat)) {
        keel_span content = keel_span_of("");
        for (size_t i = 0; i < json_array_size(chat.messages); i++) {
            content = keel_span_of(keel_json_text(json_array_get(chat.messages, i), "content"));
            bytes += (int64_t)content.length;
        }
        found->readable++;
        found->with_short_answer += content.length <= LONGEST_LABEL;
        if (content.length <= LONGEST_LABEL)
            keel_vocabulary_add(self->memory, &found->short_answers, content);
    }
    keel_chat_record_clear(self->memory, &chat);
    keel_drop_format_error(self);
    return bytes;
}

static traits study(keel_judging *self, const char *path) {
    traits found = {0};
    keel_json_records records = keel_json_records_open(self->memory, path, &self->decoding);
    for (int64_t bytes = 0;
         found.records < MOST_RECORDS && bytes < MOST_BYTES && keel_next_json_record(&records);)
        bytes += study_record(self, records.record, &found);
    keel_json_records_close(&records);
    keel_drop_format_error(self);
    return found;
}

/* A question with one of a few answers may be a text with its class, and a prompt and a response
 * with a label may be a pair to classify. */
static bool may_have_classes(const traits *found) {
    bool has_few_answers = found->with_short_answer == found->readable &&
                           2 * keel_vocabulary_count(&found->short_answers) <= found->readable;
    return 2 * found->with_label > found->records || (has_few_answers && found->made_for_chat == 0);
}

bool keel_judge_conversations(keel_judging *self, const char *path) {
    traits found = study(self, path);
    bool is_unsure = may_have_classes(&found);
    keel_vocabulary_free(self->memory, &found.short_answers);
    if (!keel_sound(self->memory) || found.records == 0)
        return false;
    if (2 * found.with_turns > found.records)
        return keel_give_verdict(self, KEEL_DATA_CONVERSATIONS, "holds conversations");
    if (2 * found.readable <= found.records)
        return keel_judge_table(self, path, keel_has_table_name(path));
    keel_allow_kind(self, KEEL_DATA_CONVERSATIONS);
    keel_allow_kind(self, KEEL_DATA_TABLE);
    keel_allow_kind(self, KEEL_DATA_LABELLED_TEXTS);
    bool is_table = is_unsure && keel_judge_table(self, path, false);
    if (!is_table)
        return keel_give_verdict(self, KEEL_DATA_CONVERSATIONS, "holds prompts and their answers");
    if (self->result.kind != KEEL_DATA_LABELLED_TEXTS)
        return true;
    self->result.rival = KEEL_DATA_CONVERSATIONS;
    return keel_give_verdict(self, KEEL_DATA_LABELLED_TEXTS,
                             "may hold texts and their labels, or prompts and their answers");
}

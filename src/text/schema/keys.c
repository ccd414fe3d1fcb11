#include "text/schema/keys.h"

#include "base/escape.h"

static bool push(keel_memory *memory, keel_keys *self, char kind) {
    keel_key_entry entry = {.previous = self->place.top,
                            .start = self->place.key_start,
                            .end = self->text.count,
                            .kind = kind};
    self->place.top = self->entries.count + 1;
    return KEEL_PUSH(memory, &self->entries, entry);
}

static const keel_key_entry *entry_at(const keel_keys *self, int64_t top) {
    return &self->entries.items[top - 1];
}

static bool is_repeated(const keel_keys *self) {
    int64_t start = self->place.key_start, length = self->text.count - start;
    const char *text = self->text.items;
    for (const keel_key_entry *key = entry_at(self, self->place.top); key->kind == '"';
         key = entry_at(self, key->previous))
        if (key->end - key->start == length &&
            (length == 0 || memcmp(text + key->start, text + start, (size_t)length) == 0))
            return true;
    return false;
}

static bool read_in_string(keel_memory *memory, keel_keys *self, char byte) {
    struct keel_keys_place *place = &self->place;
    if (byte == '"' && keel_is_between_characters(&place->spelling)) {
        bool is_key = place->is_at_key;
        place->is_in_string = place->is_at_key = false;
        return !is_key || (!is_repeated(self) && push(memory, self, byte));
    }
    keel_spelled spelled;
    char character[4];
    return keel_spell(&place->spelling, (uint8_t)byte, &spelled) &&
           (!place->is_at_key || !spelled.is_whole ||
            keel_text_add(memory, &self->text, character,
                          (size_t)keel_write_character(spelled.ranges[0].first, character)));
}

static bool read_byte(keel_memory *memory, keel_keys *self, char byte) {
    struct keel_keys_place *place = &self->place;
    if (place->is_in_string)
        return read_in_string(memory, self, byte);
    place->is_in_string = byte == '"';
    place->key_start = self->text.count;
    if (byte == '{' || byte == '[') {
        place->is_at_key = byte == '{';
        return push(memory, self, byte);
    }
    if (byte == ',')
        place->is_at_key = entry_at(self, place->top)->kind != '[';
    if (byte == '}' || byte == ']') {
        const keel_key_entry *entry = entry_at(self, place->top);
        while (entry->kind == '"')
            entry = entry_at(self, entry->previous);
        place->top = entry->previous;
        place->is_at_key = false;
    }
    return true;
}

bool keel_keys_take(keel_memory *memory, keel_keys *keys, keel_span bytes, bool keeps) {
    keel_keys before = *keys;
    bool is_sound = true;
    for (size_t i = 0; i < bytes.length && is_sound; i++)
        is_sound = read_byte(memory, keys, bytes.text[i]);
    if (!is_sound || !keeps) {
        keys->entries.count = before.entries.count;
        keys->text.count = before.text.count;
        keys->place = before.place;
    }
    return is_sound;
}

void keel_keys_reset(keel_keys *keys) {
    keys->entries.count = keys->text.count = 0;
    keys->place = (struct keel_keys_place){0};
}

void keel_keys_clear(keel_memory *memory, keel_keys *keys) {
    keel_free(memory, keys->entries.items);
    keel_free(memory, keys->text.items);
}

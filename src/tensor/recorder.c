#include "tensor/recorder.h"

#include "os/clock.h"

int64_t keel_record_begin(keel_recorder *recorder, keel_record_kind kind, keel_span name) {
    if (!recorder)
        return -1;
    keel_event_record record = {kind, .name = -1, .seconds = -1, .op = "", .module = ""};
    if (recorder->records.count < recorder->most)
        record.name = keel_vocabulary_add(&recorder->memory, &recorder->names, name);
    if (record.name < 0 || !KEEL_PUSH(&recorder->memory, &recorder->records, record)) {
        recorder->dropped++;
        return -1;
    }
    recorder->records.items[recorder->records.count - 1].start = keel_seconds();
    return recorder->first + recorder->records.count - 1;
}

keel_event_record *keel_record_at(keel_recorder *recorder, int64_t number) {
    return recorder && number >= recorder->first
               ? &recorder->records.items[number - recorder->first]
               : NULL;
}

void keel_record_end(keel_recorder *recorder, int64_t number) {
    keel_event_record *record = keel_record_at(recorder, number);
    if (record)
        record->seconds = keel_seconds() - record->start;
}

void keel_forget_records(keel_recorder *recorder) {
    recorder->first += recorder->records.count;
    recorder->records.count = recorder->layouts.count = recorder->dropped = 0;
    keel_vocabulary_free(&recorder->memory, &recorder->names);
    recorder->names = (keel_vocabulary){0};
}

void keel_clear_recorder(keel_recorder *recorder) {
    keel_vocabulary_free(&recorder->memory, &recorder->names);
    keel_free(&recorder->memory, recorder->records.items);
    keel_free(&recorder->memory, recorder->layouts.items);
    keel_memory_trim(&recorder->memory);
}

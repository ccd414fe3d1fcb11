/* The inside of a profiler. */
#ifndef KEEL_OBSERVE_PROFILER_H
#define KEEL_OBSERVE_PROFILER_H

#include "tensor/context.h"
#include "tensor/recorder.h"

struct keel_profiler {
    keel_object object;
    keel_profiler_options settings;
    keel_recorder recorder;
    int64_t step;
    int64_t step_record; /* or -1 */
    bool is_done;
    double began, began_in_unix_time;
    KEEL_ARRAY(keel_profile_row) rows;
    keel_text table;
};

static inline const char *keel_pass_name(int pass) {
    return pass == KEEL_PASS_FORWARD    ? "forward"
           : pass == KEEL_PASS_BACKWARD ? "backward"
                                        : "update";
}

static inline const char *keel_record_name(const keel_profiler *profiler,
                                           const keel_event_record *record) {
    return keel_vocabulary_text(&profiler->recorder.names, record->name);
}

/* The two halves of keel_profiler_step, for a loop that does other work between steps. The first
 * also restarts a step that is under way. Both take NULL. */
void keel_profiler_begin_step(keel_profiler *profiler);
void keel_profiler_end_step(keel_profiler *profiler);

/* Fetches a GPU's times, so that the records can be read. False if an error stands. */
bool keel_profiler_settle(keel_profiler *profiler);

#endif

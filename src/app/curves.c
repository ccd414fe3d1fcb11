#include "app/curves.h"

#include "formats/run_files.h"
#include "os/contents.h"
#include "os/writer.h"

static bool is_drawn(const char *key) {
    return strcmp(key, "loss") == 0 || strncmp(key, "valid_", strlen("valid_")) == 0 ||
           (keel_has_ending(key, "_loss") && strcmp(key, "train_loss") != 0);
}

static void add_line(keel_curves *self, json_t *line) {
    double step = json_number_value(json_object_get(line, "step"));
    const char *key;
    json_t *value;
    json_object_foreach(line, key, value) {
        if (!json_is_number(value) || !is_drawn(key) ||
            !KEEL_RESERVE(self->memory, &self->series, self->series.count + 1))
            continue;
        int64_t number = keel_vocabulary_add(self->memory, &self->names, keel_span_of(key));
        if (number == self->series.count)
            self->series.items[self->series.count++] = (keel_series){0};
        if (number >= 0)
            (void)KEEL_PUSH(self->memory, &self->series.items[number].points,
                            (keel_point){step, json_number_value(value)});
    }
}

static void read_log(keel_curves *self, const char *path) {
    keel_contents *contents = keel_contents_open(self->memory, path, SIZE_MAX);
    for (size_t at = 0; contents && at < contents->size;) {
        const char *start = (const char *)contents->data + at,
                   *end = memchr(start, '\n', contents->size - at);
        size_t length = end ? (size_t)(end - start) : contents->size - at;
        json_t *line = json_loadb(start, length, 0, NULL);
        add_line(self, line);
        json_decref(line);
        at += length + 1;
    }
    keel_contents_release(contents);
}

keel_curves keel_read_curves(keel_memory *memory, const char *folder) {
    keel_curves self = {memory};
    read_log(&self, KEEL_PATH(folder, KEEL_RUN_METRICS));
    for (int64_t i = 0; i < self.series.count; i++) {
        keel_series *series = &self.series.items[i];
        series->name = keel_vocabulary_text(&self.names, i);
        series->chart = keel_has_ending(series->name, "loss") ? "loss" : series->name;
    }
    return self;
}

void keel_curves_free(keel_curves *curves) {
    for (int64_t i = 0; i < curves->series.count; i++)
        keel_free(curves->memory, curves->series.items[i].points.items);
    keel_free(curves->memory, curves->series.items);
    keel_vocabulary_free(curves->memory, &curves->names);
}

bool keel_draw_curves(keel_memory *memory, const char *folder, const char *title) {
    keel_curves curves = keel_read_curves(memory, folder);
    keel_text svg = {0};
    bool drawn =
        keel_append_charts(memory, &svg, title, curves.series.items, curves.series.count) &&
        keel_write_file(memory->error, KEEL_PATH(folder, KEEL_RUN_CURVES), svg.items,
                        (size_t)svg.count);
    keel_free(memory, svg.items);
    keel_curves_free(&curves);
    return drawn;
}

/* curves.svg: the losses in one chart, and a chart for each other metric. */
#include "app/chart.h"
#include "app/log.h"
#include "base/vocabulary.h"
#include "formats/run_files.h"
#include "os/contents.h"
#include "os/writer.h"

typedef struct curves {
    keel_memory *memory;
    keel_vocabulary names;
    KEEL_ARRAY(keel_series) series; /* by the name's number */
} curves;

static bool is_drawn(const char *key) {
    return strcmp(key, "loss") == 0 || strncmp(key, "valid_", strlen("valid_")) == 0 ||
           (keel_has_ending(key, "_loss") && strcmp(key, "train_loss") != 0);
}

static void add_line(curves *self, json_t *line) {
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

static void read_log(curves *self, const char *path) {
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

bool keel_draw_curves(keel_memory *memory, const char *folder, const char *title) {
    curves self = {memory};
    read_log(&self, KEEL_PATH(folder, KEEL_RUN_METRICS));
    for (int64_t i = 0; i < self.series.count; i++) {
        keel_series *series = &self.series.items[i];
        series->name = keel_vocabulary_text(&self.names, i);
        series->chart = keel_has_ending(series->name, "loss") ? "loss" : series->name;
    }
    keel_text svg = {0};
    bool drawn = keel_append_charts(memory, &svg, title, self.series.items, self.series.count) &&
                 keel_write_file(memory->error, KEEL_PATH(folder, KEEL_RUN_CURVES), svg.items,
                                 (size_t)svg.count);
    for (int64_t i = 0; i < self.series.count; i++)
        keel_free(memory, self.series.items[i].points.items);
    keel_free(memory, self.series.items);
    keel_free(memory, svg.items);
    keel_vocabulary_free(memory, &self.names);
    return drawn;
}

/* Samples of GPUs' use, among other lines: the table of nvidia-smi, its CSV and its `dmon`, and the
 * log of `keel watch`. */
#ifndef KEEL_CLI_REPORT_GPU_SAMPLES_H
#define KEEL_CLI_REPORT_GPU_SAMPLES_H

#include "app/chart.h"
#include "report/clock_time.h"
#include "report/input.h"
#include "report/row.h"

/* The first four are a GPU's figures, and the next two the watched command's. */
typedef enum keel_gpu_column {
    KEEL_GPU_UTILIZATION,
    KEEL_GPU_MEMORY,
    KEEL_GPU_POWER,
    KEEL_GPU_COMMAND_MEMORY,
    KEEL_GPU_FIGURES,
    KEEL_HOST_CPU = KEEL_GPU_FIGURES,
    KEEL_HOST_MEMORY,
    KEEL_GPU_INDEX,
    KEEL_GPU_UUID,
    KEEL_GPU_BUS,
    KEEL_GPU_NAME,
    KEEL_GPU_SECONDS,
    KEEL_GPU_TIMESTAMP,
    KEEL_GPU_COLUMNS
} keel_gpu_column;

typedef struct keel_sampled_gpu {
    int64_t name; /* its number in `names` */
    int64_t samples;
    keel_points figures[KEEL_GPU_FIGURES]; /* of those that were known */
} keel_sampled_gpu;

/* A zeroed one is empty. */
typedef struct keel_gpu_samples {
    const char *format; /* once there is a header or a table */
    keel_vocabulary ids, names;
    KEEL_ARRAY(keel_sampled_gpu) gpus; /* by the number of their ids */
    keel_points host_cpu, host_memory;
    bool is_table, over_seconds; /* without the second, points are over the sample's number */
    int64_t rows, columns, headers, unavailable_cells;
} keel_gpu_samples;

void keel_gpu_samples_free(keel_memory *memory, keel_gpu_samples *samples);

/* A sample. One with no column that tells its GPU waits until all are read. */
typedef struct keel_gpu_row {
    double seconds, figures[KEEL_GPU_FIGURES]; /* or NaN */
    int64_t name;                              /* its number in `names` */
    int64_t header, slot;                      /* the headers before it; its place in its poll */
    bool is_kept;
} keel_gpu_row;

typedef struct keel_gpu_reader {
    keel_report_input *input;
    keel_gpu_samples *samples;
    keel_row row;
    KEEL_ARRAY(keel_gpu_row) waiting;
    keel_bad_lines bad;
    keel_timestamps timestamps;
    keel_regex title_row, figure_row;
    keel_text title; /* the first of a GPU's lines in the table, until the second comes */
    char separator;
    int64_t table_line; /* of the latest header or row */
    int64_t columns[KEEL_GPU_COLUMNS];
    double first_time, latest_time;
} keel_gpu_reader;

/* It must be closed even after a failure, with the number of GPUs that take turns, or 0. */
void keel_gpu_reader_open(keel_gpu_reader *self, keel_report_input *input,
                          keel_gpu_samples *samples);
void keel_gpu_reader_close(keel_gpu_reader *self, int64_t gpus);

/* Whether the line, which a zero follows, is a header or a sample. */
bool keel_gpu_take_line(keel_gpu_reader *self, keel_span line);

#endif

/* The driver for Winograd's convolution and its transpose, which is a convolution with flipped
 * filters.
 *
 * A block is a group of tiles by a band of outputs. If the filters' terms are few, they are spread
 * once, and each thread takes groups from start to end. Otherwise the threads spread a wave of
 * tiles together, and each block spreads its own filters a slab at a time, so those never leave the
 * cache. The sums are the same either way. */
#include "devices/cpu/winograd.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MOST_KEPT_FILTER_BYTES = 3 << 20,
    TILES_OVER_KEPT_FILTERS = 24, /* in a group */
    TILES_OVER_OWN_FILTERS = 96,
    BAND_OF_KEPT_FILTERS = 64,
    WAVE_BYTES = 4 << 20
};

typedef struct winograd_job {
    const keel_cpu *cpu;
    const keel_view *weight;
    bool is_transposed, keeps_filters;
    keel_tiled_image source, result;
    int64_t group, band, bands;
    keel_range wave;
    int64_t groups; /* of that */
    int64_t filter_plane, sums_plane;
    float *biases, *filters, *tiles; /* only one of the last two is shared */
    float *scratch;
    int64_t own_reals, stage_reals; /* for each thread, which has its sums after those */
    atomic_bool is_spoilt;
} winograd_job;

typedef struct worker {
    winograd_job *job;
    float *own; /* the terms that are not shared */
    float *stage, *sums;
} worker;

static int64_t thread_reals(const winograd_job *job) {
    return job->own_reals + job->stage_reals + KEEL_WINOGRAD_TERMS * job->sums_plane;
}

static worker worker_for(winograd_job *job, int thread) {
    float *own = job->scratch + thread * thread_reals(job);
    return (worker){job, own, own + job->own_reals, own + job->own_reals + job->stage_reals};
}

static keel_range band_at(const winograd_job *job, int64_t band) {
    return (keel_range){band * job->band,
                        keel_smaller((band + 1) * job->band, job->result.channels)};
}

/* Block number `number` of the filters is a slab of a band. */
static keel_lookahead find_filters(const winograd_job *job, int64_t number) {
    keel_range band = band_at(job, number / job->source.slabs),
               slab = keel_slab_channels(&job->source, number % job->source.slabs);
    return job->is_transposed ? keel_filters_ahead(job->weight, slab, band)
                              : keel_filters_ahead(job->weight, band, slab);
}

static void spread_filters(const worker *self, int64_t number, float *terms) {
    const winograd_job *job = self->job;
    const keel_kernels *kernels = job->cpu->kernels;
    keel_lookahead block = find_filters(job, number);
    keel_dtype dtype = job->weight->dtype;
    int64_t outputs = block.runs_left, inputs = block.run_bytes / keel_element_bytes(dtype) / 9,
            stride = 9 * job->weight->shape.sizes[1],
            columns = job->is_transposed ? inputs : outputs;
    void *data = (void *)block.run;
    bool is_ragged = columns % kernels->gemm->lanes != 0;
    if (is_ragged || dtype != KEEL_F32 || job->source.precision != KEEL_F32) {
        keel_panel panel = {block.run, dtype, job->source.precision, outputs, 9 * inputs,
                            stride,    1};
        stride = 9 * (job->is_transposed ? job->band : job->source.slab);
        data = memset(self->stage, 0, is_ragged ? (size_t)job->stage_reals * sizeof(float) : 0);
        kernels->gemm->pack_left(data, stride, &panel);
    }
    kernels->winograd->spread_filters(
        &(keel_winograd_filters){.data = data,
                                 .rows = job->is_transposed ? outputs : inputs,
                                 .columns = keel_round_up(columns, kernels->gemm->lanes),
                                 .row_stride = job->is_transposed ? stride : 9,
                                 .column_stride = job->is_transposed ? 9 : stride,
                                 .is_flipped = job->is_transposed,
                                 .terms = {terms, job->filter_plane}});
}

static float *kept_filters(const winograd_job *job, int64_t number) {
    return job->filters + number * KEEL_WINOGRAD_TERMS * job->filter_plane;
}

static void run_block(const worker *self, keel_kept_terms kept, keel_range tiles, int64_t band) {
    winograd_job *job = self->job;
    const keel_tiled_image *source = &job->source;
    keel_range outputs = band_at(job, band);
    for (int64_t slab = 0; slab < source->slabs; slab++) {
        int64_t number = band * source->slabs + slab;
        keel_range inputs = keel_slab_channels(source, slab);
        if (!job->keeps_filters)
            spread_filters(self, number, self->own);
        keel_strip strip = {
            .a = keel_terms_at(source, kept, slab, tiles.begin).data,
            .b = job->keeps_filters ? kept_filters(job, number) : self->own,
            .c = self->sums,
            .a_stride = source->slab,
            .c_stride = job->band,
            .columns = keel_round_up(outputs.end - outputs.begin, job->cpu->kernels->gemm->lanes),
            .words = inputs.end - inputs.begin,
            .accumulate = slab > 0};
        keel_multiply_terms(job->cpu, strip, tiles.end - tiles.begin, kept.plane, job->filter_plane,
                            job->sums_plane,
                            job->keeps_filters ? (keel_lookahead){0}
                                               : find_filters(job, number + 1));
    }
    if (!keel_collect_tiles(&job->result, tiles, outputs,
                            (keel_winograd_terms){self->sums, job->sums_plane}, job->band,
                            job->biases + outputs.begin, self->stage))
        atomic_store(&job->is_spoilt, true);
}

static void keep_filters(void *argument, keel_range blocks, int thread) {
    worker self = worker_for(argument, thread);
    for (int64_t number = blocks.begin; number < blocks.end; number++)
        spread_filters(&self, number, kept_filters(self.job, number));
}

static keel_range group_at(const winograd_job *job, int64_t group) {
    keel_range tiles = keel_share(job->wave.end - job->wave.begin, job->cpu->kernels->gemm->rows,
                                  group, job->groups);
    return (keel_range){job->wave.begin + tiles.begin, job->wave.begin + tiles.end};
}

static void run_groups(void *argument, keel_range groups, int thread) {
    worker self = worker_for(argument, thread);
    const winograd_job *job = self.job;
    for (int64_t group = groups.begin; group < groups.end; group++) {
        keel_range tiles = group_at(job, group);
        keel_kept_terms kept = {self.own, tiles.begin,
                                keel_plane_for(job->group, job->source.slab)};
        keel_spread_tiles(&job->source, tiles, kept, self.stage);
        for (int64_t band = 0; band < job->bands; band++)
            run_block(&self, kept, tiles, band);
    }
}

static keel_kept_terms kept_wave(const winograd_job *job) {
    return (keel_kept_terms){job->tiles, job->wave.begin,
                             keel_plane_for(job->wave.end - job->wave.begin, job->source.slab)};
}

static void spread_wave(void *argument, keel_range tiles, int thread) {
    worker self = worker_for(argument, thread);
    int64_t first = self.job->wave.begin;
    keel_spread_tiles(&self.job->source, (keel_range){first + tiles.begin, first + tiles.end},
                      kept_wave(self.job), self.stage);
}

static void run_blocks(void *argument, keel_range blocks, int thread) {
    worker self = worker_for(argument, thread);
    const winograd_job *job = self.job;
    for (int64_t block = blocks.begin; block < blocks.end; block++)
        run_block(&self, kept_wave(job), group_at(job, block / job->bands), block % job->bands);
}

/* In multiply-adds over 8, as for a matmul. */
static int64_t work_of(const winograd_job *job, int64_t tiles) {
    return (tiles + 8) * job->source.channels * job->result.channels * KEEL_WINOGRAD_TERMS / 8;
}

/* Returns the most tiles of a wave. */
static int64_t plan(winograd_job *job, int threads) {
    const keel_gemm_kernels *kernels = job->cpu->kernels->gemm;
    const int64_t term_bytes = KEEL_WINOGRAD_TERMS * (int64_t)sizeof(float);
    int64_t tiles = keel_count_tiles(&job->result), slab = job->source.slab, wave = tiles,
            outputs = keel_round_up(job->result.channels, KEEL_MAX_LANES);
    job->keeps_filters = term_bytes * job->source.channels * outputs <= MOST_KEPT_FILTER_BYTES &&
                         tiles > TILES_OVER_OWN_FILTERS && tiles >= 2L * threads * kernels->rows;
    /* A block of a thread's own filters takes up to two thirds of the cache. */
    int64_t panels = 2 * job->cpu->cache_bytes / (3 * term_bytes * slab * kernels->columns);
    job->band =
        job->keeps_filters ? BAND_OF_KEPT_FILTERS : keel_larger(panels, 1) * kernels->columns;
    job->band = keel_smaller(keel_round_up(job->band, KEEL_MAX_LANES), outputs);
    job->bands = keel_divide_up(outputs, job->band);
    job->group = TILES_OVER_KEPT_FILTERS;
    int64_t groups = threads;
    if (!job->keeps_filters) {
        job->group = TILES_OVER_OWN_FILTERS;
        groups = keel_divide_up(threads, job->bands);
        wave = keel_larger(WAVE_BYTES / (term_bytes * job->source.channels * job->group), groups) *
               job->group;
        wave = keel_divide_up(tiles, keel_divide_up(tiles, wave));
    }
    job->group =
        keel_smaller(job->group, keel_round_up(keel_divide_up(wave, groups), kernels->rows));
    job->filter_plane = keel_plane_for(slab, job->band);
    job->sums_plane = keel_plane_for(job->group, job->band);
    job->own_reals = job->keeps_filters ? keel_spread_reals(&job->source, job->group)
                                        : KEEL_WINOGRAD_TERMS * job->filter_plane;
    job->stage_reals = keel_larger(keel_tile_stage_reals(&job->source), 9 * slab * job->band);
    return wave;
}

static bool find_room(keel_cpu *cpu, winograd_job *job, const char *bias, int64_t wave,
                      int threads) {
    int64_t zeros = job->source.slabs * job->source.slab, biases = job->bands * job->band,
            shared = job->keeps_filters
                         ? job->bands * job->source.slabs * KEEL_WINOGRAD_TERMS * job->filter_plane
                         : keel_spread_reals(&job->source, wave);
    float *room = (float *)keel_cpu_scratch(
        cpu, (zeros + biases + shared + threads * thread_reals(job)) * (int64_t)sizeof(float));
    if (!room)
        return false;
    job->source.zeros = memset(room, 0, (size_t)(zeros + biases) * sizeof(float));
    job->biases = room + zeros;
    job->filters = job->tiles = job->biases + biases;
    job->scratch = job->filters + shared;
    if (bias)
        memcpy(job->biases, bias, (size_t)job->result.channels * sizeof(float));
    return true;
}

bool keel_winograd_convolve(keel_cpu *cpu, const keel_launch *launch) {
    const int64_t *padding = launch->attributes.convolution.window.padding;
    bool is_transposed = launch->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    keel_convolution_operands operands = keel_sort_convolution(launch);
    winograd_job job = {
        .cpu = cpu,
        .weight = operands.weight,
        .is_transposed = is_transposed,
        .source =
            keel_tile_image(cpu, launch, launch->inputs, launch->outputs,
                            is_transposed ? (int64_t[]){2 - padding[0], 2 - padding[1]} : padding),
        .result = keel_tile_image(cpu, launch, launch->outputs, launch->outputs, NULL)};
    int64_t tiles = keel_count_tiles(&job.result);
    int threads = keel_cpu_threads(cpu, work_of(&job, tiles), INT64_MAX);
    int64_t wave = plan(&job, threads);
    if (!find_room(cpu, &job, operands.bias, wave, threads))
        return true;
    for (int64_t first = 0; first < tiles; first += wave) {
        int64_t count = keel_smaller(wave, tiles - first), work = work_of(&job, count);
        job.wave = (keel_range){first, first + count};
        job.groups = keel_divide_up(count, job.group);
        if (job.keeps_filters) {
            keel_cpu_run(cpu, work_of(&job, 0), job.bands * job.source.slabs, 1, keep_filters,
                         &job);
            keel_cpu_run(cpu, work, job.groups, 1, run_groups, &job);
        } else {
            keel_cpu_run(cpu, keel_smaller(count * job.source.channels * KEEL_WINOGRAD_TERMS, work),
                         count, 1, spread_wave, &job);
            keel_cpu_run(cpu, work, job.groups * job.bands, 1, run_blocks, &job);
        }
    }
    return !atomic_load(&job.is_spoilt);
}

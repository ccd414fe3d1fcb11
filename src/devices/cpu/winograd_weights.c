/* The driver for the weights' gradient of Winograd's convolution.
 *
 * Each term's product sums over the tiles of one *slice*, and is collected into filters. The slices
 * follow from the shapes alone, and are added in order. Where a slice has too few blocks for the
 * threads, a wave of several slices goes at once, each into filters of its own. */
#include "devices/cpu/winograd.h"

#include <stdatomic.h>
#include <string.h>

enum {
    SLICE_TILES = 96
};

typedef struct weights_job {
    const keel_cpu *cpu;
    keel_tiled_image images[2]; /* the large and the small */
    int64_t slice;              /* in tiles */
    int64_t band, bands;        /* of each slab of the outputs */
    int64_t blocks;             /* of a slice: a band by a slab of the inputs */
    keel_range wave;
    keel_view total; /* in f32 */
    float *kept[2];  /* the terms of each slice of the wave */
    float *partials; /* for each of those but the first */
    float *scratch;
    int64_t stage_reals, sums_plane; /* for each thread */
    atomic_bool is_spoilt;
} weights_job;

static int64_t thread_reals(const weights_job *job) {
    return job->stage_reals + KEEL_WINOGRAD_TERMS * job->sums_plane;
}

static keel_kept_terms kept_slice(const weights_job *job, int image, int64_t slice) {
    return (keel_kept_terms){
        job->kept[image] + slice * keel_spread_reals(&job->images[image], job->slice),
        job->wave.begin + slice * job->slice, keel_plane_for(job->slice, job->images[image].slab)};
}

static void spread_wave(void *argument, keel_range tiles, int thread) {
    const weights_job *job = argument;
    for (int64_t first = tiles.begin, end; first < tiles.end; first = end) {
        end = keel_smaller(keel_round_up(first + 1, job->slice), tiles.end);
        for (int i = 0; i < 2; i++)
            keel_spread_tiles(
                &job->images[i], (keel_range){job->wave.begin + first, job->wave.begin + end},
                kept_slice(job, i, first / job->slice), job->scratch + thread * thread_reals(job));
    }
}

typedef struct block {
    int64_t slice, input_slab, output_slab;
    keel_range inputs, outputs;
} block;

/* The bands of one slab go in turn, while the inputs' terms stay in the cache. */
static block block_at(const weights_job *job, int64_t number) {
    int64_t bands = job->images[1].slabs * job->bands;
    block at = {number / job->blocks, number % job->blocks / bands, number % bands / job->bands};
    keel_range slab = keel_slab_channels(&job->images[1], at.output_slab);
    at.inputs = keel_slab_channels(&job->images[0], at.input_slab);
    at.outputs.begin = slab.begin + number % job->bands * job->band;
    at.outputs.end = keel_smaller(at.outputs.begin + job->band, slab.end);
    return at;
}

static void collect_block(weights_job *job, block at, keel_winograd_filters filters, float *stage) {
    const keel_kernels *kernels = job->cpu->kernels;
    int64_t stride = 9 * job->images[0].channels, length = 9 * (at.inputs.end - at.inputs.begin);
    float *result = at.slice == 0
                        ? (float *)keel_cpu_address(&job->total)
                        : job->partials + (at.slice - 1) * stride * job->images[1].channels;
    result += at.outputs.begin * stride + 9 * at.inputs.begin;
    bool adds = at.slice == 0 && job->wave.begin > 0,
         is_staged = adds || length < 9 * filters.columns;
    filters.data = is_staged ? stage : result;
    filters.row_stride = is_staged ? 9 * filters.columns : stride;
    if (!kernels->winograd->collect_filters(&filters))
        atomic_store(&job->is_spoilt, true);
    for (int64_t row = 0; is_staged && row < filters.rows; row++, result += stride) {
        const float *made = stage + row * filters.row_stride;
        if (adds)
            kernels->arithmetic[KEEL_CODE_ADD](result, (keel_stream[]){{result, 1}, {made, 1}},
                                               length);
        else
            memcpy(result, made, (size_t)length * sizeof *made);
    }
}

static void run_blocks(void *argument, keel_range blocks, int thread) {
    weights_job *job = argument;
    float *stage = job->scratch + thread * thread_reals(job), *sums = stage + job->stage_reals;
    for (int64_t number = blocks.begin; number < blocks.end; number++) {
        block at = block_at(job, number);
        const keel_tiled_image *large = &job->images[0], *small = &job->images[1];
        keel_kept_terms inputs = kept_slice(job, 0, at.slice),
                        gradients = kept_slice(job, 1, at.slice);
        keel_winograd_filters filters = {.rows = at.outputs.end - at.outputs.begin,
                                         .columns = keel_round_up(at.inputs.end - at.inputs.begin,
                                                                  job->cpu->kernels->gemm->lanes),
                                         .terms = {sums, job->sums_plane}};
        if (filters.rows <= 0)
            continue;
        keel_strip strip = {
            .a = (float *)keel_terms_at(small, gradients, at.output_slab, gradients.first).data +
                 at.outputs.begin % small->slab,
            .b = keel_terms_at(large, inputs, at.input_slab, inputs.first).data,
            .c = sums,
            .a_stride = 1,
            .a_step = small->slab,
            .b_stride = large->slab,
            .c_stride = filters.columns,
            .columns = filters.columns,
            .words = keel_smaller(job->slice, job->wave.end - inputs.first)};
        keel_multiply_terms(job->cpu, strip, filters.rows, gradients.plane, inputs.plane,
                            job->sums_plane,
                            keel_filters_ahead(&job->total, at.outputs, at.inputs));
        collect_block(job, at, filters, stage);
    }
}

static int64_t work_of(const weights_job *job, int64_t tiles) {
    return (tiles + 8) * job->images[0].channels * job->images[1].channels * KEEL_WINOGRAD_TERMS /
           8;
}

/* Returns the most slices of a wave. */
static int64_t plan(weights_job *job, int threads) {
    const keel_tiled_image *large = &job->images[0], *small = &job->images[1];
    int64_t tiles = keel_count_tiles(small), slices = keel_divide_up(tiles, SLICE_TILES),
            pairs = large->slabs * small->slabs;
    /* An even count keeps two threads busy to the end. */
    slices = slices > 1 ? keel_round_up(slices, 2) : 1;
    job->slice = keel_divide_up(tiles, slices);
    job->band = keel_larger(keel_divide_up(small->slab, keel_divide_up(threads, pairs * slices)),
                            job->cpu->kernels->gemm->rows);
    job->bands = keel_divide_up(small->slab, job->band);
    job->blocks = pairs * job->bands;
    job->sums_plane = keel_plane_for(job->band, large->slab);
    job->stage_reals =
        keel_larger(keel_larger(keel_tile_stage_reals(large), keel_tile_stage_reals(small)),
                    9 * job->band * large->slab);
    return keel_smaller(keel_divide_up(threads, job->blocks), slices);
}

bool keel_winograd_weights(keel_cpu *cpu, const keel_launch *launch) {
    keel_convolution_operands operands = keel_sort_convolution(launch);
    weights_job job = {
        .cpu = cpu,
        .images = {keel_tile_image(cpu, launch, operands.large, operands.small,
                                   launch->attributes.convolution.window.padding),
                   keel_tile_image(cpu, launch, operands.small, operands.small, NULL)},
        .total = *operands.weight};
    const keel_tiled_image *large = &job.images[0], *small = &job.images[1];
    int64_t tiles = keel_count_tiles(small), weights = keel_shape_count(&job.total.shape);
    int threads = keel_cpu_threads(cpu, work_of(&job, tiles), INT64_MAX);
    int64_t slices = plan(&job, threads), wave = slices * job.slice,
            zeros = keel_larger(large->slabs * large->slab, small->slabs * small->slab),
            kept[] = {slices * keel_spread_reals(large, job.slice),
                      slices * keel_spread_reals(small, job.slice)};
    float *room = (float *)keel_cpu_scratch(
        cpu, (zeros + kept[0] + kept[1] + threads * thread_reals(&job) + (slices - 1) * weights) *
                 (int64_t)sizeof(float));
    if (!room)
        return true;
    job.images[0].zeros = job.images[1].zeros = memset(room, 0, (size_t)zeros * sizeof(float));
    job.kept[0] = room + zeros;
    job.kept[1] = job.kept[0] + kept[0];
    job.scratch = job.kept[1] + kept[1];
    job.partials = job.scratch + threads * thread_reals(&job);
    for (int64_t first = 0; first < tiles; first += wave) {
        int64_t count = keel_smaller(wave, tiles - first), work = work_of(&job, count),
                spreading = count * (large->channels + small->channels) * KEEL_WINOGRAD_TERMS;
        job.wave = (keel_range){first, first + count};
        slices = keel_divide_up(count, job.slice);
        keel_cpu_run(cpu, keel_smaller(spreading, work), count, 1, spread_wave, &job);
        keel_cpu_run(cpu, work, slices * job.blocks, 1, run_blocks, &job);
        keel_add_slices(cpu, KEEL_F32, keel_cpu_address(&job.total), (char *)job.partials,
                        slices - 1, weights);
    }
    return !atomic_load(&job.is_spoilt);
}

/* Attention over as many keys as stay in the cache. A vector's lanes are queries, so the softmax
 * sums nothing across lanes, and only the queries are transposed. Scores have a row for each key.
 *
 * A panel of queries meets only the keys that one of them sees, so causal attention does little
 * more than half the work. The gradients of the keys and the values take a whole block at once. */
#ifndef KEEL_DEVICES_CPU_KERNELS_QUERY_LANES_H
#define KEEL_DEVICES_CPU_KERNELS_QUERY_LANES_H

#include "devices/cpu/kernels/bundles.h"
#include "devices/cpu/kernels/random.h"
#include "devices/cpu/kernels/tile.h"

enum {
    PANEL_QUERIES =
        TILE_VECTORS * LANES < 2 * KEEL_MAX_LANES ? TILE_VECTORS * LANES : 2 * KEEL_MAX_LANES
};

/* Some queries of the block, the keys that any of them sees, and their corner of the scores. */
typedef struct query_panel {
    const keel_lane_attention *job;
    keel_range queries, keys;
    real *scores, *gradients;
} query_panel;

static keel_rows rows_from(keel_rows rows, int64_t first) {
    return (keel_rows){(real *)rows.data + first * rows.stride, rows.stride};
}

/* A whole product by matmul's tile, in strips of nearly its height that each fetch a little of what
 * is coming. */
static __attribute__((noinline)) void multiply_by_strips(keel_strip *strip, keel_coming *coming) {
    for (int64_t left = strip->rows; left > 0; left -= strip->rows) {
        while (coming->count > 0 && coming->operands[coming->count - 1].runs_left == 0)
            coming->count--;
        strip->lookahead = coming->count > 0 ? &coming->operands[coming->count - 1] : NULL;
        strip->rows = left <= TILE_ROWS       ? left
                      : left % TILE_ROWS == 0 ? TILE_ROWS
                                              : keel_smaller((left + 1) / 2, TILE_ROWS - 1);
        multiply_reals(strip);
        strip->a = (const real *)strip->a + strip->rows * strip->a_stride;
        strip->c = (real *)strip->c + strip->rows * strip->c_stride;
    }
}

/* Up to LANES rows to a vector for each column, in whole squares. The last row fills any others. */
static __attribute__((noinline)) void turn_rows(keel_rows to, keel_rows from, int64_t rows,
                                                int64_t width) {
    for (int64_t first = 0; first < width; first += LANES) {
        vec lines[LANES];
        const real *source = (const real *)from.data + first;
        const int64_t lanes = keel_smaller(LANES, width - first);
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++) {
            lines[row] = vec_load_first(source, lanes);
            source += row + 1 < rows ? from.stride : 0;
        }
        vec_transpose(lines);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            vec_store((real *)to.data + (first + i) * to.stride, lines[i]);
    }
}

/* For each of the keys or values, its products with the queries or with their gradients. */
static void meet(real *products, const query_panel *at, keel_rows of_keys, keel_rows of_queries) {
    const keel_lane_attention *job = at->job;
    const int64_t count = at->queries.end - at->queries.begin;
    _Alignas(KEEL_CACHE_LINE) real turned[KEEL_LANE_WIDTH * PANEL_QUERIES];
    for (int64_t first = 0; first < count; first += LANES)
        turn_rows((keel_rows){turned + first, PANEL_QUERIES},
                  rows_from(of_queries, at->queries.begin + first), count - first, job->width);
    multiply_by_strips(&(keel_strip){.a = rows_from(of_keys, at->keys.begin).data,
                                     .b = turned,
                                     .c = products,
                                     .a_stride = of_keys.stride,
                                     .b_stride = PANEL_QUERIES,
                                     .c_stride = job->stride,
                                     .rows = at->keys.end - at->keys.begin,
                                     .columns = keel_round_up(count, LANES),
                                     .words = job->width},
                       job->coming);
}

/* Each query's sum of the rows of the keys or the values, by those weights. */
static void sum_by_query(const query_panel *at, const real *weights, keel_rows of_keys) {
    const keel_lane_attention *job = at->job;
    multiply_by_strips(&(keel_strip){.a = weights,
                                     .b = rows_from(of_keys, at->keys.begin).data,
                                     .c = rows_from(job->results[0], at->queries.begin).data,
                                     .a_stride = 1,
                                     .a_step = job->stride,
                                     .b_stride = of_keys.stride,
                                     .c_stride = job->results[0].stride,
                                     .rows = at->queries.end - at->queries.begin,
                                     .columns = job->width,
                                     .words = at->keys.end - at->keys.begin},
                       job->coming);
}

/* For keys that no query before `first` sees. */
static void add_by_key(const keel_lane_attention *job, keel_rows total, const real *weights,
                       keel_rows of_queries, keel_range keys, int64_t first) {
    multiply_by_strips(&(keel_strip){.a = weights + keys.begin * job->stride + first,
                                     .b = rows_from(of_queries, first).data,
                                     .c = rows_from(total, keys.begin).data,
                                     .a_stride = job->stride,
                                     .b_stride = of_queries.stride,
                                     .c_stride = total.stride,
                                     .rows = keys.end - keys.begin,
                                     .columns = job->width,
                                     .words = job->query_count - first,
                                     .accumulate = true},
                       job->coming);
}

/* Scales one vector's scores, hides those that are not seen, and returns the largest. */
static vec prepare_scores(const query_panel *at, real *scores, int64_t first) {
    const keel_lane_attention *job = at->job;
    real begins[LANES], ends[LANES];
    keel_range common = at->keys;
    for (int64_t lane = 0; lane < LANES; lane++) {
        keel_range seen = job->seen[keel_smaller(first + lane, at->queries.end - 1)];
        begins[lane] = (real)seen.begin;
        ends[lane] = (real)seen.end;
        common =
            (keel_range){keel_larger(common.begin, seen.begin), keel_smaller(common.end, seen.end)};
    }
    const vec hidden = vec_splat(-INFINITY), scale = vec_splat((real)job->scale);
    const uint8_t *shown = job->mask;
    vec top = hidden;
    for (int64_t key = at->keys.begin, end = at->keys.end, stride = job->stride; key < end;
         key++, scores += stride) {
        vec x = vec_load(scores) * scale;
        if (shown && !shown[key])
            x = hidden;
        if (key < common.begin || key >= common.end) {
            vec place = vec_splat((real)key);
            x = vec_select(vec_less(place, vec_load(ends)), x, hidden);
            x = vec_select(vec_less(place, vec_load(begins)), hidden, x);
        }
        vec_store(scores, x);
        top = vec_larger(x, top);
    }
    return vec_select(vec_equal(top, hidden), vec_splat(0), top);
}

/* Returns what makes probabilities of them. A NaN that the largest score passes over still reaches
 * the sum. */
static vec exponentiate_scores(real *scores, int64_t count, int64_t stride, vec top) {
    vec sum = vec_splat(0), zero = vec_splat(0);
    for (int64_t key = count; key % BUNDLE != 0; key++)
        vec_store(scores + key * stride, vec_splat(-INFINITY));
    for (int64_t key = 0; key < count; key += BUNDLE, scores += BUNDLE * stride) {
        vec terms[BUNDLE];
        EACH_OF_BUNDLE(terms[j] = vec_load(scores + j * stride) - top);
        decays(terms);
        EACH_OF_BUNDLE(vec_store(scores + j * stride, terms[j]), sum += terms[j]);
    }
    return vec_select(vec_equal(sum, zero), zero, 1 / sum);
}

/* What dropout multiplies one vector's probabilities by, from the panel's first key on. */
static const vec *find_kept(const query_panel *at, int64_t first) {
    const keel_lane_attention *job = at->job;
    const int64_t queries = keel_smaller(LANES, at->queries.end - first),
                  begin = job->first_key + at->keys.begin, end = job->first_key + at->keys.end;
    const uint32_t threshold = (uint32_t)(job->dropout * 0x1p32);
    real rows[LANES][KEEL_PHILOX_WORDS], factor = (real)(1 / (1 - job->dropout));
    vec *kept = job->kept;
    for (int64_t key = begin - begin % KEEL_PHILOX_WORDS; key < end;
         key += KEEL_PHILOX_WORDS, kept += KEEL_PHILOX_WORDS) {
        uint32_t words[LANES][KEEL_PHILOX_WORDS];
        draw_groups(
            *words, job->seed, job->stream,
            (uint64_t)(job->first_group + first * job->groups_per_query + key / KEEL_PHILOX_WORDS),
            (uint64_t)job->groups_per_query, queries);
        const int64_t from = keel_larger(begin - key, 0) / KEEL_MAX_LANES * KEEL_MAX_LANES,
                      to = keel_smaller(end - key, KEEL_PHILOX_WORDS);
        for (int64_t query = 0; query < queries; query++)
            for (int64_t start = from; start < to; start += KEEL_MAX_LANES)
#pragma GCC unroll 1
                for (int64_t i = 0; i < KEEL_MAX_LANES; i++)
                    rows[query][start + i] = words[query][start + i] >= threshold ? factor : 0;
        turn_rows((keel_rows){kept + from, LANES}, (keel_rows){*rows + from, KEEL_PHILOX_WORDS},
                  queries, to - from);
    }
    return (vec *)job->kept + begin % KEEL_PHILOX_WORDS;
}

static __attribute__((noinline)) void round_scores(keel_dtype precision, real *scores,
                                                   int64_t count, int64_t stride) {
    for (int64_t key = 0; precision == KEEL_BF16 && key < count; key++)
        vec_store(scores + key * stride, vec_round_bf16(vec_load(scores + key * stride)));
    for (int64_t key = 0; precision == KEEL_F16 && key < count; key++)
        vec_store(scores + key * stride, vec_round_f16(vec_load(scores + key * stride)));
}

/* With g as the gradient of the probabilities p, that of the scores is p (g - g . p). */
static void weigh_vector(const query_panel *at, int64_t first) {
    const keel_lane_attention *job = at->job;
    const int64_t count = at->keys.end - at->keys.begin, stride = job->stride;
    real *scores = at->scores + (first - at->queries.begin),
         *gradients = at->gradients + (first - at->queries.begin);
    const vec factor =
                  exponentiate_scores(scores, count, stride, prepare_scores(at, scores, first)),
              scale = vec_splat((real)job->scale), one = vec_splat(1);
    const vec *kept = job->dropout > 0 ? find_kept(at, first) : &one;
    const int64_t kept_step = job->dropout > 0;
    for (int64_t key = 0; !job->given.data && key < count; key++)
        vec_store(scores + key * stride,
                  vec_load(scores + key * stride) * factor * kept[key * kept_step]);
    if (job->given.data) {
        vec along = vec_splat(0);
        for (int64_t key = 0; key < count; key++)
            along += vec_load(gradients + key * stride) * kept[key * kept_step] *
                     (vec_load(scores + key * stride) * factor);
        for (int64_t key = 0; key < count; key++) {
            vec probability = vec_load(scores + key * stride) * factor,
                gradient = vec_load(gradients + key * stride) * kept[key * kept_step];
            vec_store(scores + key * stride, probability * kept[key * kept_step]);
            vec_store(gradients + key * stride, probability * (gradient - along) * scale);
        }
        round_scores(job->precision, gradients, count, stride);
    }
    round_scores(job->precision, scores, count, stride);
}

static query_panel panel_at(const keel_lane_attention *job, int64_t first) {
    query_panel at = {.job = job,
                      .queries = {first, keel_smaller(first + PANEL_QUERIES, job->query_count)},
                      .keys = job->seen[first]};
    for (int64_t query = first + 1; query < at.queries.end; query++)
        at.keys = (keel_range){keel_smaller(at.keys.begin, job->seen[query].begin),
                               keel_larger(at.keys.end, job->seen[query].end)};
    int64_t corner = job->given.data ? at.keys.begin * job->stride + first : 0;
    at.scores = (real *)job->scores + corner;
    at.gradients = (real *)job->gradients + corner;
    return at;
}

static void clear_scores(const query_panel *at, keel_range keys) {
    const keel_lane_attention *job = at->job;
    for (int64_t key = keys.begin; key < keys.end; key++)
        for (int64_t query = at->queries.begin; query < at->queries.end; query += LANES) {
            vec_store((real *)job->scores + key * job->stride + query, vec_splat(0));
            vec_store((real *)job->gradients + key * job->stride + query, vec_splat(0));
        }
}

static void attend_by_lane(const keel_lane_attention *job) {
    int64_t reached[KEEL_QUERY_BLOCK / PANEL_QUERIES + 1] = {0}, panels = 0;
    for (int64_t first = 0; first < job->query_count; first += PANEL_QUERIES) {
        query_panel at = panel_at(job, first);
        meet(at.scores, &at, job->keys, job->queries);
        if (job->given.data)
            meet(at.gradients, &at, job->values, job->given);
        for (int64_t query = first; query < at.queries.end; query += LANES)
            weigh_vector(&at, query);
        if (!job->given.data) {
            sum_by_query(&at, at.scores, job->values);
            continue;
        }
        sum_by_query(&at, at.gradients, job->keys);
        clear_scores(&at, (keel_range){0, at.keys.begin});
        clear_scores(&at, (keel_range){at.keys.end, reached[panels]});
        reached[panels + 1] = keel_larger(reached[panels], at.keys.end);
        panels++;
    }
    for (int64_t panel = 0; panel < panels; panel++) {
        keel_range fresh = {reached[panel], reached[panel + 1]};
        add_by_key(job, job->results[1], job->gradients, job->queries, fresh,
                   panel * PANEL_QUERIES);
        add_by_key(job, job->results[2], job->scores, job->given, fresh, panel * PANEL_QUERIES);
    }
}

#endif

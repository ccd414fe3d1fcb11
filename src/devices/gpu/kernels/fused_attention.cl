/* Attention whose scores never leave the registers, as in FlashAttention. CUDA alone.
 *
 * The gradient is two kernels, one for each side, so that nothing needs atomics and a run repeats bit for
 * bit. That of the queries comes first, and leaves two `notes` for each query: the logarithm of its
 * softmax's sum, and the mean of its probabilities' gradients. Scores and logarithms are to base 2. */
#include "philox.cl"
#include "tensor_cores.cl"

#define OWN (GROUP / 2)
#define ROWS(tensor, time, head) tensor + batch * tensor##_batch + (time) * tensor##_time + (head) * tensor##_head
#define SPAN(tensor, time, head, count) ROWS(tensor, time, head), tensor##_time, (count) - (time), (int)width
#define EACH_SUM UNROLL for (int n = 0; n < TILE / 8; n++) UNROLL for (int e = 0; e < 4; e++)
#define EACH_HALF UNROLL for (int half = 0; half < 2; half++)
#define OTHER (other + n * 8 + PAIR + e % 2)

/* How many keys a query sees, and what dropout makes of a probability. */
#define SEEN(query) (causal ? min((query) + 1 + keys - queries, keys) : keys)
#define IS_SEEN(query, key) ((key) < SEEN(query) && (!mask_given || mask[batch * keys + (key)]))
#define KEPT(query, key) \
    (!random_given ? 1 : WORD((((ulong)batch * heads + head) * queries + (query)) * ((keys + 63) / 64 * 64) + (key)) >= threshold ? gain : 0)

FUNCTION float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#ifndef KERNEL_attention_keys
/* Runs the statements for each tile of keys that the warp sees, with its `scores`. The next tile arrives
 * meanwhile. */
#define EACH_TILE(...) \
    for (place other = -TILE, side = 1; other < end; other += TILE, side ^= 1) { \
        await_tiles(); \
        if (other + TILE < end) { \
            fetch_tile(key_tiles[side ^ 1], SPAN(k, other + TILE, head / group, keys)); \
            fetch_tile(value_tiles[side ^ 1], SPAN(v, other + TILE, head / group, keys)); \
        } \
        if (other < 0 || other >= SEEN(warp_first + 15) || warp_first >= queries) \
            continue; \
        tile_sums scores; \
        multiply_across(scores, own_queries, key_tiles[side]); \
        EACH_SUM scores[n][e] *= score_scale; \
        if (mask_given || other + TILE > SEEN(warp_first)) \
            EACH_SUM scores[n][e] = IS_SEEN(first + OWN_ROW(e), OTHER) ? scores[n][e] : -INFINITY; \
        __VA_ARGS__ \
    }

/* Turns scores into powers, relative to the largest so far, and adds them to the thread's share of the
 * totals. `fading` is the factor for what was relative to the largest before. */
FUNCTION void exponentiate(tile_sums scores, float largest[2], float total[2], float fading[2]) {
    float top[2] = {largest[0], largest[1]}, shift[2];
    EACH_SUM top[e / 2] = fmaxf(top[e / 2], scores[n][e]);
    EACH_HALF {
        top[half] = row_largest(top[half]);
        shift[half] = top[half] == -INFINITY ? 0 : top[half];
        fading[half] = power_of_two(largest[half] - shift[half]);
        largest[half] = top[half];
        total[half] *= fading[half];
    }
    EACH_SUM total[e / 2] += scores[n][e] = power_of_two(scores[n][e] - shift[e / 2]);
}

/* The last queries see the most, so they start first. */
KERNEL run(PARAMETERS) {
    SHARED __align__(16) tile key_tiles[2], value_tiles[2];
    BEGIN;
    const place head = GROUP_NUMBER % heads, batch = GROUP_NUMBER / heads % batches;
    const place first = ((queries - 1) / OWN - GROUP_NUMBER / heads / batches) * OWN, warp_first = first + LANE / 32 * 16;
    const place end = SEEN(first + OWN - 1);
    own_rows own_queries;
    load_own(own_queries, SPAN(q, first, head, queries));
    row_sums sums = {{0}};
    float largest[2] = {-INFINITY, -INFINITY}, total[2] = {0}, fading[2];
#ifdef KERNEL_attention
    EACH_TILE(
        exponentiate(scores, largest, total, fading);
        EACH_SUM scores[n][e] *= KEPT(first + OWN_ROW(e), OTHER);
        UNROLL for (int i = 0; i < WIDTH / 2; i++) sums[i / 4][i % 4] *= fading[i % 4 / 2];
        multiply_along(sums, scores, value_tiles[side]);)
    EACH_HALF {
        total[half] = row_total(total[half]);
        total[half] = total[half] == 0 ? 0 : 1 / total[half];
    }
    UNROLL for (int i = 0; i < WIDTH / 2; i++) sums[i / 4][i % 4] *= total[i % 4 / 2];
#else
    own_rows own_gradients;
    load_own(own_gradients, SPAN(gradient, first, head, queries));
    tile_sums gradients;
    float mean[2] = {0};
    EACH_TILE(
        exponentiate(scores, largest, total, fading);
        multiply_across(gradients, own_gradients, value_tiles[side]);
        EACH_HALF mean[half] *= fading[half];
        EACH_SUM mean[e / 2] += scores[n][e] * gradients[n][e] * KEPT(first + OWN_ROW(e), OTHER);)
    EACH_HALF {
        total[half] = row_total(total[half]);
        mean[half] = row_total(mean[half]) / (total[half] == 0 ? 1 : total[half]);
        total[half] = total[half] == 0 ? INFINITY : largest[half] + log2f(total[half]);
        place query = first + OWN_ROW(2 * half);
        if (PAIR == 0 && query < queries)
            ((float2 *)notes)[(batch * heads + head) * queries + query] = make_float2(total[half], mean[half]);
    }
    EACH_TILE(
        multiply_across(gradients, own_gradients, value_tiles[side]);
        EACH_SUM gradients[n][e] =
            power_of_two(scores[n][e] - total[e / 2]) * (gradients[n][e] * KEPT(first + OWN_ROW(e), OTHER) - mean[e / 2]) * scale;
        multiply_along(sums, gradients, key_tiles[side]);)
#endif
    STORE_OWN(ROWS(result, first, head), result_time, queries - first, sums);
}
#else
/* Here a warp's own rows are keys, and the tiles are the queries of each head of the group in turn. */
KERNEL run(PARAMETERS) {
    SHARED __align__(16) tile query_tiles[2], gradient_tiles[2];
    SHARED float2 tile_notes[2][TILE];
    BEGIN;
    const place key_heads = heads / group, key_head = GROUP_NUMBER % key_heads, batch = GROUP_NUMBER / key_heads % batches;
    const place first = GROUP_NUMBER / key_heads / batches * OWN, warp_first = first + LANE / 32 * 16;
    const place begin = causal ? max(first + queries - keys, (place)0) : 0;
    own_rows own_keys, own_values;
    load_own(own_keys, SPAN(k, first, key_head, keys));
    load_own(own_values, SPAN(v, first, key_head, keys));
    row_sums of_keys = {{0}}, of_values = {{0}};
    for (place head = key_head * group; head < (key_head + 1) * group; head++) {
        for (place other = begin - TILE, side = 1; other < queries; other += TILE, side ^= 1) {
            await_tiles();
            const place next = other + TILE;
            if (next < queries) {
                fetch_tile(query_tiles[side ^ 1], SPAN(q, next, head, queries));
                fetch_tile(gradient_tiles[side ^ 1], SPAN(gradient, next, head, queries));
            }
            float2 next_notes = make_float2(INFINITY, 0);
            if (LANE < TILE && next + LANE < queries)
                next_notes = ((const float2 *)notes)[(batch * heads + head) * queries + next + LANE];
            if (other >= begin && warp_first < SEEN(other + TILE - 1)) {
                tile_sums scores, gradients;
                multiply_across(scores, own_keys, query_tiles[side]);
                EACH_SUM scores[n][e] = power_of_two(scores[n][e] * score_scale - tile_notes[side][OTHER - other].x);
                if (mask_given || warp_first + 16 > SEEN(other))
                    EACH_SUM scores[n][e] = IS_SEEN(OTHER, first + OWN_ROW(e)) ? scores[n][e] : 0;
                multiply_across(gradients, own_values, gradient_tiles[side]);
                EACH_SUM {
                    float kept = KEPT(OTHER, first + OWN_ROW(e));
                    gradients[n][e] = scores[n][e] * (gradients[n][e] * kept - tile_notes[side][OTHER - other].y) * scale;
                    scores[n][e] *= kept;
                }
                multiply_along(of_values, scores, gradient_tiles[side]);
                multiply_along(of_keys, gradients, query_tiles[side]);
            }
            if (LANE < TILE)
                tile_notes[side ^ 1][LANE] = next_notes;
        }
    }
    STORE_OWN(ROWS(result, first, key_head), result_time, keys - first, of_keys);
    STORE_OWN(ROWS(value_result, first, key_head), value_result_time, keys - first, of_values);
}
#endif

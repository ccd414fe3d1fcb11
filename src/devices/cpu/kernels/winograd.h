/* The transforms of Winograd's convolution F(4 x 4, 3 x 3), with a vector along the channels.
 *
 * In one dimension, 4 results of a 3-tap filter g over 6 values d are A (G g * B d). G evaluates g
 * as a polynomial at the points 0, a, -a, b, -b and infinity; A and B follow from those points. In
 * two, each is applied down the columns and then along the rows. The gradient of g is G' (A' y * B
 * d). The usual points, 1 and 2, would give twice the error. */
#ifndef KEEL_DEVICES_CPU_KERNELS_WINOGRAD_H
#define KEEL_DEVICES_CPU_KERNELS_WINOGRAD_H

#include "devices/cpu/kernels/lanes.h"

#define POINT_A 0.625
#define POINT_B 1.5
#define SQUARE_A (POINT_A * POINT_A)
#define SQUARE_B (POINT_B * POINT_B)
/* Lagrange's denominators. They go into A, where they cost less than in G. */
#define SCALE_0 (1 / (SQUARE_A * SQUARE_B))
#define SCALE_A (1 / (2 * SQUARE_A * (SQUARE_A - SQUARE_B)))
#define SCALE_B (1 / (2 * SQUARE_B * (SQUARE_B - SQUARE_A)))

enum {
    SIDE = KEEL_WINOGRAD_SIDE,
    RESULT_SIDE = KEEL_WINOGRAD_RESULTS,
    FILTER_SIDE = 3,
    FILTER_TAPS = FILTER_SIDE * FILTER_SIDE,
    /* Those that go through transposed squares of vectors. Any other goes lane by lane. */
    SQUARED_TAPS = (int)LANES > FILTER_TAPS ? FILTER_TAPS : FILTER_TAPS - 1,
    TAPS_OF_A_SQUARE = (int)LANES > FILTER_TAPS ? FILTER_TAPS : (int)LANES
};

INLINE vec times(double factor, vec x) {
    return x * (real)factor;
}

INLINE vec add_times(vec sum, double factor, vec x) {
    return vec_fma(x, vec_splat((real)factor), sum);
}

/* A polynomial's values at a point and at its opposite, from its even and odd parts. */
INLINE void at_both_signs(vec *terms, vec even, double point, vec odd) {
    terms[0] = add_times(even, point, odd);
    terms[1] = add_times(even, -point, odd);
}

INLINE void times_b(vec *terms, const vec *d) {
    terms[0] = add_times(add_times(d[4], -SQUARE_A - SQUARE_B, d[2]), SQUARE_A * SQUARE_B, d[0]);
    at_both_signs(terms + 1, add_times(d[4], -SQUARE_B, d[2]), POINT_A,
                  add_times(d[3], -SQUARE_B, d[1]));
    at_both_signs(terms + 3, add_times(d[4], -SQUARE_A, d[2]), POINT_B,
                  add_times(d[3], -SQUARE_A, d[1]));
    terms[5] = add_times(add_times(d[5], -SQUARE_A - SQUARE_B, d[3]), SQUARE_A * SQUARE_B, d[1]);
}

INLINE void times_g(vec *terms, const vec *g) {
    terms[0] = g[0];
    at_both_signs(terms + 1, add_times(g[0], SQUARE_A, g[2]), POINT_A, g[1]);
    at_both_signs(terms + 3, add_times(g[0], SQUARE_B, g[2]), POINT_B, g[1]);
    terms[5] = g[2];
}

INLINE void times_g_transposed(vec *g, const vec *terms) {
    vec even_a = terms[1] + terms[2], even_b = terms[3] + terms[4];
    g[0] = terms[0] + even_a + even_b;
    g[1] = add_times(times(POINT_A, terms[1] - terms[2]), POINT_B, terms[3] - terms[4]);
    g[2] = add_times(add_times(terms[5], SQUARE_A, even_a), SQUARE_B, even_b);
}

INLINE void times_a(vec *y, const vec *terms) {
    vec even_a = times(SCALE_A, terms[1] + terms[2]), even_b = times(SCALE_B, terms[3] + terms[4]);
    vec odd_a = times(SCALE_A * POINT_A, terms[1] - terms[2]), odd_b = terms[3] - terms[4];
    y[0] = add_times(even_a + even_b, SCALE_0, terms[0]);
    y[1] = add_times(odd_a, SCALE_B * POINT_B, odd_b);
    y[2] = add_times(times(SQUARE_A, even_a), SQUARE_B, even_b);
    y[3] = add_times(add_times(terms[5], SQUARE_A, odd_a), SCALE_B * POINT_B * SQUARE_B, odd_b);
}

INLINE void times_a_transposed(vec *terms, const vec *y) {
    terms[0] = times(SCALE_0, y[0]);
    at_both_signs(terms + 1, times(SCALE_A, add_times(y[0], SQUARE_A, y[2])), SCALE_A * POINT_A,
                  add_times(y[1], SQUARE_A, y[3]));
    at_both_signs(terms + 3, times(SCALE_B, add_times(y[0], SQUARE_B, y[2])), SCALE_B * POINT_B,
                  add_times(y[1], SQUARE_B, y[3]));
    terms[5] = y[3];
}

/* Applies a transform of `from` values to `to` on both axes. `read` gives the vector number `at` of
 * the square, and the statements take `result` number `at`. */
#define ON_BOTH_AXES(transform, from, to, read, ...)                                               \
    do {                                                                                           \
        vec halfway[to][from], taken[from], made[to];                                              \
        EACH_BELOW(x, from) {                                                                      \
            EACH_BELOW(y, from) {                                                                  \
                const int64_t at = y * (from) + x;                                                 \
                taken[y] = read;                                                                   \
            }                                                                                      \
            transform(made, taken);                                                                \
            EACH_BELOW(y, to) {                                                                    \
                halfway[y][x] = made[y];                                                           \
            }                                                                                      \
        }                                                                                          \
        EACH_BELOW(y, to) {                                                                        \
            transform(made, halfway[y]);                                                           \
            EACH_BELOW(x, to) {                                                                    \
                const int64_t at = y * (to) + x;                                                   \
                const vec result = made[x];                                                        \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static void spread_inputs(const keel_winograd_tile *tile) {
    const int64_t plane = tile->terms.plane, first = tile->first;
    for (int64_t i = 0; i < tile->channels; i += LANES) {
        real *term = (real *)tile->terms.data + i;
        ON_BOTH_AXES(times_b, SIDE, SIDE, vec_load((real *)tile->pixels[at] + first + i),
                     vec_store(term + at * plane, result));
    }
}

static void spread_gradients(const keel_winograd_tile *tile) {
    const int64_t plane = tile->terms.plane, first = tile->first;
    for (int64_t i = 0; i < tile->channels; i += LANES) {
        real *term = (real *)tile->terms.data + i;
        ON_BOTH_AXES(times_a_transposed, RESULT_SIDE, SIDE,
                     vec_load((real *)tile->pixels[at] + first + i),
                     vec_store(term + at * plane, result));
    }
}

/* Zero times a value is NaN unless that is finite. */
static bool collect_results(const keel_winograd_tile *tile, const void *biases) {
    const int64_t plane = tile->terms.plane;
    vec checks[RESULT_SIDE] = {0};
    for (int64_t i = 0; i < tile->channels; i += LANES) {
        const real *term = (real *)tile->terms.data + i;
        vec bias = vec_load((const real *)biases + i);
        ON_BOTH_AXES(times_a, SIDE, RESULT_SIDE, vec_load(term + at * plane),
                     vec_store((real *)tile->pixels[at] + i, result + bias),
                     checks[y] = add_times(checks[y], 0, result));
    }
    return vec_sum(checks[0] + checks[1] + checks[2] + checks[3]) == 0;
}

/* The taps of a filter lie together, so a lane for each filter takes a transposition. */
INLINE void read_filters(vec *taps, const real *filters, int64_t stride) {
#pragma GCC unroll 8
    for (int64_t first = 0; first < SQUARED_TAPS; first += LANES) {
        vec rows[LANES];
        EACH_BELOW(lane, LANES) {
            rows[lane] = load(filters + lane * stride + first, TAPS_OF_A_SQUARE);
        }
        vec_transpose(rows);
        EACH_BELOW(tap, TAPS_OF_A_SQUARE) {
            taps[first + tap] = rows[tap];
        }
    }
    if (SQUARED_TAPS < FILTER_TAPS)
        taps[FILTER_TAPS - 1] = vec_gather(filters + FILTER_TAPS - 1, stride);
}

INLINE void write_filters(real *filters, const vec *taps) {
#pragma GCC unroll 8
    for (int64_t first = 0; first < SQUARED_TAPS; first += LANES) {
        vec rows[LANES] = {0};
        EACH_BELOW(tap, TAPS_OF_A_SQUARE) {
            rows[tap] = taps[first + tap];
        }
        vec_transpose(rows);
        EACH_BELOW(lane, LANES) {
            store(filters + lane * FILTER_TAPS + first, rows[lane], TAPS_OF_A_SQUARE);
        }
    }
    real last[LANES];
    vec_store(last, taps[FILTER_TAPS - 1]);
    for (int64_t lane = 0; SQUARED_TAPS < FILTER_TAPS && lane < LANES; lane++)
        filters[lane * FILTER_TAPS + SQUARED_TAPS] = last[lane];
}

static void spread_filters(const keel_winograd_filters *given) {
    const keel_winograd_filters job = *given;
    const int64_t panel = (int64_t)TILE_VECTORS * LANES, plane = job.terms.plane;
    for (int64_t row = 0; row < job.rows; row++) {
        for (int64_t column = 0; column < job.columns; column += LANES) {
            int64_t first = column / panel * panel;
            real *term = (real *)job.terms.data + first * job.rows +
                         row * keel_smaller(panel, job.columns - first) + column - first;
            vec taps[FILTER_TAPS];
            read_filters(taps, (real *)job.data + row * job.row_stride + column * job.column_stride,
                         job.column_stride);
            if (job.is_flipped) {
                EACH_BELOW(tap, FILTER_TAPS / 2) {
                    vec first_tap = taps[tap];
                    taps[tap] = taps[FILTER_TAPS - 1 - tap];
                    taps[FILTER_TAPS - 1 - tap] = first_tap;
                }
            }
            ON_BOTH_AXES(times_g, FILTER_SIDE, SIDE, taps[at],
                         vec_store(term + at * plane, result));
        }
    }
}

static bool collect_filters(const keel_winograd_filters *given) {
    const keel_winograd_filters job = *given;
    vec checks[FILTER_SIDE] = {0};
    for (int64_t row = 0; row < job.rows; row++) {
        for (int64_t column = 0; column < job.columns; column += LANES) {
            const real *term = (real *)job.terms.data + row * job.columns + column;
            vec taps[FILTER_TAPS];
            ON_BOTH_AXES(times_g_transposed, SIDE, FILTER_SIDE,
                         vec_load(term + at * job.terms.plane), taps[at] = result,
                         checks[y] = add_times(checks[y], 0, result));
            write_filters((real *)job.data + row * job.row_stride + column * FILTER_TAPS, taps);
        }
    }
    return vec_sum(checks[0] + checks[1] + checks[2]) == 0;
}

static const keel_winograd_kernels winograd = {.spread_inputs = spread_inputs,
                                               .spread_gradients = spread_gradients,
                                               .spread_filters = spread_filters,
                                               .collect_results = collect_results,
                                               .collect_filters = collect_filters};

#endif

/* Convolution in narrow groups, down to depthwise, with a vector along the channels.
 *
 * A group's width is a power of two, so the channels of i's group are i ^ j for each `partner` j
 * below that width. A sum is kept for each of a few partners, in the lanes of its input, and moves
 * to the lanes of its result only after the last tap. So the inner loop has no shuffle. */
#ifndef KEEL_DEVICES_CPU_KERNELS_GROUPED_H
#define KEEL_DEVICES_CPU_KERNELS_GROUPED_H

#include "devices/cpu/kernels/lanes.h"

enum {
    SUM_REGISTERS = TILE_ROWS * TILE_VECTORS,
    MOST_POSITIONS = 8,
    MOST_TAPS_AT_ONCE = 9
};

/* Where the weights for the vector of inputs at `channel` and some partners start. */
INLINE real *weights_for(const keel_grouped *job, int64_t channel, int64_t partner) {
    return (real *)job->weights + (channel * job->group + partner * LANES) * job->window_taps;
}

INLINE vec to_own_lanes(int64_t partners, const vec *sums) {
    if (partners == 1)
        return sums[0];
    vec pair = sums[0] + vec_exchange(sums[1], 1);
    if (partners == 2)
        return pair;
    return pair + vec_exchange(sums[2] + vec_exchange(sums[3], 1), 2);
}

/* Adds to the totals of the results at `channel` what some partners, from that one on, give. */
INLINE void add_partners(int64_t partners, int64_t positions, const keel_grouped *job,
                         const real *const *sources, int64_t channel, int64_t partner,
                         vec *totals) {
    const int64_t input = partners == 1 && LANES > 1 ? channel : channel ^ (partner & -LANES);
    const real *weights = weights_for(job, input, partner);
    vec sums[MOST_POSITIONS][KEEL_MOST_PARTNERS];
    EACH_BELOW(i, positions * partners) {
        sums[i / partners][i % partners] = vec_splat(0);
    }
    for (const keel_tap *tap = job->taps; tap < job->taps + job->tap_count; tap++) {
        const real *weight = weights + tap->number * partners * LANES;
        vec inputs[MOST_POSITIONS];
        EACH_BELOW(i, positions) {
            inputs[i] = vec_load(sources[i] + (tap->offset + input));
        }
        EACH_BELOW(j, partners) {
            EACH_BELOW(i, positions) {
                sums[i][j] = vec_fma_into(inputs[i], vec_load(weight + j * LANES), sums[i][j]);
            }
        }
    }
    EACH_BELOW(i, positions) {
        vec sum = to_own_lanes(partners, sums[i]);
        if (partners == KEEL_MOST_PARTNERS && partner % LANES != 0)
            sum = vec_exchange(sum, (int)(partner % LANES));
        totals[i] += sum;
    }
}

/* The last position stands in for those past the end. */
INLINE void convolve_groups_with(int64_t partners, const keel_grouped *given) {
    const keel_grouped job = *given;
    const int64_t positions = keel_smaller(SUM_REGISTERS / partners, MOST_POSITIONS);
    for (int64_t row = 0, column = 0, left = job.rows * job.columns; left > 0;) {
        const real *sources[MOST_POSITIONS];
        real *results[MOST_POSITIONS];
        EACH_BELOW(i, positions) {
            sources[i] =
                (const real *)job.source + row * job.source_steps[0] + column * job.source_steps[1];
            results[i] =
                (real *)job.result + row * job.result_steps[0] + column * job.result_steps[1];
            if (--left > 0 && ++column == job.columns) {
                column = 0;
                row++;
            }
        }
        for (int64_t channel = 0; channel < job.channels; channel += LANES) {
            vec totals[MOST_POSITIONS];
            EACH_BELOW(i, positions) {
                totals[i] = vec_load((const real *)job.biases + channel);
            }
            for (int64_t partner = 0; partner < job.group; partner += partners)
                add_partners(partners, positions, &job, sources, channel, partner, totals);
            EACH_BELOW(i, positions) {
                vec_store(results[i] + channel, totals[i]);
            }
        }
    }
}

/* For some taps from `first` on, where the last stands in for those past the end. */
INLINE void add_weights(int64_t partners, int64_t taps, const keel_grouped *job, int64_t channel,
                        int64_t partner, int64_t first) {
    real *weights[MOST_TAPS_AT_ONCE];
    int64_t offsets[MOST_TAPS_AT_ONCE];
    vec sums[MOST_TAPS_AT_ONCE][KEEL_MOST_PARTNERS];
    EACH_BELOW(i, taps) {
        const keel_tap *tap = job->taps + keel_smaller(first + i, job->tap_count - 1);
        offsets[i] = tap->offset;
        weights[i] = weights_for(job, channel, partner) + tap->number * partners * LANES;
        EACH_BELOW(j, partners) {
            sums[i][j] = vec_load(weights[i] + j * LANES);
        }
    }
    for (int64_t row = 0; row < job->rows; row++) {
        const real *source = (const real *)job->source + row * job->source_steps[0] + channel,
                   *result = (const real *)job->result + row * job->result_steps[0] +
                             (channel ^ (partner & -LANES));
        for (int64_t column = 0; column < job->columns;
             column++, source += job->source_steps[1], result += job->result_steps[1]) {
            vec gradient = vec_load(result);
            if (partners == KEEL_MOST_PARTNERS)
                gradient = vec_exchange(gradient, (int)(partner % LANES));
            /* In the order of Gray's code, so that one exchange leads to the next partner. */
            EACH_BELOW(step, partners) {
                const int64_t j = step ^ step >> 1;
                if (step > 0)
                    gradient = vec_exchange(gradient, step == 2 ? 2 : 1);
                EACH_BELOW(i, taps) {
                    sums[i][j] = vec_fma_into(vec_load(source + offsets[i]), gradient, sums[i][j]);
                }
            }
        }
    }
    EACH_BELOW(i, taps) {
        EACH_BELOW(j, partners) {
            vec_store(weights[i] + j * LANES, sums[i][j]);
        }
    }
}

INLINE void sum_group_weights_with(int64_t partners, const keel_grouped *given) {
    const keel_grouped job = *given;
    const int64_t taps = partners == 1 ? MOST_TAPS_AT_ONCE : partners == 2 ? 5 : 3;
    for (int64_t channel = 0; channel < job.channels; channel += LANES)
        for (int64_t partner = 0; partner < job.group; partner += partners)
            for (int64_t first = 0; first < job.tap_count; first += taps)
                add_weights(partners, taps, &job, channel, partner, first);
}

#define WITH_PARTNERS(function, job)                                                               \
    (LANES == 1 || (job)->group == 1 ? function(1, job)                                            \
     : (job)->group == 2             ? function(2, job)                                            \
                                     : function(KEEL_MOST_PARTNERS, job))

static void convolve_groups(const keel_grouped *job) {
    WITH_PARTNERS(convolve_groups_with, job);
}

static void sum_group_weights(const keel_grouped *job) {
    WITH_PARTNERS(sum_group_weights_with, job);
}

#endif

/* A program whose results are folded. The first half of the axes is kept, and the second reduced.
 *
 * A thread's fours lie on whichever side is contiguous, and so do its neighbours: ALONG the reduced
 * axes, or across four results. `results` and `length` count fours on that side. A group takes some
 * results, with `lanes` threads for each, and one of the `splits` of the length. The order is fixed. */
#define INNER (ALONG ? AXES / 2 : 0)
#define TOTALS (ALONG ? 1 : 4)
#include "fours.cl"

/* NaN beats any number, and on a tie the earlier position stays. */
FUNCTION void fold(real *total, place *position, real value, place where) {
#if SUMS
    *total += value;
#else
    bool wins = value != value ? *total == *total || where < *position
                               : (LARGEST ? value > *total : value < *total) || (value == *total && where < *position);
    *position = wins ? where : *position;
    *total = wins ? value : *total;
#endif
}

/* OpenCL compilers do best with a fixed number of barriers. */
#ifdef __CUDACC_RTC__
#define FIRST_REACH ((int)lanes / 2)
#else
#define FIRST_REACH (GROUP / 2)
#endif

#define FOLD(own, where) \
    if (k < count) \
        fold(&total[own], &position[own], CHECKS ? RESULT - RESULT : RESULT, where)

KERNEL run(PARAMETERS) {
    SHARED real totals[TOTALS][GROUP];
    SHARED place places[SUMS ? 1 : TOTALS][SUMS ? 1 : GROUP];
    SET_UP;
    int together = GROUP / (int)lanes, lane = ALONG ? LANE % (int)lanes : LANE / together;
    place split = GROUP_NUMBER % splits, number = GROUP_NUMBER / splits * together + (ALONG ? LANE / (int)lanes : LANE % together);
    bool is_live = !HALTED && number < results;
    place corner[OPERANDS] = {0}, end = (split + 1) * share < length ? (split + 1) * share : length, position[TOTALS];
#if ALONG
    const place first = number;
    const int count = 1;
    LOCATE(corner, number, 0, AXES / 2)
#else
    LOCATE_FOUR(corner, number, AXES / 2);
#endif
    real total[TOTALS];
    UNROLL for (int k = 0; k < TOTALS; k++) {
        total[k] = start;
        position[k] = (place)(~0UL >> (65 - 8 * sizeof(place)));
    }
    for (place i = split * share + lane; is_live && i < end; i += lanes) {
        place at[OPERANDS];
        UNROLL for (int operand = 0; operand < OPERANDS; operand++)
            at[operand] = corner[operand];
#if ALONG
        LOCATE_FOUR(at, i, AXES);
        RUN_FOUR(FOLD(0, earlier_given ? (place)earlier[number * axes.sizes[INNER] + first + k] : first + k))
#else
        LOCATE(at, i, AXES / 2, AXES)
        RUN_FOUR(FOLD(k, i))
#endif
    }
    UNROLL for (int k = 0; k < TOTALS; k++) {
        totals[k][LANE] = total[k];
        if (!SUMS)
            places[k][LANE] = position[k];
    }
    for (int reach = FIRST_REACH; reach > 0; reach /= 2) {
        BARRIER;
        int other = LANE + (ALONG ? reach : reach * together);
        UNROLL for (int k = 0; k < TOTALS; k++) {
            if (lane < reach && reach < lanes) {
                fold(&total[k], &position[k], totals[k][other], SUMS ? 0 : places[k][other]);
                totals[k][LANE] = total[k];
                if (!SUMS)
                    places[k][LANE] = position[k];
            }
        }
    }
    UNROLL for (int k = 0; k < TOTALS; k++) {
        if (lane == 0 && is_live && k < count && positions_given)
            positions[(first + k) * splits + split] = position[k];
        if (lane == 0 && is_live && k < count && result_given)
            STORE(result, (first + k) * splits + split, SUMS ? total[k] / divisor : total[k]);
    }
}

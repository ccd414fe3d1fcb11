/* A program whose results are folded. The first half of the axes is kept, and the second reduced.
 *
 * A thread's fours lie on whichever side is contiguous, and so do its neighbours: ALONG the reduced
 * axes, or across four results. `results` and `length` count fours on that side. A group takes some
 * results, with `lanes` threads for each, and one of the `splits` of the length. The order is fixed. */
#define INNER (ALONG ? AXES / 2 : 0)
#define TOTALS (ALONG ? 1 : 4)
#include "fours.cl"

/* Beside each total goes a note. An extreme's is its position. A sum's is the same sum in a larger unit, in
 * case a part of it overflows. */
#define UNIT 0x1p48f
#if SUMS
typedef real note;
#define FIRST_NOTE 0
#define NOTE(position) (SHRINKS ? (real)(RESULT * (1 / UNIT)) : 0)
#else
typedef place note;
#define FIRST_NOTE (place)(~0UL >> (65 - 8 * sizeof(place)))
#define NOTE(position) (position)
#endif
#define HAS_NOTES (!SUMS || SHRINKS)

/* NaN beats any number, and on a tie the earlier position stays. */
FUNCTION void fold(real *total, note *own, real value, note where) {
#if SUMS
    *total += value;
    *own += where;
#else
    bool wins = value != value ? *total == *total || where < *own
                               : (LARGEST ? value > *total : value < *total) || (value == *total && where < *own);
    *own = wins ? where : *own;
    *total = wins ? value : *total;
#endif
}

/* OpenCL compilers do best with a fixed number of barriers. */
#ifdef __CUDACC_RTC__
#define FIRST_REACH ((int)lanes / 2)
#else
#define FIRST_REACH (GROUP / 2)
#endif

#define FOLD(slot, where) \
    if (k < count) \
        fold(&total[slot], &own_notes[slot], CHECKS ? RESULT - RESULT : RESULT, where)

KERNEL run(PARAMETERS) {
    SHARED real totals[TOTALS][GROUP];
    SHARED note notes[HAS_NOTES ? TOTALS : 1][HAS_NOTES ? GROUP : 1];
    SET_UP;
    int together = GROUP / (int)lanes, lane = ALONG ? LANE % (int)lanes : LANE / together;
    place split = GROUP_NUMBER % splits, number = GROUP_NUMBER / splits * together + (ALONG ? LANE / (int)lanes : LANE % together);
    bool is_live = !HALTED && number < results;
    place corner[OPERANDS] = {0}, end = (split + 1) * share < length ? (split + 1) * share : length;
    note own_notes[TOTALS];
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
        own_notes[k] = FIRST_NOTE;
    }
    for (place i = split * share + lane; is_live && i < end; i += lanes) {
        place at[OPERANDS];
        UNROLL for (int operand = 0; operand < OPERANDS; operand++)
            at[operand] = corner[operand];
#if ALONG
        LOCATE_FOUR(at, i, AXES);
        RUN_FOUR(FOLD(0, earlier_given ? (note)earlier[number * axes.sizes[INNER] + first + k] : NOTE(first + k)))
#else
        LOCATE(at, i, AXES / 2, AXES)
        RUN_FOUR(FOLD(k, NOTE(i)))
#endif
    }
    UNROLL for (int k = 0; k < TOTALS; k++) {
        totals[k][LANE] = total[k];
        if (HAS_NOTES)
            notes[k][LANE] = own_notes[k];
    }
    for (int reach = FIRST_REACH; reach > 0; reach /= 2) {
        BARRIER;
        int other = LANE + (ALONG ? reach : reach * together);
        UNROLL for (int k = 0; k < TOTALS; k++) {
            if (lane < reach && reach < lanes) {
                fold(&total[k], &own_notes[k], totals[k][other], HAS_NOTES ? notes[k][other] : 0);
                totals[k][LANE] = total[k];
                if (HAS_NOTES)
                    notes[k][LANE] = own_notes[k];
            }
        }
    }
    UNROLL for (int k = 0; k < TOTALS; k++) {
        if (lane == 0 && is_live && k < count && noted_given)
            noted[(first + k) * splits + split] = own_notes[k];
        real value = SUMS ? total[k] / divisor : total[k];
#if SHRINKS
        value = fabs(total[k]) < INFINITY ? value : own_notes[k] / divisor * UNIT;
#endif
        if (lane == 0 && is_live && k < count && result_given)
            STORE(result, (first + k) * splits + split, value);
    }
}

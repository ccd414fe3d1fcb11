/* Gather and scatter-add. The layout's operands are the values, the indices, and the table. */
#include "layout.cl"

KERNEL run(PARAMETERS) {
    BEGIN;
#ifdef KERNEL_gather
    EACH(i, lines) {
        place at[OPERANDS] = {0};
        LOCATE(at, i, 0, AXES)
        values[at[0]] = table[at[2] + (place)indices[at[1]] * jump];
    }
#else
    /* A thread adds, in order, all that goes to its own share of one line of the table. So it needs no
     * atomics, and a run repeats bit for bit. */
    EACH(i, lines * shares) {
        place at[OPERANDS] = {0}, share = i / lines;
        LOCATE(at, i - share * lines, 0, AXES)
        for (place first = 0; first < length; first += 8) {
            place entries[8];
            UNROLL for (int k = 0; k < 8; k++)
                entries[k] = (place)indices[at[1] + min(first + k, length - 1) * index_step];
            UNROLL for (int k = 0; k < 8; k++)
                if (first + k < length && (entries[k] & (shares - 1)) == share)
                    table[at[2] + entries[k] * jump] += values[at[0] + (first + k) * value_step];
        }
    }
#endif
}

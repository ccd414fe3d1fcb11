/* An element-wise program. */
#define INNER 0
#include "fours.cl"

KERNEL run(PARAMETERS) {
    BEGIN;
    EACH(i, threads) {
        place at[OPERANDS] = {0};
        LOCATE_FOUR(at, i, AXES);
        RUN_FOUR()
    }
}

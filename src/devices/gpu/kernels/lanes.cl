/* For kernels that give each row a run of `lanes` threads, a power of two. A thread past the last row has
 * no elements, but goes through the barriers with the rest. */
#define BEGIN_ROWS \
    SHARED real shared[GROUP]; \
    SET_UP; \
    const int lane = LANE & ((int)lanes - 1); \
    const bool is_live = !HALTED && GROUP_NUMBER * (GROUP / (int)lanes) + LANE / (int)lanes < rows; \
    const place row = is_live ? GROUP_NUMBER * (GROUP / (int)lanes) + LANE / (int)lanes : 0

#define EACH_IN_ROW(i, count) for (place i = lane; is_live && i < (count); i += lanes)

FUNCTION real larger(real a, real b) {
    return a > b || a != a ? a : b;
}

/* Kahan's sum, for one thread that adds up many terms. */
FUNCTION void add_carefully(real *total, real *lost, real term) {
    real next = *total + (term - *lost);
    *lost = next - *total - (term - *lost);
    *total = next;
}

#define COMBINE(a, b) (sums ? (a) + (b) : larger(a, b))

#ifdef __CUDACC_RTC__
#define AT_ONCE 8

/* Within each warp, and then across a row's warps. */
FUNCTION real fold_lanes(real *shared, real value, int lanes, bool sums) {
    UNROLL for (int reach = 16; reach > 0; reach /= 2) {
        real other = __shfl_xor_sync(~0u, value, reach);
        value = reach < lanes ? COMBINE(value, other) : value;
    }
    if (lanes <= 32)
        return value;
    if (LANE % 32 == 0)
        shared[LANE / 32] = value;
    BARRIER;
    int first = (LANE & -lanes) / 32;
    value = shared[first];
    UNROLL for (int warp = 1; warp < GROUP / 32; warp++)
        if (warp < lanes / 32)
            value = COMBINE(value, shared[first + warp]);
    BARRIER;
    return value;
}
#else
#define AT_ONCE 2

FUNCTION real fold_lanes(LOCAL real *shared, real value, int lanes, bool sums) {
    int lane = LANE % lanes;
    shared[LANE] = value;
    BARRIER;
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        if (lane < reach && reach < lanes)
            shared[LANE] = COMBINE(shared[LANE], shared[LANE + reach]);
        BARRIER;
    }
    value = shared[LANE - lane];
    BARRIER;
    return value;
}
#endif

/* Runs the statement with the `value` of a term in i, for each of the thread's elements. Several terms are
 * computed before any statement, so that their reads wait for memory together. */
#define WITH_EACH(count, term, statement) \
    for (place base = lane; is_live && base < (count); base += AT_ONCE * lanes) { \
        real terms[AT_ONCE]; \
        UNROLL for (int k = 0; k < AT_ONCE; k++) { \
            const place i = min(base + k * lanes, (place)(count) - 1); \
            terms[k] = term; \
        } \
        UNROLL for (int k = 0; k < AT_ONCE; k++) { \
            const place i = base + k * lanes; \
            const real value = terms[k]; \
            statement; \
        } \
    }

/* Each declares `name` as the sum, or the largest, of a term in i over the row. */
#define ROW_SUM(name, count, term) \
    real name = 0; \
    WITH_EACH(count, term, name += i < (count) ? value : 0) \
    name = fold_lanes(shared, name, (int)lanes, true)

#define ROW_LARGEST(name, count, term) \
    real name = -INFINITY; \
    WITH_EACH(count, term, name = larger(name, value)) \
    name = fold_lanes(shared, name, (int)lanes, false)

/* Attention over a cache whose length is on the device. A group takes one head of one query. */
#include "keys_seen.cl"
#include "lanes.cl"

#define AT(tensor, time, own_head, i) \
    ROUND(PRECISION, LOAD(tensor, batch * tensor##_batch + (time) * tensor##_time + (own_head) * tensor##_head + (i) * tensor##_width))
#define EITHER(earlier, later, key, i) (key < past ? AT(earlier, key, head / group, i) : AT(later, key - past, head / group, i))

KERNEL run(PARAMETERS) {
    BEGIN_ROWS;
    place head = row % heads, query = row / heads % queries, batch = row / heads / queries, past = (place)*past_length;
    place end = past + (causal ? max(query + 1 + keys - queries, (place)0) : keys), earliest = FIRST_KEY(end), visible = end - earliest;
    GLOBAL real *own = scores + row * stride;
    EACH_IN_ROW(seen, visible) {
        place key = earliest + seen;
        real score = 0;
        for (place i = 0; i < width; i++)
            score += AT(q, query, head, i) * EITHER(past_k, k, key, i);
        own[seen] = mask_given && key >= past && !mask[batch * keys + key - past] ? -INFINITY : score * scale;
    }
    /* Past the end of the row, a thread reads the last score, which another wrote. */
    BARRIER;
    ROW_LARGEST(largest, visible, own[i]);
    real shift = largest == -INFINITY ? 0 : largest;
    ROW_SUM(sum, visible, exp(own[i] - shift));
    EACH_IN_ROW(i, visible) own[i] = largest == -INFINITY ? 0 : ROUND(PRECISION, exp(own[i] - shift) / sum);
    BARRIER;
    EACH_IN_ROW(i, width) {
        real total = 0;
        for (place key = earliest; key < end; key++)
            total += own[key - earliest] * EITHER(past_v, v, key, i);
        STORE(result, row * width + i, total);
    }
}

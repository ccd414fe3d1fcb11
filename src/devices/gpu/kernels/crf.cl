/* The CRF for scores of any size, by the method of devices/cpu/crf.c. A thread takes each sequence there and
 * back; a second launch then has a thread for each score. */

/* For a position and a tag: the log of the sum over the paths up to it; the largest term and the sum of the
 * paths that enter it; and its probability. */
#define TABLE(number, at, tag) tables[((number * batch + row) * time + (at)) * tags + (tag)]
#define FORWARD(at, tag) TABLE(0, at, tag)
#define PEAK(at, tag) TABLE(1, at, tag)
#define SUM(at, tag) TABLE(2, at, tag)
#define USES(at, tag) TABLE(3, at, tag)
#define EMISSION(at, tag) ((real)emissions[(row * time + (at)) * tags + (tag)])
#define PATH(at) ((place)paths[row * time + (at)])
#define TRANSITION(from, to) ((real)transitions[(from) * tags + (to)] - top_transition)

/* The probability that a path has `from` before `at`, and `to` there. */
#define PAIR(at, from, to) \
    (USES(at, to) == 0 ? 0 : USES(at, to) / SUM(at, to) * exp(FORWARD((at) - 1, from) + TRANSITION(from, to) - PEAK(at, to)))

/* Minus the log of one term's share of a sum. */
#define SURPRISE(term, largest, sum) ((sum) == 0 ? INFINITY : largest - (term) + log(sum))

/* Each declares `name` as the largest of a term in i, or 0 if that is not finite; or as the sum of exponentials. */
#define LARGEST(name, count, term) \
    real name = -INFINITY; \
    for (place i = 0; i < (count); i++) \
        name = fmax(name, (real)(term)); \
    name = fabs(name) < INFINITY ? name : 0
#define SUM_AROUND(name, largest, term) \
    real name = 0; \
    for (place i = 0; i < tags; i++) \
        name += exp((term) - largest)

KERNEL run(PARAMETERS) {
    BEGIN;
#ifdef KERNEL_crf
    EACH(row, batch) {
        const place last = (place)lengths[row] - 1;
        if (last < 0) {
            if (!upstream_given)
                out0[row] = 0;
            continue;
        }
        LARGEST(top_transition, tags * tags, transitions[i]);
        LARGEST(top_start, tags, starts[i]);
        LARGEST(top_end, tags, ends[i]);
        real loss = 0;
        for (place at = 0; at <= last; at++) {
            LARGEST(top, tags, EMISSION(at, i));
            for (place tag = 0; tag < tags; tag++) {
                LARGEST(peak, at > 0 ? tags : 0, FORWARD(at - 1, i) + TRANSITION(i, tag));
                SUM_AROUND(sum, peak, at > 0 ? FORWARD(at - 1, i) + TRANSITION(i, tag) : 0);
                PEAK(at, tag) = peak;
                SUM(at, tag) = sum;
                FORWARD(at, tag) = EMISSION(at, tag) - top + (at > 0 ? peak + log(sum) : starts[tag] - top_start);
            }
            LARGEST(best, tags, FORWARD(at, i));
            for (place tag = 0; tag < tags; tag++)
                FORWARD(at, tag) -= best;
            if (at > 0)
                loss += SURPRISE(FORWARD(at - 1, PATH(at - 1)) + TRANSITION(PATH(at - 1), PATH(at)), PEAK(at, PATH(at)), SUM(at, PATH(at)));
        }
        LARGEST(peak, tags, FORWARD(last, i) + (ends[i] - top_end));
        SUM_AROUND(sum, peak, FORWARD(last, i) + (ends[i] - top_end));
        if (!upstream_given) {
            out0[row] = loss + SURPRISE(FORWARD(last, PATH(last)) + (ends[PATH(last)] - top_end), peak, sum);
            continue;
        }
        for (place tag = 0; tag < tags; tag++)
            USES(last, tag) = sum == 0 ? 0 : exp(FORWARD(last, tag) + (ends[tag] - top_end) - peak) / sum;
        for (place at = last; at > 0; at--) {
            for (place from = 0; from < tags; from++) {
                real uses = 0;
                for (place to = 0; to < tags; to++)
                    uses += PAIR(at, from, to);
                USES(at - 1, from) = uses;
            }
        }
        /* The first position has no paths that enter it, so its place hands this on. */
        PEAK(0, 0) = top_transition;
    }
#else
#define GRADIENT(at, tag) (upstream[row] * (USES(at, tag) - (real)(PATH(at) == (tag))))
    EACH(i, batch * time * tags) {
        place row = i / tags / time, at = i / tags % time;
        out0[i] = at < lengths[row] ? GRADIENT(at, i % tags) : 0;
    }
    EACH(i, tags * tags) {
        place from = i / tags, to = i % tags;
        real gradient = 0, start = 0, end = 0;
        for (place row = 0; row < batch; row++) {
            const place last = (place)lengths[row] - 1;
            const real top_transition = last < 0 ? 0 : PEAK(0, 0);
            for (place at = 1; at <= last; at++)
                gradient += upstream[row] * (PAIR(at, from, to) - (real)(PATH(at - 1) == from && PATH(at) == to));
            start += last < 0 ? 0 : GRADIENT(0, to);
            end += last < 0 ? 0 : GRADIENT(last, to);
        }
        out1[i] = gradient;
        if (from == 0) {
            out2[to] = start;
            out3[to] = end;
        }
    }
#endif
}

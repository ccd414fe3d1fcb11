/* Each pattern, and each lookahead, is a part of one NFA, and the subsets are taken over all the
 * parts at once. That gives their intersection, and the complement of a negative lookahead. */
#include "text/schema/matcher.h"

#include "base/integer.h"
#include "base/vocabulary.h"
#include "text/pattern.h"

#include <stdlib.h>

enum {
    LONGEST_PATTERN = 1 << 14,
    MOST_NODES = 200000,
    MOST_CELLS = 1 << 22, /* of either table */
    PARSING_STEPS = 20000
};

/* The ranges that come before the patterns' own. The last only gives surrogates a column. */
enum {
    ANYTHING,
    NEWLINE,
    SURROGATES
};

typedef enum node_kind {
    MATCHED, /* and stays so, whatever follows */
    READS,
    FORKS,
    AT_START,
    AT_END
} node_kind;

typedef struct node {
    node_kind kind;
    int32_t part, next, other;
    int32_t first_range, end_range;
    int64_t visit;
} node;

typedef struct part {
    int32_t matched, start;
    bool is_negative;
} part;

typedef struct builder {
    keel_memory *memory;
    keel_matcher *matcher;
    int64_t *steps, visit;
    keel_pattern tree; /* of all the patterns */
    KEEL_ARRAY(node) nodes;
    KEEL_ARRAY(part) parts;
    KEEL_ARRAY(int32_t) pending, members, current;
    KEEL_ARRAY(bool) accepts;
    keel_vocabulary sets;
} builder;

static bool spend(builder *self, int64_t steps) {
    *self->steps -= steps;
    if (*self->steps < 0 || self->nodes.count > MOST_NODES ||
        self->matcher->moves.count > MOST_CELLS)
        keel_error_set(self->memory->error, KEEL_ERROR_ARGUMENT,
                       "the pattern is too large for its automaton. Anchor it with ^ and $, or "
                       "lower its counts or minLength.");
    return self->memory->error->code == KEEL_OK;
}

static int32_t add_node(builder *self, node made) {
    made.part = (int32_t)self->parts.count;
    return spend(self, 1) && KEEL_PUSH(self->memory, &self->nodes, made)
               ? (int32_t)self->nodes.count - 1
               : 0;
}

static int32_t add_fork(builder *self, int32_t next, int32_t other) {
    return add_node(self, (node){.kind = FORKS, .next = next, .other = other});
}

static int32_t add_reader(builder *self, int32_t first_range, int32_t end_range, int32_t next) {
    return add_node(
        self,
        (node){.kind = READS, .next = next, .first_range = first_range, .end_range = end_range});
}

static void close_loop(builder *self, int32_t fork, int32_t round) {
    if (spend(self, 1))
        self->nodes.items[fork].other = round;
}

static int32_t build(builder *self, int32_t number, int32_t next, bool is_negative);

static int32_t build_repeat(builder *self, const keel_term *term, int32_t next, bool is_negative) {
    int32_t start = next;
    if (term->most == KEEL_UNBOUNDED) {
        start = add_fork(self, next, next);
        close_loop(self, start, build(self, term->last_part, start, is_negative));
    }
    for (int32_t i = term->least; i < term->most && spend(self, 1); i++)
        start = add_fork(self, build(self, term->last_part, start, is_negative), next);
    for (int32_t i = 0; i < term->least && spend(self, 1); i++)
        start = build(self, term->last_part, start, is_negative);
    return start;
}

/* Returns the term's first node, given the one that follows it. */
static int32_t build(builder *self, int32_t number, int32_t next, bool is_negative) {
    const keel_term *terms = self->tree.terms.items, *term = &terms[number];
    if (!spend(self, 1) || term->kind == KEEL_TERM_AHEAD || term->kind == KEEL_TERM_NOT_AHEAD)
        return next;
    if (term->kind == KEEL_TERM_REPEAT)
        return build_repeat(self, term, next, is_negative);
    if (term->kind == KEEL_TERM_CHARACTERS)
        return add_reader(self, term->least, term->most, next);
    if (term->kind == KEEL_TERM_START)
        return add_node(self, (node){.kind = AT_START, .next = next});
    if (term->kind == KEEL_TERM_END) {
        /* Python's $ also matches before a last newline. */
        int32_t end = add_node(self, (node){.kind = AT_END, .next = next});
        return is_negative ? add_fork(self, end, add_reader(self, NEWLINE, NEWLINE + 1, end)) : end;
    }
    bool is_sequence = term->kind == KEEL_TERM_SEQUENCE;
    int32_t start = next;
    for (int32_t at = term->last_part; at >= 0; at = terms[at].previous) {
        int32_t first = build(self, at, is_sequence ? start : next, is_negative);
        start = is_sequence || at == term->last_part ? first : add_fork(self, first, start);
    }
    return start;
}

static void add_part(builder *self, int32_t term, bool is_negative, bool searches) {
    part made = {.matched = add_node(self, (node){.kind = MATCHED}), .is_negative = is_negative};
    made.start = build(self, term, made.matched, is_negative);
    if (searches) {
        made.start = add_fork(self, made.start, made.start);
        close_loop(self, made.start, add_reader(self, ANYTHING, ANYTHING + 1, made.start));
    }
    (void)KEEL_PUSH(self->memory, &self->parts, made);
}

static void add_pattern(builder *self, const char *text) {
    int64_t first_term = self->tree.terms.count, ranges = self->tree.ranges.count;
    if (strlen(text) > LONGEST_PATTERN)
        keel_error_set(self->memory->error, KEEL_ERROR_ARGUMENT,
                       "the pattern is too large: it has more than %d bytes", LONGEST_PATTERN);
    if (!spend(self, PARSING_STEPS) ||
        !keel_parse_pattern(self->memory, text, KEEL_DIALECT_ECMA, &self->tree) ||
        !spend(self, 64 * (self->tree.ranges.count - ranges)))
        return;
    add_part(self, self->tree.root, false, true);
    for (int64_t i = first_term; i < self->tree.terms.count; i++) {
        const keel_term *term = &self->tree.terms.items[i];
        if (term->kind == KEEL_TERM_AHEAD || term->kind == KEEL_TERM_NOT_AHEAD)
            add_part(self, term->last_part, term->kind == KEEL_TERM_NOT_AHEAD, false);
    }
}

static int rising(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static bool find_columns(builder *self) {
    const keel_characters *ranges = &self->tree.ranges;
    if (!KEEL_RESERVE(self->memory, &self->matcher->columns, 2 * ranges->count))
        return false;
    uint32_t *edges = self->matcher->columns.items;
    for (int64_t i = 0; i < ranges->count; i++) {
        edges[2 * i] = ranges->items[i].first;
        edges[2 * i + 1] = ranges->items[i].last + 1;
    }
    qsort(edges, (size_t)(2 * ranges->count), sizeof *edges, rising);
    int64_t count = 1;
    for (int64_t i = 1; i < 2 * ranges->count; i++)
        if (edges[i] != edges[count - 1] && edges[i] <= KEEL_LAST_CHARACTER)
            edges[count++] = edges[i];
    self->matcher->columns.count = count;
    return true;
}

static void reach(builder *self, int32_t number) {
    if (self->nodes.items[number].visit != self->visit)
        self->pending.items[self->pending.count++] = number;
    self->nodes.items[number].visit = self->visit;
}

/* Lists as members all that the pending nodes lead to with no character. */
static void close_set(builder *self, bool is_at_start, bool is_at_end) {
    self->members.count = 0;
    while (self->pending.count > 0) {
        int32_t number = self->pending.items[--self->pending.count];
        const node *at = &self->nodes.items[number];
        --*self->steps;
        if (at->kind == FORKS)
            reach(self, at->other);
        if (at->kind == FORKS || (at->kind == AT_START && is_at_start) ||
            (at->kind == AT_END && is_at_end))
            reach(self, at->next);
        else if (at->kind != AT_START)
            self->members.items[self->members.count++] = number;
    }
}

static bool has_matched(const builder *self, int64_t number) {
    return self->nodes.items[self->parts.items[number].matched].visit == self->visit;
}

/* A part that has matched needs no other nodes. The start is marked, since ^ holds only there. */
static int32_t state_of_pending(builder *self, bool is_at_start) {
    close_set(self, is_at_start, false);
    int64_t count = 0;
    for (int64_t i = 0; i < self->members.count; i++) {
        const node *member = &self->nodes.items[self->members.items[i]];
        if (member->kind == MATCHED && self->parts.items[member->part].is_negative &&
            !is_at_start) {
            count = 0;
            break;
        }
        if (member->kind == MATCHED || !has_matched(self, member->part))
            self->members.items[count++] = self->members.items[i];
    }
    self->visit++;
    *self->steps -= 4 * count;
    qsort(self->members.items, (size_t)count, sizeof(int32_t), rising);
    self->members.items[count] = 0;
    return (int32_t)keel_vocabulary_add(self->memory, &self->sets,
                                        (keel_span){(const char *)self->members.items,
                                                    (size_t)count * sizeof(int32_t) + is_at_start});
}

static bool current_accepts(builder *self, bool is_at_start) {
    for (int64_t i = 0; i < self->current.count; i++)
        reach(self, self->current.items[i]);
    close_set(self, is_at_start, true);
    bool accepts = true;
    for (int64_t i = 0; i < self->parts.count; i++)
        accepts &= has_matched(self, i) != self->parts.items[i].is_negative;
    self->visit++;
    return accepts;
}

static bool reads(const builder *self, const node *reader, uint32_t point) {
    const keel_character_range *ranges = self->tree.ranges.items;
    int32_t low = reader->first_range, high = reader->end_range;
    while (low < high) {
        int32_t middle = (low + high) / 2;
        if (ranges[middle].last < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low < reader->end_range && ranges[low].first <= point;
}

static void add_row(builder *self, int32_t state) {
    keel_matcher *matcher = self->matcher;
    keel_span set = keel_vocabulary_span(&self->sets, state);
    self->current.count = (int64_t)(set.length / sizeof(int32_t));
    memcpy(self->current.items, set.text, (size_t)self->current.count * sizeof(int32_t));
    (void)KEEL_PUSH(self->memory, &self->accepts,
                    current_accepts(self, state == KEEL_MATCHER_START));
    for (int64_t column = 0;
         column < matcher->columns.count && spend(self, 8 + self->current.count); column++) {
        uint32_t point = matcher->columns.items[column];
        for (int64_t i = 0; i < self->current.count && (point < 0xD800 || point > 0xDFFF); i++) {
            const node *member = &self->nodes.items[self->current.items[i]];
            if (member->kind == MATCHED)
                reach(self, self->current.items[i]);
            else if (member->kind == READS && reads(self, member, point))
                reach(self, member->next);
        }
        (void)KEEL_PUSH(self->memory, &matcher->moves, state_of_pending(self, false));
    }
}

static void take_subsets(builder *self) {
    int64_t room = self->nodes.count + 1;
    if (!find_columns(self) || !KEEL_RESERVE(self->memory, &self->pending, room) ||
        !KEEL_RESERVE(self->memory, &self->members, room) ||
        !KEEL_RESERVE(self->memory, &self->current, room))
        return;
    state_of_pending(self, false);
    for (int64_t i = 0; i < self->parts.count; i++)
        reach(self, self->parts.items[i].start);
    state_of_pending(self, true);
    int32_t *count = &self->matcher->state_count;
    while (*count < keel_vocabulary_count(&self->sets) && spend(self, 1))
        add_row(self, (*count)++);
}

/* One more than the least of `distances` over the state's moves. */
static int32_t distance_through(const keel_matcher *matcher, int32_t state,
                                const int32_t *distances) {
    int64_t least = INT32_MAX - 1;
    for (int32_t column = 0; column < matcher->columns.count; column++)
        least = keel_smaller(least, distances[keel_matcher_move(matcher, state, column)]);
    return (int32_t)least + 1;
}

/* Most moves go to later states, so a few sweeps from the last one settle the first row. */
static void find_distances(builder *self) {
    keel_matcher *matcher = self->matcher;
    int64_t states = matcher->state_count, cells = (matcher->least + (int64_t)1) * states;
    int64_t sweep = matcher->moves.count / 4 + 1;
    if (!spend(self, cells > MOST_CELLS ? *self->steps + 1 : cells + matcher->least * sweep))
        return;
    int32_t *row = matcher->distances =
        keel_allocate_zeroed(self->memory, (size_t)cells, sizeof *row);
    if (!row)
        return;
    for (int32_t state = 0; state < states; state++)
        row[state] = self->accepts.items[state] ? 0 : INT32_MAX;
    for (bool has_changed = true; has_changed && spend(self, sweep);) {
        has_changed = false;
        for (int32_t state = matcher->state_count - 1; state >= 0; state--) {
            int32_t distance = distance_through(matcher, state, row);
            has_changed |= distance < row[state];
            row[state] = distance < row[state] ? distance : row[state];
        }
    }
    for (int32_t count = 0; count < matcher->least; count++, row += states)
        for (int32_t state = 0; state < states; state++)
            row[states + state] = distance_through(matcher, state, row);
}

bool keel_build_matcher(keel_memory *memory, keel_span patterns, int32_t least, int64_t *steps,
                        keel_matcher *matcher) {
    static const keel_character_range first_ranges[] = {[ANYTHING] = {0, KEEL_LAST_CHARACTER},
                                                        [NEWLINE] = {'\n', '\n'},
                                                        [SURROGATES] = {0xD800, 0xDFFF}};
    builder self = {.memory = memory, .matcher = matcher, .steps = steps, .visit = 1};
    matcher->least = least;
    for (int i = 0; i < KEEL_COUNT(first_ranges); i++)
        (void)KEEL_PUSH(memory, &self.tree.ranges, first_ranges[i]);
    for (size_t at = 0; at < patterns.length; at += strlen(patterns.text + at) + 1)
        add_pattern(&self, patterns.text + at);
    if (spend(&self, 1))
        take_subsets(&self);
    if (spend(&self, 1))
        find_distances(&self);
    keel_pattern_clear(memory, &self.tree);
    keel_vocabulary_free(memory, &self.sets);
    void *blocks[] = {self.nodes.items,   self.parts.items,   self.pending.items,
                      self.members.items, self.current.items, self.accepts.items};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(memory, blocks[i]);
    return memory->error->code == KEEL_OK;
}

void keel_matcher_clear(keel_memory *memory, keel_matcher *matcher) {
    keel_free(memory, matcher->columns.items);
    keel_free(memory, matcher->moves.items);
    keel_free(memory, matcher->distances);
}

int32_t keel_matcher_column(const keel_matcher *matcher, uint32_t point) {
    int32_t low = 0, high = (int32_t)matcher->columns.count - 1;
    while (low < high) {
        int32_t middle = (low + high + 1) / 2;
        if (matcher->columns.items[middle] <= point)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

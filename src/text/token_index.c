#include "text/token_index.h"

#include "base/escape.h"

#include <stdlib.h>

/* The ranges of a shape's first byte and of the rest. Each comes with a space before it, and
 * without. */
static const char shapes[][5] = {"azaz", "AZaz", "AZAZ", "0909"};

enum {
    PLAIN = 2 * KEEL_COUNT(shapes), /* after the shapes' slices: the other tokens of plain text */
    OTHER,
    LONGEST_SHAPED = 16,
    WIDEST_FRONT = 16
};

/* Nodes lie in the order of a walk. Tokens with the same bytes have a node each. */
typedef struct trie_node {
    int32_t after; /* the first node that is not below this one */
    int32_t id;    /* or -1 */
    int32_t depth;
    uint8_t byte;
} trie_node;

typedef struct keel_token_index {
    KEEL_ARRAY(trie_node) nodes;
    int32_t starts[OTHER + 2]; /* of each slice's trie, and then the end */
    uint64_t *masks;           /* by slice and length: its tokens of up to that many characters */
    int32_t *path;             /* for a walk: the state, or the node, at each depth */
    keel_ids quoted;
} token_index;

typedef struct entry {
    keel_span bytes;
    int32_t id, slice;
} entry;

void keel_token_index_free(keel_memory *memory, token_index *index) {
    if (!index)
        return;
    keel_free(memory, index->nodes.items);
    keel_free(memory, index->masks);
    keel_free(memory, index->path);
    keel_free(memory, index->quoted.items);
    keel_free(memory, index);
}

static uint64_t *shape_mask(const keel_tokenizer *tokenizer, const token_index *index, int slice,
                            int64_t length) {
    return index->masks +
           ((int64_t)slice * LONGEST_SHAPED + length - 1) * keel_mask_words(tokenizer);
}

/* How many characters the bytes are, if they are plain text; or else -1. */
static int64_t count_plain(keel_span bytes) {
    int64_t count = 0;
    for (size_t at = 0; at < bytes.length; count++) {
        bool is_whole;
        uint8_t first = (uint8_t)bytes.text[at];
        at += (size_t)keel_character_start(bytes.text + at, bytes.length - at, &is_whole);
        if (!is_whole || first < ' ' || first == '"' || first == '\\')
            return -1;
    }
    return count;
}

/* A shape's length leaves out the space before it. */
static int32_t slice_of(keel_span bytes, int64_t *length) {
    size_t spaced = *bytes.text == ' ';
    for (int shape = 0; shape < KEEL_COUNT(shapes) && bytes.length > spaced &&
                        bytes.length - spaced <= LONGEST_SHAPED;
         shape++) {
        size_t fitting = spaced;
        for (const char *range = shapes[shape];
             fitting < bytes.length && bytes.text[fitting] >= range[0] &&
             bytes.text[fitting] <= range[1];
             range = shapes[shape] + 2)
            fitting++;
        *length = (int64_t)(bytes.length - spaced);
        if (fitting == bytes.length)
            return 2 * shape + (int32_t)spaced;
    }
    *length = count_plain(bytes);
    return *length > 0 && *length <= LONGEST_SHAPED ? PLAIN : OTHER;
}

static size_t common_length(keel_span a, keel_span b) {
    size_t length = 0;
    while (length < a.length && length < b.length && a.text[length] == b.text[length])
        length++;
    return length;
}

static int by_slice_and_bytes(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->slice != b->slice)
        return a->slice - b->slice;
    size_t common = common_length(a->bytes, b->bytes);
    return (common < a->bytes.length ? (uint8_t)a->bytes.text[common] : -1) -
           (common < b->bytes.length ? (uint8_t)b->bytes.text[common] : -1);
}

static void build_tries(keel_memory *memory, token_index *index, const entry *entries,
                        int64_t count) {
    size_t open = 0;
    for (int64_t i = 0; i <= count; i++) {
        bool goes_on = i > 0 && i < count && entries[i].slice == entries[i - 1].slice;
        size_t common = goes_on ? common_length(entries[i].bytes, entries[i - 1].bytes) : 0;
        common -= goes_on && common == entries[i].bytes.length;
        while (open > common)
            index->nodes.items[index->path[--open]].after = (int32_t)index->nodes.count;
        for (; i < count && open < entries[i].bytes.length; open++) {
            index->path[open] = (int32_t)index->nodes.count;
            trie_node node = {0, open + 1 == entries[i].bytes.length ? entries[i].id : -1,
                              (int32_t)open, (uint8_t)entries[i].bytes.text[open]};
            if (!KEEL_PUSH(memory, &index->nodes, node))
                return;
        }
        for (int slice = i < count ? entries[i].slice : OTHER; slice <= OTHER; slice++)
            index->starts[slice + 1] = (int32_t)index->nodes.count;
    }
}

static void build_index(const keel_tokenizer *tokenizer, token_index *index, entry *entries) {
    keel_memory *memory = &tokenizer->object.context->memory;
    int64_t count = 0, longest = 0;
    for (int32_t id = 0; id < tokenizer->tokens.count; id++) {
        keel_span bytes = keel_token_span(tokenizer, id);
        if (bytes.length == 0 || tokenizer->tokens.items[id].is_special)
            continue;
        int64_t length;
        int32_t slice = slice_of(bytes, &length);
        entries[count++] = (entry){bytes, id, slice};
        longest = keel_larger(longest, (int64_t)bytes.length);
        if (memchr(bytes.text, '"', bytes.length))
            (void)KEEL_PUSH(memory, &index->quoted, id);
        for (; slice < OTHER && length <= LONGEST_SHAPED; length++)
            shape_mask(tokenizer, index, slice, length)[id / 64] |= (uint64_t)1 << id % 64;
    }
    qsort(entries, (size_t)count, sizeof *entries, by_slice_and_bytes);
    index->path = keel_allocate_zeroed(memory, (size_t)longest + 1, sizeof *index->path);
    if (index->path)
        build_tries(memory, index, entries, count);
}

bool keel_index_tokens(keel_tokenizer *tokenizer) {
    keel_context *context = tokenizer->object.context;
    keel_memory *memory = &context->memory;
    if (tokenizer->index)
        return true;
    token_index *index = keel_allocate_zeroed(memory, 1, sizeof *index);
    entry *entries = keel_allocate_zeroed(memory, (size_t)tokenizer->tokens.count, sizeof *entries);
    if (index)
        index->masks = keel_allocate_zeroed(
            memory, (size_t)(keel_mask_words(tokenizer) * OTHER * LONGEST_SHAPED),
            sizeof(uint64_t));
    if (index && entries && index->masks)
        build_index(tokenizer, index, entries);
    keel_free(memory, entries);
    if (keel_usable(context))
        tokenizer->index = index;
    else
        keel_token_index_free(memory, index);
    return keel_usable(context);
}

const keel_ids *keel_quoted_tokens(const keel_tokenizer *tokenizer) {
    return &tokenizer->index->quoted;
}

/* The distinct states that the texts of a shape lead to, at one length. */
typedef struct front {
    int32_t states[WIDEST_FRONT];
    int count;
} front;

static bool join_front(front *self, int32_t state) {
    for (int i = 0; i < self->count; i++)
        if (self->states[i] == state)
            return true;
    if (self->count == WIDEST_FRONT)
        return false;
    self->states[self->count++] = state;
    return true;
}

/* The length up to which all texts of the shape can be read, and past which none can; or
 * KEEL_MIXED. */
static int readable_length(keel_dfa *dfa, int32_t state, const char *shape) {
    const uint8_t *classes = dfa->machine->classes;
    front now = {{state}, 1};
    for (int length = 0; length < LONGEST_SHAPED; length++) {
        front next = {0};
        bool some_die = false;
        const uint8_t *range = (const uint8_t *)(length == 0 ? shape : shape + 2);
        for (uint8_t byte = range[0]; byte <= range[1]; byte++) {
            bool is_new = byte == range[0] || classes[byte] != classes[byte - 1];
            for (int i = 0; is_new && i < now.count; i++) {
                int32_t reached = keel_dfa_move(dfa, now.states[i], byte);
                some_die |= reached == KEEL_DFA_DEAD;
                if (reached != KEEL_DFA_DEAD && !join_front(&next, reached))
                    return KEEL_MIXED;
            }
        }
        if (some_die)
            return next.count == 0 ? length : KEEL_MIXED;
        now = next;
    }
    return LONGEST_SHAPED;
}

static void walk(const token_index *index, int slice, keel_dfa *dfa, int32_t state,
                 uint64_t *mask) {
    const trie_node *nodes = index->nodes.items;
    int32_t *path = index->path;
    path[0] = state;
    for (int32_t at = index->starts[slice], end = index->starts[slice + 1]; at < end;) {
        const trie_node *node = &nodes[at];
        int32_t next = keel_dfa_move(dfa, path[node->depth], node->byte);
        if (next == KEEL_DFA_DEAD) {
            at = node->after;
            continue;
        }
        path[node->depth + 1] = next;
        uint32_t id = node->id < 0 ? 0 : (uint32_t)node->id;
        mask[id / 64] |= (uint64_t)(node->id >= 0) << id % 64;
        at++;
    }
}

void keel_mark_readable_tokens(const keel_tokenizer *tokenizer, keel_dfa *dfa, int32_t state,
                               uint64_t *mask) {
    int32_t spaced = keel_dfa_move(dfa, state, ' ');
    int plain = keel_dfa_plain_length(dfa, state, LONGEST_SHAPED + 1);
    for (int slice = 0; slice <= OTHER; slice++) {
        int length = KEEL_MIXED;
        if (plain != KEEL_MIXED && slice <= PLAIN)
            length = (int)keel_smaller(keel_larger(plain - slice % 2, 0), LONGEST_SHAPED);
        else if (slice < PLAIN)
            length = readable_length(dfa, slice % 2 ? spaced : state, shapes[slice / 2]);
        if (length == KEEL_MIXED)
            walk(tokenizer->index, slice, dfa, state, mask);
        const uint64_t *ready =
            length > 0 ? shape_mask(tokenizer, tokenizer->index, slice, length) : NULL;
        for (int64_t i = 0, words = keel_mask_words(tokenizer); ready && i < words; i++)
            mask[i] |= ready[i];
    }
}

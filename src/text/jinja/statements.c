/* Running statements. */
#include "text/jinja/jinja.h"
#include "text/jinja/syntax.h"

typedef enum flow {
    GOES_ON,
    BREAKS,
    CONTINUES
} flow;

/* A loop's filter is tried on an item only when that is needed, since it may read a namespace that
 * the body changes. */
typedef struct jinja_loop {
    const jinja_node *node;
    jinja_scope *outer;
    jinja_value all;
    int64_t tried; /* of all */
    jinja_list kept;
    int64_t index; /* among those kept */
} jinja_loop;

typedef flow runner(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                    jinja_text *out);

static runner run_statements;

static void assign(jinja_machine *machine, jinja_scope *scope, const jinja_node *target,
                   jinja_value value) {
    if (target->kind == JINJA_NODE_NAME) {
        keel_jinja_bind(machine, scope, target->value, value);
    } else if (target->kind == JINJA_NODE_ATTRIBUTE) {
        jinja_value owner = keel_jinja_evaluate(machine, scope, target->first);
        if (owner.kind == JINJA_NAMESPACE)
            keel_jinja_bind(machine, owner.scope, target->value, value);
        else
            keel_jinja_reject(machine, "setting a member", owner);
    } else {
        jinja_value list = keel_jinja_iterate(machine, value);
        int64_t count = 0;
        for (target = target->first; target && count < list.count; target = target->next)
            assign(machine, scope, target, list.items[count++]);
        if (target || count < list.count)
            keel_jinja_stop(machine, JINJA_MISTAKE, "there are too %s values to unpack",
                            target ? "few" : "many");
    }
}

/* Whether the loop has an item with that index. */
static bool reaches(jinja_machine *machine, jinja_loop *loop, int64_t index) {
    const jinja_node *filter = loop->node->first->first;
    while (loop->kept.count <= index && loop->tried < loop->all.count &&
           keel_jinja_spend(machine, 1)) {
        jinja_value item = loop->all.items[loop->tried++];
        jinja_scope *scope = filter ? keel_jinja_scope(machine, loop->outer) : NULL;
        if (scope)
            assign(machine, scope, loop->node->second, item);
        if (!filter || keel_jinja_is_true(keel_jinja_evaluate(machine, scope, filter)))
            keel_jinja_push(machine, &loop->kept, item);
    }
    return index >= 0 && index < loop->kept.count && !machine->failure;
}

jinja_value keel_jinja_loop_attribute(jinja_machine *machine, jinja_loop *loop, jinja_value name) {
    int64_t index = loop->index;
    if (jinja_text_is(name, "index0") || jinja_text_is(name, "index"))
        return jinja_integer(index + jinja_text_is(name, "index"));
    if (jinja_text_is(name, "first"))
        return jinja_boolean(index == 0);
    if (jinja_text_is(name, "last"))
        return jinja_boolean(!reaches(machine, loop, index + 1));
    if (jinja_text_is(name, "previtem") || jinja_text_is(name, "nextitem")) {
        index += jinja_text_is(name, "nextitem") ? 1 : -1;
        return reaches(machine, loop, index) ? loop->kept.items[index] : JINJA_NOTHING;
    }
    reaches(machine, loop, INT64_MAX);
    if (jinja_text_is(name, "length"))
        return jinja_integer(loop->kept.count);
    if (jinja_text_is(name, "revindex") || jinja_text_is(name, "revindex0"))
        return jinja_integer(loop->kept.count - index - jinja_text_is(name, "revindex0"));
    return keel_jinja_lack(machine, "loop variable", name);
}

/* What a pass sets is gone in the next. As in Jinja, the else runs unless a pass got to its end. */
static flow run_for(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                    jinja_text *out) {
    jinja_value all = keel_jinja_iterate(machine, keel_jinja_evaluate(machine, scope, node->third));
    jinja_loop *loop = keel_jinja_allocate(machine, 1, sizeof *loop);
    if (!loop)
        return GOES_ON;
    *loop = (jinja_loop){.node = node, .outer = scope, .all = all};
    bool has_ended_pass = false;
    for (flow result = GOES_ON; result != BREAKS && reaches(machine, loop, loop->index);
         loop->index++) {
        jinja_scope *inner = keel_jinja_scope(machine, scope);
        keel_jinja_bind(machine, inner, jinja_string("loop"),
                        JINJA_VALUE(JINJA_LOOP, .loop = loop));
        assign(machine, inner, node->second, loop->kept.items[loop->index]);
        result = run_statements(machine, inner, node->first->second, out);
        has_ended_pass |= result == GOES_ON;
    }
    return has_ended_pass || !node->fourth
               ? GOES_ON
               : run_statements(machine, keel_jinja_scope(machine, scope), node->fourth, out);
}

static flow run_if(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                   jinja_text *out) {
    while (node && node->first &&
           !keel_jinja_is_true(keel_jinja_evaluate(machine, scope, node->first)))
        node = node->third;
    return node ? run_statements(machine, scope, node->second, out) : GOES_ON;
}

static flow run_print(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                      jinja_text *out) {
    jinja_value value = keel_jinja_evaluate(machine, scope, node->first);
    keel_jinja_append(machine, out, keel_jinja_print(machine, value));
    return GOES_ON;
}

static flow run_set(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                    jinja_text *out) {
    assign(machine, scope, node->first,
           node->kind == JINJA_NODE_SET
               ? keel_jinja_evaluate(machine, scope, node->second)
               : keel_jinja_capture(machine, keel_jinja_scope(machine, scope), node->second));
    return GOES_ON;
}

static flow run_macro(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                      jinja_text *out) {
    keel_jinja_bind(machine, scope, node->value,
                    JINJA_VALUE(JINJA_MACRO, .macro = node, .scope = scope));
    return GOES_ON;
}

static flow run_generation(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                           jinja_text *out) {
    int64_t start = out->count;
    run_statements(machine, keel_jinja_scope(machine, scope), node->first, out);
    if (keel_jinja_spend_bytes(machine, out->count - start))
        for (int64_t i = start; i < out->count; i++)
            out->marks[i] |= JINJA_GENERATED;
    return GOES_ON;
}

static flow run_loop_control(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                             jinja_text *out) {
    return node->kind == JINJA_NODE_BREAK ? BREAKS : CONTINUES;
}

static runner *const runners[JINJA_NODE_KINDS] = {[JINJA_NODE_PRINT] = run_print,
                                                  [JINJA_NODE_IF] = run_if,
                                                  [JINJA_NODE_FOR] = run_for,
                                                  [JINJA_NODE_SET] = run_set,
                                                  [JINJA_NODE_SET_BLOCK] = run_set,
                                                  [JINJA_NODE_MACRO] = run_macro,
                                                  [JINJA_NODE_GENERATION] = run_generation,
                                                  [JINJA_NODE_BREAK] = run_loop_control,
                                                  [JINJA_NODE_CONTINUE] = run_loop_control};

static flow run_statements(jinja_machine *machine, jinja_scope *scope, const jinja_node *node,
                           jinja_text *out) {
    flow result = GOES_ON;
    if (!keel_jinja_descend(machine))
        return result;
    for (; node && result == GOES_ON && keel_jinja_spend(machine, 1); node = node->next) {
        machine->line = node->line;
        result = runners[node->kind](machine, scope, node, out);
    }
    machine->depth--;
    return result;
}

jinja_value keel_jinja_capture(jinja_machine *machine, jinja_scope *scope, const jinja_node *body) {
    jinja_text out = {0};
    run_statements(machine, scope, body, &out);
    return keel_jinja_string_of(&out);
}

jinja_text keel_jinja_render(jinja_machine *machine, const jinja_template *parsed,
                             jinja_scope *variables) {
    jinja_text out = {0};
    run_statements(machine, keel_jinja_scope(machine, variables), parsed->body, &out);
    return out;
}

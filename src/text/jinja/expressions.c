/* Evaluating expressions. */
#include "text/jinja/syntax.h"

typedef jinja_value evaluator(jinja_machine *machine, jinja_scope *scope, const jinja_node *node);

static jinja_value constant(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    return node->value;
}

static jinja_value variable(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    const jinja_value *value = keel_jinja_look_up(machine, scope, node->value);
    if (value)
        return *value;
    const jinja_builtin *function = keel_jinja_find_builtin(keel_jinja_functions, node->value);
    return function
               ? JINJA_VALUE(JINJA_FUNCTION, .function = function)
               : JINJA_VALUE(JINJA_UNDEFINED, .text = node->value.text, .count = node->value.count);
}

static jinja_value collection(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_list list = {0};
    for (const jinja_node *item = node->first; item; item = item->next) {
        jinja_value value = keel_jinja_evaluate(machine, scope, item);
        if (node->value.kind == JINJA_DICT) {
            item = item->next;
            keel_jinja_put(machine, &list, value, keel_jinja_evaluate(machine, scope, item));
        } else {
            keel_jinja_push(machine, &list, value);
        }
    }
    return keel_jinja_collection(node->value.kind, &list);
}

static jinja_value attribute(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    return keel_jinja_attribute(machine, keel_jinja_evaluate(machine, scope, node->first),
                                node->value);
}

static jinja_value item(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_value owner = keel_jinja_evaluate(machine, scope, node->first);
    return keel_jinja_item(machine, owner, keel_jinja_evaluate(machine, scope, node->second));
}

static jinja_value slice(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    const jinja_node *parts[] = {node->first, node->second, node->third, node->fourth};
    jinja_value values[KEEL_COUNT(parts)];
    for (int i = 0; i < KEEL_COUNT(parts); i++)
        values[i] =
            parts[i] ? keel_jinja_evaluate(machine, scope, parts[i]) : JINJA_VALUE(JINJA_NONE);
    return keel_jinja_slice(machine, values[0], values[1], values[2], values[3]);
}

typedef struct arguments {
    jinja_value positional, keywords;
} arguments;

static arguments read_arguments(jinja_machine *machine, jinja_scope *scope,
                                const jinja_node *node) {
    jinja_list list = {0}, pairs = {0};
    for (; node; node = node->next) {
        bool is_keyword = node->kind == JINJA_NODE_KEYWORD || node->kind == JINJA_NODE_KEYWORDS;
        jinja_value value = keel_jinja_evaluate(machine, scope, is_keyword ? node->first : node);
        if (!is_keyword)
            keel_jinja_push(machine, &list, value);
        else if (node->kind == JINJA_NODE_KEYWORD)
            keel_jinja_put(machine, &pairs, node->value, value);
        else if (value.kind != JINJA_DICT)
            keel_jinja_reject(machine, "**", value);
        else
            for (int64_t i = 0; i < value.count && !machine->failure; i++)
                keel_jinja_put(machine, &pairs, value.items[2 * i], value.items[2 * i + 1]);
    }
    return (arguments){.positional = keel_jinja_collection(JINJA_LIST, &list),
                       .keywords = keel_jinja_collection(JINJA_DICT, &pairs)};
}

/* A macro sees the variables of the place where it was defined, and not its caller's. */
static jinja_value call_macro(jinja_machine *machine, jinja_value macro, arguments given) {
    jinja_scope *scope = keel_jinja_scope(machine, macro.scope);
    int64_t index = 0, taken = 0;
    for (const jinja_node *parameter = macro.macro->first; parameter && !machine->failure;
         parameter = parameter->next, index++) {
        const jinja_value *argument =
            index < given.positional.count
                ? &given.positional.items[index]
                : keel_jinja_find(machine, given.keywords, parameter->value);
        taken += argument != NULL;
        keel_jinja_bind(machine, scope, parameter->value,
                        argument           ? *argument
                        : parameter->first ? keel_jinja_evaluate(machine, scope, parameter->first)
                                           : JINJA_NOTHING);
    }
    if (taken < given.positional.count + given.keywords.count)
        return JINJA_FAIL(machine,
                          "the macro \"%.*s\" is given an argument that it does not name, and keel "
                          "lacks varargs and kwargs",
                          JINJA_QUOTE(macro.macro->value));
    return keel_jinja_capture(machine, scope, macro.macro->second);
}

static jinja_value call(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_value called = keel_jinja_evaluate(machine, scope, node->first);
    arguments given = read_arguments(machine, scope, node->second);
    if (called.kind == JINJA_MACRO)
        return call_macro(machine, called, given);
    if (called.kind == JINJA_FUNCTION)
        return keel_jinja_run(machine, called.function, called.self ? *called.self : JINJA_NOTHING,
                              given.positional, given.keywords);
    bool is_method = node->first->kind == JINJA_NODE_ATTRIBUTE;
    if (called.kind == JINJA_UNDEFINED && (is_method || node->first->kind == JINJA_NODE_NAME))
        return JINJA_FAIL(machine, "the %s \"%.*s\" is undefined, or keel lacks it",
                          is_method ? "method" : "function", JINJA_QUOTE(node->first->value));
    return keel_jinja_reject(machine, "a call", called);
}

static jinja_value filter(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    if (!node->builtin)
        return keel_jinja_lack(machine, node->kind == JINJA_NODE_TEST ? "test" : "filter",
                               node->value);
    jinja_value self = keel_jinja_evaluate(machine, scope, node->first);
    arguments given = read_arguments(machine, scope, node->second);
    return keel_jinja_run(machine, node->builtin, self, given.positional, given.keywords);
}

static jinja_value negation(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_value value = keel_jinja_evaluate(machine, scope, node->first);
    return node->kind == JINJA_NODE_NOT ? jinja_boolean(!keel_jinja_is_true(value))
           : value.kind == JINJA_REAL
               ? JINJA_VALUE(JINJA_REAL, .real = -value.real)
               : keel_jinja_operate(machine, JINJA_SUBTRACT, jinja_integer(0), value);
}

static jinja_value operation(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_value left = keel_jinja_evaluate(machine, scope, node->first);
    return keel_jinja_operate(machine, node->operation, left,
                              keel_jinja_evaluate(machine, scope, node->second));
}

/* As in Python, a < b < c is a < b and b < c. */
static jinja_value comparison(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_value left = keel_jinja_evaluate(machine, scope, node->first);
    for (const jinja_node *link = node->second; link; link = link->next) {
        jinja_value right = keel_jinja_evaluate(machine, scope, link->second);
        if (!keel_jinja_is_true(keel_jinja_operate(machine, link->operation, left, right)))
            return jinja_boolean(false);
        left = right;
    }
    return jinja_boolean(true);
}

static jinja_value logic(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    jinja_value left = keel_jinja_evaluate(machine, scope, node->first);
    return keel_jinja_is_true(left) == (node->kind == JINJA_NODE_OR)
               ? left
               : keel_jinja_evaluate(machine, scope, node->second);
}

static jinja_value choice(jinja_machine *machine, jinja_scope *scope, const jinja_node *node) {
    const jinja_node *chosen = keel_jinja_is_true(keel_jinja_evaluate(machine, scope, node->first))
                                   ? node->second
                                   : node->third;
    return chosen ? keel_jinja_evaluate(machine, scope, chosen) : JINJA_NOTHING;
}

static evaluator *const evaluators[] = {[JINJA_NODE_CONSTANT] = constant,
                                        [JINJA_NODE_NAME] = variable,
                                        [JINJA_NODE_COLLECTION] = collection,
                                        [JINJA_NODE_ATTRIBUTE] = attribute,
                                        [JINJA_NODE_ITEM] = item,
                                        [JINJA_NODE_SLICE] = slice,
                                        [JINJA_NODE_CALL] = call,
                                        [JINJA_NODE_FILTER] = filter,
                                        [JINJA_NODE_TEST] = filter,
                                        [JINJA_NODE_NOT] = negation,
                                        [JINJA_NODE_NEGATIVE] = negation,
                                        [JINJA_NODE_OPERATION] = operation,
                                        [JINJA_NODE_COMPARISON] = comparison,
                                        [JINJA_NODE_AND] = logic,
                                        [JINJA_NODE_OR] = logic,
                                        [JINJA_NODE_CHOICE] = choice};

jinja_value keel_jinja_evaluate(jinja_machine *machine, jinja_scope *scope,
                                const jinja_node *node) {
    if (!keel_jinja_descend(machine))
        return JINJA_NOTHING;
    int outer_line = machine->line;
    machine->line = node->line;
    jinja_value value = evaluators[node->kind](machine, scope, node);
    machine->depth--;
    if (machine->failure)
        return JINJA_NOTHING;
    machine->line = outer_line;
    return value;
}

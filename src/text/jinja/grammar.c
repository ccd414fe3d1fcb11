/* Parsing expressions. From the loosest: if, or, and, not, comparisons, + -, ~, * / // %, and then
 * filters and tests, which so bind tighter than any operator but a minus sign. */
#include "text/jinja/syntax.h"

#define NODE(lexer, ...) keel_jinja_node(lexer, (jinja_node){.kind = __VA_ARGS__})

static bool sees(const jinja_lexer *lexer, const char *word) {
    const jinja_token *token = &lexer->token;
    return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SIGN) &&
           jinja_text_is(token->spelling, word);
}

static bool sees_next(const jinja_lexer *lexer, const char *word) {
    jinja_lexer ahead = *lexer;
    keel_jinja_advance(&ahead);
    return sees(&ahead, word);
}

bool keel_jinja_accept(jinja_lexer *lexer, const char *word) {
    if (lexer->machine->failure || !sees(lexer, word))
        return false;
    keel_jinja_advance(lexer);
    return true;
}

void keel_jinja_refuse_token(jinja_lexer *lexer, const char *wanted) {
    keel_jinja_stop(lexer->machine, JINJA_MISTAKE, "expected %s, but found \"%.*s\"", wanted,
                    JINJA_QUOTE(lexer->token.spelling));
}

void keel_jinja_require(jinja_lexer *lexer, const char *word) {
    if (!keel_jinja_accept(lexer, word))
        keel_jinja_stop(lexer->machine, JINJA_MISTAKE, "expected \"%s\", but found \"%.*s\"", word,
                        JINJA_QUOTE(lexer->token.spelling));
}

jinja_value keel_jinja_read_name(jinja_lexer *lexer) {
    jinja_value name = lexer->token.spelling;
    if (lexer->token.kind != JINJA_TOKEN_NAME)
        keel_jinja_refuse_token(lexer, "a name");
    keel_jinja_advance(lexer);
    return name;
}

jinja_node *keel_jinja_node(jinja_lexer *lexer, jinja_node node) {
    jinja_node *copy = keel_jinja_allocate(lexer->machine, 1, sizeof *copy);
    node.line = node.line ? node.line : lexer->token.line;
    if (copy)
        *copy = node;
    return copy;
}

jinja_node **keel_jinja_link(jinja_node **end, jinja_node *node) {
    *end = node;
    return node ? &node->next : end;
}

/* Whether another item comes before the closing sign, which it takes if not. A comma may end the
 * list. */
static bool goes_on(jinja_lexer *lexer, const char *closer, bool is_first) {
    if (!is_first && !keel_jinja_accept(lexer, ",")) {
        keel_jinja_require(lexer, closer);
        return false;
    }
    return !keel_jinja_accept(lexer, closer) && !lexer->machine->failure;
}

static jinja_node *parse_collection(jinja_lexer *lexer, jinja_kind kind, const char *closer) {
    jinja_node *items = NULL, **end = &items;
    while (goes_on(lexer, closer, !items)) {
        end = keel_jinja_link(end, keel_jinja_parse_expression(lexer));
        if (kind == JINJA_DICT) {
            keel_jinja_require(lexer, ":");
            end = keel_jinja_link(end, keel_jinja_parse_expression(lexer));
        }
    }
    return NODE(lexer, JINJA_NODE_COLLECTION, .value = JINJA_VALUE(kind), .first = items);
}

static jinja_node *parse_arguments(jinja_lexer *lexer) {
    jinja_node *arguments = NULL, **end = &arguments;
    while (goes_on(lexer, ")", !arguments)) {
        jinja_node keyword = {.kind = JINJA_NODE_KEYWORDS};
        if (lexer->token.kind == JINJA_TOKEN_NAME && sees_next(lexer, "=")) {
            keyword =
                (jinja_node){.kind = JINJA_NODE_KEYWORD, .value = keel_jinja_read_name(lexer)};
            keel_jinja_advance(lexer);
        } else if (!keel_jinja_accept(lexer, "**")) {
            end = keel_jinja_link(end, keel_jinja_parse_expression(lexer));
            continue;
        }
        keyword.first = keel_jinja_parse_expression(lexer);
        end = keel_jinja_link(end, keel_jinja_node(lexer, keyword));
    }
    return arguments;
}

/* Strings that follow each other are one. */
static jinja_node *parse_constant(jinja_lexer *lexer) {
    jinja_value value = lexer->token.value;
    keel_jinja_advance(lexer);
    for (; value.kind == JINJA_STRING && lexer->token.kind == JINJA_TOKEN_CONSTANT &&
           lexer->token.value.kind == JINJA_STRING;
         keel_jinja_advance(lexer))
        value = keel_jinja_operate(lexer->machine, JINJA_ADD, value, lexer->token.value);
    return NODE(lexer, JINJA_NODE_CONSTANT, .value = value);
}

static jinja_node *parse_primary(jinja_lexer *lexer) {
    static const struct {
        const char *name, *capitalized;
        jinja_value value;
    } words[] = {{"true", "True", {.kind = JINJA_BOOLEAN, .integer = true}},
                 {"false", "False", {.kind = JINJA_BOOLEAN}},
                 {"none", "None", {.kind = JINJA_NONE}}};
    for (int i = 0; i < KEEL_COUNT(words); i++)
        if (keel_jinja_accept(lexer, words[i].name) ||
            keel_jinja_accept(lexer, words[i].capitalized))
            return NODE(lexer, JINJA_NODE_CONSTANT, .value = words[i].value);
    if (lexer->token.kind == JINJA_TOKEN_NAME)
        return NODE(lexer, JINJA_NODE_NAME, .value = keel_jinja_read_name(lexer));
    if (lexer->token.kind == JINJA_TOKEN_CONSTANT)
        return parse_constant(lexer);
    if (keel_jinja_accept(lexer, "["))
        return parse_collection(lexer, JINJA_LIST, "]");
    if (keel_jinja_accept(lexer, "{"))
        return parse_collection(lexer, JINJA_DICT, "}");
    if (!keel_jinja_accept(lexer, "(")) {
        keel_jinja_refuse_token(lexer, "a value");
        return NULL;
    }
    if (sees(lexer, ")"))
        return parse_collection(lexer, JINJA_TUPLE, ")");
    jinja_node *inner = keel_jinja_parse_tuple(lexer, true);
    keel_jinja_require(lexer, ")");
    return inner;
}

static jinja_node *parse_bound(jinja_lexer *lexer) {
    return sees(lexer, ":") || sees(lexer, "]") ? NULL : keel_jinja_parse_expression(lexer);
}

static jinja_node *parse_subscript(jinja_lexer *lexer, jinja_node *owner) {
    jinja_node node = {.kind = JINJA_NODE_ITEM, .first = owner};
    node.second = sees(lexer, ":") ? NULL : keel_jinja_parse_expression(lexer);
    if (keel_jinja_accept(lexer, ":")) {
        node.kind = JINJA_NODE_SLICE;
        node.third = parse_bound(lexer);
        node.fourth = keel_jinja_accept(lexer, ":") ? parse_bound(lexer) : NULL;
    }
    keel_jinja_require(lexer, "]");
    return keel_jinja_node(lexer, node);
}

static jinja_node *parse_postfix(jinja_lexer *lexer, jinja_node *node) {
    for (;;) {
        if (keel_jinja_accept(lexer, "."))
            node =
                lexer->token.kind == JINJA_TOKEN_CONSTANT
                    ? NODE(lexer, JINJA_NODE_ITEM, .first = node, .second = parse_constant(lexer))
                    : NODE(lexer, JINJA_NODE_ATTRIBUTE, .first = node,
                           .value = keel_jinja_read_name(lexer));
        else if (keel_jinja_accept(lexer, "["))
            node = parse_subscript(lexer, node);
        else if (keel_jinja_accept(lexer, "("))
            node = NODE(lexer, JINJA_NODE_CALL, .first = node, .second = parse_arguments(lexer));
        else
            return node;
    }
}

static jinja_node *parse_filter(jinja_lexer *lexer, jinja_node *value) {
    jinja_node filter = {.kind = JINJA_NODE_FILTER, .line = lexer->token.line, .first = value};
    filter.value = keel_jinja_read_name(lexer);
    filter.builtin = keel_jinja_find_filter(filter.value);
    filter.second = keel_jinja_accept(lexer, "(") ? parse_arguments(lexer) : NULL;
    return keel_jinja_node(lexer, filter);
}

/* One argument needs no parentheses, as in "is equalto 3". */
static jinja_node *parse_test(jinja_lexer *lexer, jinja_node *value) {
    bool is_negated = keel_jinja_accept(lexer, "not");
    jinja_node test = {.kind = JINJA_NODE_TEST, .line = lexer->token.line, .first = value};
    test.value = keel_jinja_read_name(lexer);
    test.builtin = keel_jinja_find_builtin(keel_jinja_tests, test.value);
    if (keel_jinja_accept(lexer, "("))
        test.second = parse_arguments(lexer);
    else if (lexer->token.kind == JINJA_TOKEN_CONSTANT || sees(lexer, "[") || sees(lexer, "{") ||
             (lexer->token.kind == JINJA_TOKEN_NAME && !sees(lexer, "else") && !sees(lexer, "or") &&
              !sees(lexer, "and")))
        test.second = parse_postfix(lexer, parse_primary(lexer));
    jinja_node *node = keel_jinja_node(lexer, test);
    return is_negated ? NODE(lexer, JINJA_NODE_NOT, .first = node) : node;
}

static jinja_node *parse_signed(jinja_lexer *lexer) {
    if (!keel_jinja_descend(lexer->machine))
        return NULL;
    jinja_node *node = keel_jinja_accept(lexer, "-")
                           ? NODE(lexer, JINJA_NODE_NEGATIVE, .first = parse_signed(lexer))
                           : parse_postfix(lexer, parse_primary(lexer));
    lexer->machine->depth--;
    return node;
}

static jinja_node *parse_filtered(jinja_lexer *lexer) {
    for (jinja_node *node = parse_signed(lexer);;) {
        if (keel_jinja_accept(lexer, "|")) {
            node = parse_filter(lexer, node);
        } else if (keel_jinja_accept(lexer, "is")) {
            node = parse_test(lexer, node);
        } else {
            if (sees(lexer, "**"))
                keel_jinja_lack(lexer->machine, "operator", lexer->token.spelling);
            return node;
        }
    }
}

/* One from `first` up to `end` that comes next; or `end`. */
static jinja_operator accept_operator(jinja_lexer *lexer, jinja_operator first,
                                      jinja_operator end) {
    while (first < end && !keel_jinja_accept(lexer, keel_jinja_operator_signs[first]))
        first++;
    return first;
}

static jinja_node *parse_arithmetic(jinja_lexer *lexer, int level) {
    static const jinja_operator starts[] = {JINJA_ADD, JINJA_CONCATENATE, JINJA_MULTIPLY,
                                            JINJA_EQUAL};
    if (level + 1 == KEEL_COUNT(starts))
        return parse_filtered(lexer);
    jinja_node *node = parse_arithmetic(lexer, level + 1);
    for (jinja_operator found, end = starts[level + 1];
         (found = accept_operator(lexer, starts[level], end)) != end;)
        node = NODE(lexer, JINJA_NODE_OPERATION, .operation = found, .first = node,
                    .second = parse_arithmetic(lexer, level + 1));
    return node;
}

static jinja_node *parse_comparison(jinja_lexer *lexer) {
    jinja_node *left = parse_arithmetic(lexer, 0), *rest = NULL, **end = &rest;
    for (jinja_operator found;
         (found = accept_operator(lexer, JINJA_EQUAL, JINJA_NOT_IN)) != JINJA_NOT_IN ||
         (keel_jinja_accept(lexer, "not") && (keel_jinja_require(lexer, "in"), true));)
        end = keel_jinja_link(end, NODE(lexer, JINJA_NODE_OPERATION, .operation = found,
                                        .second = parse_arithmetic(lexer, 0)));
    return rest ? NODE(lexer, JINJA_NODE_COMPARISON, .first = left, .second = rest) : left;
}

static jinja_node *parse_not(jinja_lexer *lexer) {
    int count = 0;
    while (keel_jinja_accept(lexer, "not"))
        count++;
    jinja_node *node = parse_comparison(lexer);
    while (count-- > 0)
        node = NODE(lexer, JINJA_NODE_NOT, .first = node);
    return node;
}

static jinja_node *parse_and(jinja_lexer *lexer) {
    jinja_node *node = parse_not(lexer);
    while (keel_jinja_accept(lexer, "and"))
        node = NODE(lexer, JINJA_NODE_AND, .first = node, .second = parse_not(lexer));
    return node;
}

static jinja_node *parse_or(jinja_lexer *lexer) {
    jinja_node *node = parse_and(lexer);
    while (keel_jinja_accept(lexer, "or"))
        node = NODE(lexer, JINJA_NODE_OR, .first = node, .second = parse_and(lexer));
    return node;
}

jinja_node *keel_jinja_parse_expression(jinja_lexer *lexer) {
    if (!keel_jinja_descend(lexer->machine))
        return NULL;
    jinja_node *node = parse_or(lexer);
    while (keel_jinja_accept(lexer, "if")) {
        jinja_node *condition = parse_or(lexer);
        jinja_node *other =
            keel_jinja_accept(lexer, "else") ? keel_jinja_parse_expression(lexer) : NULL;
        node = NODE(lexer, JINJA_NODE_CHOICE, .first = condition, .second = node, .third = other);
    }
    lexer->machine->depth--;
    return node;
}

jinja_node *keel_jinja_parse_tuple(jinja_lexer *lexer, bool takes_choice) {
    jinja_node *(*parse)(jinja_lexer *) = takes_choice ? keel_jinja_parse_expression : parse_or;
    jinja_node *items = NULL, **end = keel_jinja_link(&items, parse(lexer));
    if (!sees(lexer, ","))
        return items;
    while (keel_jinja_accept(lexer, ",") && lexer->token.kind != JINJA_TOKEN_TAG_END &&
           !sees(lexer, ")"))
        end = keel_jinja_link(end, parse(lexer));
    return NODE(lexer, JINJA_NODE_COLLECTION, .value = JINJA_VALUE(JINJA_TUPLE), .first = items);
}

/* Parsing statements. */
#include "base/escape.h"
#include "base/spans.h"
#include "text/jinja/jinja.h"
#include "text/jinja/syntax.h"

typedef struct parser {
    jinja_lexer lexer;
    bool is_in_loop; /* and in no macro or block within it */
    bool has_generation_blocks;
} parser;

static jinja_node *parse_statements(parser *self);

static void end_tag(parser *self) {
    if (self->lexer.token.kind != JINJA_TOKEN_TAG_END)
        keel_jinja_refuse_token(&self->lexer, "the end of the tag");
    keel_jinja_advance(&self->lexer);
}

/* From the end of an opening tag to the name in the tag that closes or continues it. */
static jinja_node *parse_body(parser *self, bool is_in_loop) {
    keel_jinja_accept(&self->lexer, ":");
    end_tag(self);
    bool was_in_loop = self->is_in_loop;
    self->is_in_loop = is_in_loop;
    jinja_node *body = parse_statements(self);
    self->is_in_loop = was_in_loop;
    return body;
}

static void close_block(parser *self, const char *word) {
    if (self->lexer.token.kind == JINJA_TOKEN_END)
        keel_jinja_stop(self->lexer.machine, JINJA_MISTAKE, "it ends with no \"%s\"", word);
    keel_jinja_require(&self->lexer, word);
}

static jinja_node *parse_branch(parser *self, bool has_condition) {
    jinja_node branch = {.kind = JINJA_NODE_IF, .line = self->lexer.token.line};
    branch.first = has_condition ? keel_jinja_parse_tuple(&self->lexer, false) : NULL;
    branch.second = parse_body(self, self->is_in_loop);
    return keel_jinja_node(&self->lexer, branch);
}

static void parse_if(parser *self, jinja_node *node) {
    node->first = keel_jinja_parse_tuple(&self->lexer, false);
    node->second = parse_body(self, self->is_in_loop);
    while (node && keel_jinja_accept(&self->lexer, "elif"))
        node = node->third = parse_branch(self, true);
    if (node && keel_jinja_accept(&self->lexer, "else"))
        node->third = parse_branch(self, false);
    close_block(self, "endif");
}

static jinja_node *parse_target(jinja_lexer *lexer);

/* A name, a namespace's member, or targets in parentheses. */
static jinja_node *parse_one_target(jinja_lexer *lexer) {
    if (keel_jinja_accept(lexer, "(")) {
        jinja_node *inner = parse_target(lexer);
        keel_jinja_require(lexer, ")");
        return inner;
    }
    jinja_node *name = keel_jinja_node(
        lexer, (jinja_node){.kind = JINJA_NODE_NAME, .value = keel_jinja_read_name(lexer)});
    if (!keel_jinja_accept(lexer, "."))
        return name;
    return keel_jinja_node(lexer, (jinja_node){.kind = JINJA_NODE_ATTRIBUTE,
                                               .value = keel_jinja_read_name(lexer),
                                               .first = name});
}

static jinja_node *parse_target(jinja_lexer *lexer) {
    if (!keel_jinja_descend(lexer->machine))
        return NULL;
    jinja_node *targets = NULL, **end = &targets;
    do
        end = keel_jinja_link(end, parse_one_target(lexer));
    while (keel_jinja_accept(lexer, ","));
    lexer->machine->depth--;
    return targets && targets->next
               ? keel_jinja_node(lexer,
                                 (jinja_node){.kind = JINJA_NODE_COLLECTION, .first = targets})
               : targets;
}

static void parse_for(parser *self, jinja_node *node) {
    jinja_lexer *lexer = &self->lexer;
    node->second = parse_target(lexer);
    keel_jinja_require(lexer, "in");
    node->third = keel_jinja_parse_tuple(lexer, false);
    jinja_node pass = {.kind = JINJA_NODE_IF};
    pass.first = keel_jinja_accept(lexer, "if") ? keel_jinja_parse_expression(lexer) : NULL;
    if (keel_jinja_accept(lexer, "recursive"))
        keel_jinja_lack(lexer->machine, "kind of loop", jinja_string("recursive"));
    pass.second = parse_body(self, true);
    node->first = keel_jinja_node(lexer, pass);
    if (keel_jinja_accept(lexer, "else"))
        node->fourth = parse_body(self, self->is_in_loop);
    close_block(self, "endfor");
}

static void parse_set(parser *self, jinja_node *node) {
    node->first = parse_target(&self->lexer);
    if (keel_jinja_accept(&self->lexer, "=")) {
        node->second = keel_jinja_parse_tuple(&self->lexer, true);
        return;
    }
    node->kind = JINJA_NODE_SET_BLOCK;
    node->second = parse_body(self, false);
    close_block(self, "endset");
}

static void parse_macro(parser *self, jinja_node *node) {
    jinja_lexer *lexer = &self->lexer;
    node->value = keel_jinja_read_name(lexer);
    keel_jinja_require(lexer, "(");
    for (jinja_node **end = &node->first;
         !keel_jinja_accept(lexer, ")") && !lexer->machine->failure;) {
        if (node->first)
            keel_jinja_require(lexer, ",");
        jinja_node parameter = {.kind = JINJA_NODE_KEYWORD, .value = keel_jinja_read_name(lexer)};
        parameter.first = keel_jinja_accept(lexer, "=") ? keel_jinja_parse_expression(lexer) : NULL;
        end = keel_jinja_link(end, keel_jinja_node(lexer, parameter));
    }
    node->second = parse_body(self, false);
    close_block(self, "endmacro");
}

static void parse_generation(parser *self, jinja_node *node) {
    self->has_generation_blocks = true;
    node->first = parse_body(self, false);
    close_block(self, "endgeneration");
}

static void parse_loop_control(parser *self, jinja_node *node) {
    if (!self->is_in_loop)
        keel_jinja_stop(self->lexer.machine, JINJA_MISTAKE,
                        "break and continue must be directly in a loop");
}

static const struct {
    const char *name;
    jinja_node_kind kind;
    void (*parse)(parser *self, jinja_node *node);
} tags[] = {{"if", JINJA_NODE_IF, parse_if},
            {"for", JINJA_NODE_FOR, parse_for},
            {"set", JINJA_NODE_SET, parse_set},
            {"macro", JINJA_NODE_MACRO, parse_macro},
            {"generation", JINJA_NODE_GENERATION, parse_generation},
            {"break", JINJA_NODE_BREAK, parse_loop_control},
            {"continue", JINJA_NODE_CONTINUE, parse_loop_control}};

/* False, with the name not taken, for a tag that belongs to an open block. */
static bool parse_tag(parser *self, jinja_node *node) {
    jinja_lexer *lexer = &self->lexer;
    for (int i = 0; i < KEEL_COUNT(tags); i++) {
        if (keel_jinja_accept(lexer, tags[i].name)) {
            node->kind = tags[i].kind;
            tags[i].parse(self, node);
            return true;
        }
    }
    jinja_value name = lexer->token.spelling;
    keel_span word = {name.text, (size_t)name.count};
    if (lexer->token.kind != JINJA_TOKEN_NAME)
        keel_jinja_refuse_token(lexer, "the name of a tag");
    else if (!keel_span_starts(word, "end") && !keel_span_among(word, "|elif|else|"))
        keel_jinja_lack(lexer->machine, "tag", name);
    return false;
}

static jinja_node *parse_statements(parser *self) {
    jinja_lexer *lexer = &self->lexer;
    jinja_node *statements = NULL, **end = &statements;
    if (!keel_jinja_descend(lexer->machine))
        return NULL;
    while (lexer->token.kind != JINJA_TOKEN_END) {
        jinja_token token = lexer->token;
        jinja_node node = {.kind = JINJA_NODE_PRINT, .line = token.line};
        keel_jinja_advance(lexer);
        if (token.kind == JINJA_TOKEN_TEXT && token.spelling.count == 0)
            continue;
        if (token.kind == JINJA_TOKEN_TEXT)
            node.first = keel_jinja_node(
                lexer, (jinja_node){.kind = JINJA_NODE_CONSTANT, .value = token.spelling});
        else if (token.kind == JINJA_TOKEN_PRINT_START)
            node.first = keel_jinja_parse_tuple(lexer, true);
        else if (!parse_tag(self, &node))
            break;
        if (token.kind != JINJA_TOKEN_TEXT)
            end_tag(self);
        end = keel_jinja_link(end, keel_jinja_node(lexer, node));
    }
    lexer->machine->depth--;
    return statements;
}

/* A C string in which each line ends with \n, but the last with nothing. */
static const char *copy_source(jinja_machine *machine, keel_span source) {
    machine->line = 1;
    if (source.length > JINJA_MOST_SOURCE_BYTES)
        keel_jinja_stop(machine, JINJA_PAST_LIMIT, "it is longer than the limit of %d MiB",
                        JINJA_MOST_SOURCE_BYTES >> 20);
    char *copy = keel_jinja_allocate(machine, (int64_t)source.length + 1, 1), *out = copy;
    if (!copy)
        return NULL;
    for (size_t at = 0; at < source.length;) {
        bool whole;
        size_t length = (size_t)keel_character_start(source.text + at, source.length - at, &whole);
        if (!whole || !source.text[at]) {
            keel_jinja_stop(machine, JINJA_MISTAKE, "it is not text in UTF-8");
            return NULL;
        }
        memcpy(out, source.text + at, length);
        at += length;
        if (*out == '\r') {
            *out = '\n';
            at += at < source.length && source.text[at] == '\n';
        }
        machine->line += *out == '\n';
        out += length;
    }
    out[out > copy && out[-1] == '\n' ? -1 : 0] = '\0';
    return copy;
}

jinja_template keel_jinja_parse(jinja_machine *machine, keel_span source) {
    const char *text = copy_source(machine, source);
    if (!text)
        return (jinja_template){0};
    parser self = {.lexer = {.machine = machine, .start = text, .at = text, .line = 1}};
    keel_jinja_advance(&self.lexer);
    jinja_node *body = parse_statements(&self);
    if (self.lexer.token.kind != JINJA_TOKEN_END)
        keel_jinja_stop(machine, JINJA_MISTAKE, "\"%.*s\" belongs to no open block",
                        JINJA_QUOTE(self.lexer.token.spelling));
    return (jinja_template){.body = body, .has_generation_blocks = self.has_generation_blocks};
}

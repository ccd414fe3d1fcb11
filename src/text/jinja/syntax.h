/* A template's tokens and its tree. */
#ifndef KEEL_TEXT_JINJA_SYNTAX_H
#define KEEL_TEXT_JINJA_SYNTAX_H

#include "text/jinja/builtins.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_END,  /* of the source, or after a failure */
    JINJA_TOKEN_TEXT, /* between tags */
    JINJA_TOKEN_PRINT_START,
    JINJA_TOKEN_STATEMENT_START,
    JINJA_TOKEN_TAG_END,
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_SIGN,
    JINJA_TOKEN_CONSTANT
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    jinja_value spelling; /* in the source; of text, without the white space that tags strip */
    jinja_value value;    /* of a constant */
    int line;
} jinja_token;

/* A copy can read ahead. */
typedef struct jinja_lexer {
    jinja_machine *machine;
    const char *start, *at; /* in the source, which is a C string with only \n for line ends */
    int line;
    char closer;  /* the first character of the open tag's end; or 0 between tags */
    int brackets; /* open within it */
    jinja_token token;
} jinja_lexer;

/* lexer.c. Reads the next token. */
void keel_jinja_advance(jinja_lexer *lexer);

/* Each comment says what the node's first, second, third and fourth child are. A child may start a
 * list. */
typedef enum jinja_node_kind {
    JINJA_NODE_CONSTANT,
    JINJA_NODE_NAME,
    JINJA_NODE_COLLECTION, /* of the kind of its value: the items, or keys and values in turn */
    JINJA_NODE_ATTRIBUTE,  /* the owner */
    JINJA_NODE_ITEM,       /* the owner, the key */
    JINJA_NODE_SLICE,      /* the owner, and any start, stop and step */
    JINJA_NODE_CALL,       /* what is called, the arguments */
    JINJA_NODE_FILTER,     /* the value, the arguments */
    JINJA_NODE_TEST,       /* the same */
    JINJA_NODE_NOT,        /* the operand */
    JINJA_NODE_NEGATIVE,   /* the same */
    JINJA_NODE_OPERATION,  /* the two operands */
    JINJA_NODE_COMPARISON, /* the leftmost operand, and operations that have only a second one */
    JINJA_NODE_AND,        /* the two operands */
    JINJA_NODE_OR,         /* the same */
    JINJA_NODE_CHOICE,     /* the condition, the value if it holds, and any other */
    JINJA_NODE_KEYWORD,    /* an argument's value, or any default of a macro's parameter */
    JINJA_NODE_KEYWORDS,   /* the dict after ** */

    JINJA_NODE_PRINT,      /* the value */
    JINJA_NODE_IF,         /* the condition, which an else lacks; the body; the next branch */
    JINJA_NODE_FOR,        /* an IF with the filter and the body; the target; the items; the else */
    JINJA_NODE_SET,        /* the target, the value */
    JINJA_NODE_SET_BLOCK,  /* the target, the body */
    JINJA_NODE_MACRO,      /* the parameters, the body */
    JINJA_NODE_GENERATION, /* the body */
    JINJA_NODE_BREAK,
    JINJA_NODE_CONTINUE,
    JINJA_NODE_KINDS
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    int line;
    jinja_operator operation;
    jinja_value value;            /* a constant, or the node's name */
    const jinja_builtin *builtin; /* NULL for one that keel lacks, which fails once it is reached */
    struct jinja_node *first, *second, *third, *fourth, *next;
} jinja_node;

/* grammar.c. Those that make a node give NULL after a failure. A word is a name or a sign. */
bool keel_jinja_accept(jinja_lexer *lexer, const char *word);
void keel_jinja_require(jinja_lexer *lexer, const char *word);
jinja_value keel_jinja_read_name(jinja_lexer *lexer);
void keel_jinja_refuse_token(jinja_lexer *lexer, const char *wanted);
jinja_node *keel_jinja_node(jinja_lexer *lexer, jinja_node node);

/* Puts the node, if any, at the end of a list, and returns the list's new end. */
jinja_node **keel_jinja_link(jinja_node **end, jinja_node *node);

/* The second also takes a tuple with no parentheses; without `takes_choice`, it stops at "if". */
jinja_node *keel_jinja_parse_expression(jinja_lexer *lexer);
jinja_node *keel_jinja_parse_tuple(jinja_lexer *lexer, bool takes_choice);

/* expressions.c */
jinja_value keel_jinja_evaluate(jinja_machine *machine, jinja_scope *scope, const jinja_node *node);

/* statements.c. What the statements print, in a scope that the caller has made for them. */
jinja_value keel_jinja_capture(jinja_machine *machine, jinja_scope *scope, const jinja_node *body);

#endif

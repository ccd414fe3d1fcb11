/* The part of Jinja that chat templates use, as transformers sets it up: trim_blocks, lstrip_blocks
 * and loop controls are on, and nothing is escaped. docs/chat-templates.md lists what it has. */
#ifndef KEEL_TEXT_JINJA_JINJA_H
#define KEEL_TEXT_JINJA_JINJA_H

#include "text/jinja/value.h"

/* It lies in the memory of the machine that parsed it. */
typedef struct jinja_template {
    const struct jinja_node *body;
    bool has_generation_blocks;
} jinja_template;

/* parser.c. After a failure, the machine has the problem and its line. */
jinja_template keel_jinja_parse(jinja_machine *machine, keel_span source);

/* statements.c. The output, with a mark for each byte. The variables do not change. */
jinja_text keel_jinja_render(jinja_machine *machine, const jinja_template *parsed,
                             jinja_scope *variables);

#endif

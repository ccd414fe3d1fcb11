#include "tensor/node.h"

/* Freeing a node releases its inputs, which can free their nodes. Those wait in a list, so that a
 * chain of any length takes no stack. */
void keel_node_release(keel_context *context, keel_node *node) {
    if (--node->references > 0)
        return;
    node->next_dying = context->dying_nodes;
    context->dying_nodes = node;
    if (context->freeing_nodes)
        return;
    context->freeing_nodes = true;
    while (context->dying_nodes) {
        node = context->dying_nodes;
        context->dying_nodes = node->next_dying;
        for (int i = 0; i < node->input_count; i++)
            keel_release(node->inputs[i].tensor);
        for (int i = 0; i < node->output_count; i++)
            keel_storage_release(context, node->outputs[i].view.storage);
        keel_free(&context->memory, node);
    }
    context->freeing_nodes = false;
}

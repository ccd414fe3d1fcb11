#include "graph/journal.h"
#include "graph/submit.h"

void keel_journal_open(keel_context *context, keel_journal *journal, bool is_step) {
    *journal = (keel_journal){.context = context,
                              .outer = context->journal,
                              .tracing = context->tracing,
                              .opened_at = ++context->clock,
                              .is_step = is_step};
    context->journal = journal;
}

static bool is_listening(const keel_journal *journal) {
    return !journal->is_sealed && journal->tracing == journal->context->tracing;
}

bool keel_journals_listen(const keel_context *context) {
    for (const keel_journal *journal = context->journal; journal; journal = journal->outer)
        if (is_listening(journal))
            return true;
    return false;
}

static bool wants(const keel_journal *journal, const keel_storage *storage) {
    return is_listening(journal) && storage->made_at < journal->opened_at &&
           storage->saved_by != journal->opened_at &&
           (journal->is_step || storage->purpose != KEEL_FOR_GRADIENT) &&
           !(journal->spares_update && journal->context->origin.pass == KEEL_PASS_UPDATE);
}

/* A GPU that has met an error copies nothing, so that must be known first. */
static keel_view copy_of(keel_context *context, keel_view view) {
    keel_device *device = view.storage->device;
    size_t bytes = (size_t)(keel_shape_count(&view.shape) * keel_element_bytes(view.dtype));
    if (!context->tracing && !keel_collect(context, device, true))
        return (keel_view){0};
    keel_view copy = keel_view_row_major(keel_workspace_new(context, device, bytes, "backup"),
                                         view.dtype, &view.shape);
    if (copy.storage)
        keel_submit_copy(context, "backup", copy, view);
    return copy;
}

void keel_journal_note_view(keel_context *context, const keel_view *view) {
    keel_storage *storage = view->storage;
    int64_t count = keel_shape_count(&view->shape);
    keel_view copy = {0};
    for (keel_journal *journal = context->journal; journal && count > 0; journal = journal->outer) {
        if (!wants(journal, storage))
            continue;
        copy = copy.storage ? copy : copy_of(context, *view);
        if (!copy.storage || !keel_usable(context) ||
            !KEEL_PUSH(&context->memory, &journal->entries,
                       (keel_journal_entry){*view, copy, keel_actual(storage)->version}))
            break;
        keel_storage_hold(storage);
        keel_storage_hold(copy.storage);
        if (copy.storage->bytes == storage->bytes)
            storage->saved_by = journal->opened_at;
    }
    keel_storage_release(context, copy.storage);
}

void keel_journal_note_launch(keel_context *context, const keel_launch *launch) {
    for (int i = 0; i < launch->output_count; i++)
        keel_journal_note_view(context, &launch->outputs[i]);
}

void keel_journal_note_gradient(keel_tensor *leaf) {
    keel_context *context = leaf->context;
    for (keel_journal *journal = context->journal; journal; journal = journal->outer) {
        if (!journal->is_step || !is_listening(journal) || leaf->made_at >= journal->opened_at ||
            leaf->traced_by == journal->opened_at ||
            !KEEL_PUSH(&context->memory, &journal->gradients,
                       (keel_gradient_entry){leaf, leaf->gradient, leaf->gradient_kinds}))
            continue;
        keel_hold(leaf->gradient);
        keel_hold(leaf)->traced_by = journal->opened_at;
    }
}

/* With its values, the storage gets its version back: what was saved for a gradient holds again. */
static void restore(const keel_journal *journal, keel_journal_entry *entry) {
    keel_context *context = journal->context;
    keel_device *device = entry->copy.storage->device;
    keel_instruction program[2];
    keel_launch launch = keel_copy_launch(&entry->original, &entry->copy, program);
    if (!keel_submit(context, "restore", &launch) && !journal->tracing)
        device->interface->launch(device, &launch);
    keel_actual(entry->original.storage)->version = entry->version;
}

/* A step that clears its gradients does so even when it fails, as keel_minimize does. */
static void restore_gradient(const keel_gradient_entry *entry) {
    if (!entry->leaf->gradient)
        return;
    keel_replace(&entry->leaf->gradient, entry->gradient);
    entry->leaf->gradient_kinds = entry->kinds;
}

void keel_journal_close(keel_journal *journal, keel_journal_end end) {
    keel_context *context = journal->context;
    context->journal = journal->outer;
    if (end == KEEL_UNDO_IF_FAILED && journal->entries.count + journal->gradients.count > 0)
        keel_synchronize(context);
    bool undoes = end == KEEL_UNDO_WRITES || (end == KEEL_UNDO_IF_FAILED && !keel_usable(context));
    for (int64_t i = journal->entries.count - 1; i >= 0; i--) {
        keel_journal_entry *entry = &journal->entries.items[i];
        if (undoes)
            restore(journal, entry);
        keel_storage_release(context, entry->original.storage);
        keel_storage_release(context, entry->copy.storage);
    }
    for (int64_t i = journal->gradients.count - 1; i >= 0; i--) {
        if (undoes)
            restore_gradient(&journal->gradients.items[i]);
        keel_release(journal->gradients.items[i].gradient);
        keel_release(journal->gradients.items[i].leaf);
    }
    keel_free(&context->memory, journal->entries.items);
    keel_free(&context->memory, journal->gradients.items);
}

#include "graph/packing.h"
#include "graph/submit.h"

static keel_packing *new_packing(keel_context *context, const keel_view *weight,
                                 keel_dtype precision, size_t bytes) {
    keel_storage *packed =
        keel_workspace_new(context, weight->storage->device, bytes, "packed weight");
    keel_packing *packing = packed ? keel_allocate(&context->memory, sizeof *packing) : NULL;
    if (!packing) {
        keel_storage_release(context, packed);
        return NULL;
    }
    *packing = (keel_packing){context, 0, weight->storage->packings, *weight, precision, packed, 0};
    weight->storage->packings = packing;
    packed->module = weight->storage->module;
    keel_storage_hold(weight->storage);
    return packing;
}

size_t keel_bytes_to_pack(const keel_task *task) {
    const keel_launch *launch = &task->launch;
    if (launch->kernel != KEEL_KERNEL_MATMUL)
        return 0;
    const keel_value *value = keel_value_of(&launch->inputs[1]);
    if (value->kind != KEEL_VALUE_EXTERNAL || value->written || value->trained ||
        keel_is_shared(value->source))
        return 0;
    keel_device *device = value->source->device;
    return device->interface->packed_bytes ? device->interface->packed_bytes(device, launch) : 0;
}

keel_packing *keel_pack_constant(keel_context *context, keel_task *task) {
    size_t bytes = keel_bytes_to_pack(task);
    if (bytes == 0)
        return NULL;
    keel_launch *launch = &task->launch;
    keel_view weight = launch->inputs[1];
    weight.storage = keel_value_of(&weight)->source;
    keel_dtype precision = launch->attributes.matmul.precision;
    keel_packing *packing = weight.storage->packings;
    while (packing &&
           (packing->precision != precision || !keel_view_equal(&packing->weight, &weight)))
        packing = packing->next;
    packing = packing ? packing : new_packing(context, &weight, precision, bytes);
    if (packing) {
        packing->references++;
        launch->attributes.matmul.packed = packing->packed;
    }
    return packing;
}

void keel_packing_refresh(keel_packing *packing) {
    const keel_storage *weight = packing->weight.storage;
    if (packing->version == weight->version && !keel_is_shared(weight))
        return;
    keel_view packed = keel_view_row_major(packing->packed, KEEL_U8,
                                           &(keel_shape){1, {(int64_t)packing->packed->bytes}});
    keel_launch launch = {.kernel = KEEL_KERNEL_PACK,
                          .input_count = 1,
                          .output_count = 1,
                          .inputs = &packing->weight,
                          .outputs = &packed,
                          .attributes.matmul = {packing->precision}};
    if (keel_submit(packing->context, "pack", &launch))
        packing->version = weight->version;
}

void keel_packing_release(keel_packing *packing) {
    if (--packing->references > 0)
        return;
    keel_packing **link = &packing->weight.storage->packings;
    while (*link != packing)
        link = &(*link)->next;
    *link = packing->next;
    keel_storage_release(packing->context, packing->weight.storage);
    keel_storage_release(packing->context, packing->packed);
    keel_free(&packing->context->memory, packing);
}

void keel_outdate_packings(const keel_storage *weight) {
    for (keel_packing *packing = weight->packings; packing; packing = packing->next)
        packing->version = 0;
}

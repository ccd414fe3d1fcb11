#include "graph/packing.h"

#include <keel/autograd.h>
#include <keel/dlpack.h>

#include <dlpack/dlpack.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* kDLBool, which headers before 0.8 lack. */
#define BOOL_CODE 6

static const uint8_t codes[KEEL_DTYPE_COUNT] = {
    [KEEL_F32] = kDLFloat, [KEEL_BF16] = kDLBfloat, [KEEL_F16] = kDLFloat, [KEEL_F64] = kDLFloat,
    [KEEL_I64] = kDLInt,   [KEEL_I32] = kDLInt,     [KEEL_U8] = kDLUInt,   [KEEL_BOOL] = BOOL_CODE};

static void delete_foreign(void *foreign) {
    DLManagedTensor *managed = foreign;
    if (managed->deleter)
        managed->deleter(managed);
}

keel_tensor *keel_from_dlpack(keel_context *context, DLManagedTensor *managed) {
    if (!managed)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "from_dlpack: the tensor is NULL");
    const DLTensor *foreign = &managed->dl_tensor;
    DLDataType type = foreign->dtype;
    keel_dtype dtype = 0;
    while (keel_is_dtype(dtype) && (codes[dtype] != type.code || type.lanes != 1 ||
                                    8 * keel_element_bytes(dtype) != type.bits))
        dtype++;
    if (!keel_is_dtype(dtype))
        keel_raise(context, KEEL_ERROR_DTYPE,
                   "from_dlpack: keel has no dtype of code %d, %d bits and %d lanes", type.code,
                   type.bits, type.lanes);
    if (foreign->device.device_type != kDLCPU && foreign->device.device_type != kDLCUDAHost)
        keel_raise(context, KEEL_ERROR_DEVICE, "from_dlpack: device type %d is not host memory",
                   (int)foreign->device.device_type);
    return keel_wrap(context, foreign->data ? (char *)foreign->data + foreign->byte_offset : NULL,
                     dtype, foreign->ndim, foreign->shape, foreign->strides, delete_foreign,
                     managed);
}

/* The receiver and the context each own it, and may let go at any time on any thread, so it comes
 * from malloc and the last one frees it. Only the context's side touches the tensor. */
typedef struct loan {
    DLManagedTensor managed;
    int64_t shape[KEEL_MAX_RANK], strides[KEEL_MAX_RANK];
    atomic_int owners;
} loan;

typedef struct lender {
    keel_object object;
    keel_tensor *tensor;
    loan *loan;
} lender;

static void let_go(DLManagedTensor *managed) {
    if (atomic_fetch_sub(&((loan *)managed)->owners, 1) == 1)
        free(managed);
}

static void clear_lender(keel_object *object) {
    keel_storage *storage = ((lender *)object)->tensor->view.storage;
    storage->loans--;
    keel_outdate_packings(storage);
    keel_release(((lender *)object)->tensor);
    let_go(&((lender *)object)->loan->managed);
}

/* Releasing a tensor can run a caller's callback, which may free other objects, so the search
 * starts again after each. */
static void end_returned_loans(keel_context *context) {
    for (keel_object *object = context->objects; object;) {
        bool returned = object->clear == clear_lender && ((lender *)object)->loan->owners == 1;
        if (returned)
            keel_object_disown(object);
        object = returned ? context->objects : object->next;
    }
}

DLManagedTensor *keel_to_dlpack(keel_tensor *tensor) {
    void *data = (void *)keel_data(tensor);
    if (!data)
        return NULL;
    keel_context *context = tensor->context;
    end_returned_loans(context);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *kept = keel_hold(keel_detach(tensor));
    keel_scope_end(scope);
    loan *lent = malloc(sizeof *lent);
    lender *owner = kept && lent ? keel_object_new(context, sizeof *owner, clear_lender) : NULL;
    if (!owner) {
        keel_release(kept);
        free(lent);
        return KEEL_FAIL(context, KEEL_ERROR_MEMORY, "to_dlpack: out of memory");
    }
    const keel_view *view = &kept->view;
    *lent = (loan){
        .managed = {.dl_tensor = {.data = data,
                                  .device = {kDLCPU, 0},
                                  .ndim = view->shape.rank,
                                  .dtype = {codes[view->dtype],
                                            (uint8_t)(8 * keel_element_bytes(view->dtype)), 1},
                                  .shape = lent->shape,
                                  .strides = lent->strides},
                    .deleter = let_go},
        .owners = 2};
    memcpy(lent->shape, view->shape.sizes, sizeof lent->shape);
    memcpy(lent->strides, view->strides, sizeof lent->strides);
    view->storage->loans++;
    owner->tensor = kept;
    owner->loan = lent;
    return &lent->managed;
}

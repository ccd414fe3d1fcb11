/* Exchanging CPU tensors with other libraries through DLPack, with no copy. The structs are those
 * of <dlpack/dlpack.h>, which only a caller who looks inside them needs. */
#ifndef KEEL_DLPACK_H
#define KEEL_DLPACK_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

struct DLManagedTensor;

/* A tensor over the other library's memory. keel calls the deleter exactly once: when the last
 * tensor over that memory goes, or before this call returns if it fails. The rules of keel_wrap
 * hold, and the dtype must be one of keel's. */
KEEL_API keel_tensor *keel_from_dlpack(keel_context *context, struct DLManagedTensor *managed);

/* The memory stays valid until the deleter is called or the context is freed, whichever comes
 * first. The deleter may be called from any thread, and after the context has gone. It only marks
 * the memory as returned: keel lets go of it at the next keel_to_dlpack or keel_context_free.
 * Until then the borrower may write to it between keel's calls, and captured steps see that. */
KEEL_API struct DLManagedTensor *keel_to_dlpack(keel_tensor *tensor);

KEEL_END_DECLARATIONS

#endif

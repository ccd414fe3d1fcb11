/* Modules: trees of named parameters with a forward function and a train or evaluate mode.
 *
 * A parameter is named by its path, as in PyTorch: "encoder.0.weight". A pattern matches whole
 * names, with * for any run of characters and ? for one. */
#ifndef KEEL_MODULE_H
#define KEEL_MODULE_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Returns the module's result. It finds its members through keel_module_state or by name; only a
 * child that it finds by name can be changed by keel_replace_module. */
typedef keel_tensor *(*keel_forward_function)(keel_module *self, keel_tensor *input);

/* A module of your own, in train mode, with `state_size` zeroed bytes at keel_module_state.
 * `forward` may be NULL for a module that only holds others, or that takes several inputs. */
KEEL_API keel_module *keel_module_new(keel_context *context, keel_forward_function forward,
                                      size_t state_size);

/* Those bytes, which are aligned for any type and last as long as the module. Check for NULL, which
 * a module that could not be made gives. */
KEEL_API void *keel_module_state(keel_module *module);
KEEL_API keel_context *keel_module_context(const keel_module *module);

/* Frees a module that has no parent, with its children, before its context would. */
KEEL_API void keel_module_free(keel_module *module);

/* Each adds a member under a name with no dot in it, and returns the member, borrowed from the
 * module. A parameter is a float leaf, and starts to require a gradient. A buffer is state that no
 * optimizer touches. A tensor replaces an earlier one of the same name, and may be in several
 * modules: that ties weights. A child may have several parents too. */
KEEL_API keel_tensor *keel_add_parameter(keel_module *module, const char *name, keel_tensor *value);
KEEL_API keel_tensor *keel_add_buffer(keel_module *module, const char *name, keel_tensor *value);
KEEL_API keel_module *keel_add_module(keel_module *module, const char *name, keel_module *child);

/* Puts `replacement` in the place of the module at `path`, in that one's mode. Both must have a
 * forward function. To wrap the old one, add it to the replacement first; its parameters then have
 * longer names. Tied weights stay tied, and captured steps are traced again. An optimizer keeps the
 * parameters that it was made with, so make it afterwards.
 *
 * Returns the old module. If nothing else holds it, it belongs to its context again, and
 * keel_module_free ends it sooner; otherwise that does nothing. */
KEEL_API keel_module *keel_replace_module(keel_module *module, const char *path,
                                          keel_module *replacement);

/* Calls `visit` for each module below this one whose path matches the pattern, parents first, until
 * an error stands. It may replace modules: only the paths that were there at the start are visited.
 */
typedef void (*keel_module_visitor)(keel_module *root, const char *path, keel_module *module,
                                    void *user);
KEEL_API void keel_visit_modules(keel_module *module, const char *pattern,
                                 keel_module_visitor visit, void *user);

/* For building a model whose weights are about to be loaded, as on PyTorch's meta device. While it
 * is on, a new tensor has a shape, a dtype and a device but no values: it takes no memory for them,
 * and no random numbers. Once it is off, keel_load_module, keel_load_state_dict and
 * keel_checkpoint_load give such parameters and buffers the memory that they read into; views that
 * were made earlier get none. Till then keel_module_cast and keel_module_to_device work, and any
 * use of the values is a KEEL_ERROR_STATE. Returns the earlier setting. */
KEEL_API bool keel_set_skip_init(keel_context *context, bool skip);

/* Runs the forward function in a scope of its own, from which the result escapes. Meanwhile the
 * input's device is the default, and errors and reports have the module's path. A function that
 * returns NULL is an error. */
KEEL_API keel_tensor *keel_forward(keel_module *module, keel_tensor *input);

/* A forward function of several inputs, and a call of one in the way of keel_forward, with the
 * first as the input. There are one or more, and all but the first may be NULL. */
typedef keel_tensor *(*keel_block_function)(keel_module *self, int count,
                                            keel_tensor *const *inputs);
KEEL_API keel_tensor *keel_forward_with(keel_module *module, keel_block_function function,
                                        int count, keel_tensor *const *inputs);

/* The same for up to 16 inputs; or with no function keel_forward. It keeps only the inputs for the
 * backward pass, which runs the module again with the same random numbers; so running statistics
 * are updated twice. A gradient may flow only to the inputs and the module's parameters. The module
 * must live until then, in the same mode, and no module may be replaced meanwhile. */
KEEL_API keel_tensor *keel_recompute(keel_module *module, keel_block_function function, int count,
                                     keel_tensor *const *inputs);

/* Sets train or evaluate mode for the module and all below it. */
KEEL_API void keel_set_training(keel_module *module, bool training);
KEEL_API bool keel_is_training(const keel_module *module);

/* The parameters of the whole tree in the order they were added, a tied one once. The count is of
 * tensors, not of their elements. The tensors and names are borrowed. */
KEEL_API int64_t keel_parameter_count(keel_module *module);
KEEL_API keel_tensor *keel_parameter_at(keel_module *module, int64_t index);
KEEL_API const char *keel_parameter_name(keel_module *module, int64_t index);

/* The parameter or buffer, or the child, at a path; borrowed. It is an error if there is none. */
KEEL_API keel_tensor *keel_find_tensor(keel_module *module, const char *path);
KEEL_API keel_module *keel_find_module(keel_module *module, const char *path);

/* Freezes or thaws the parameters that match. A frozen one gets no gradient and no update. It is an
 * error if none matches. */
KEEL_API void keel_freeze(keel_module *module, const char *pattern, bool frozen);

/* Converts every float parameter and buffer. Call it before making an optimizer. */
KEEL_API void keel_module_cast(keel_module *module, keel_dtype dtype);

KEEL_END_DECLARATIONS

#endif

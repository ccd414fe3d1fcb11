#include "nn/optimizer.h"
#include "ops/finite.h"

/* What the closing sum carries. After these, a flag for each parameter that has a gradient. */
enum {
    NOTE_COUNT,
    NOTE_OVERFLOW,
    NOTE_PRESENT
};

static void broadcast_once(keel_tensor *tensor, int64_t root, uint64_t mark) {
    keel_context *context = tensor->context;
    if (tensor->mark == mark || tensor->view.storage->read_only)
        return;
    tensor->mark = mark;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *values = keel_broadcast(tensor, root);
    if (keel_own_rank(context) != root)
        keel_assign(tensor, values);
    keel_scope_end(scope);
}

void keel_broadcast_members(keel_module *module, bool parameters, int64_t root, uint64_t mark) {
    keel_members members = {0};
    keel_list_members(module, &members);
    for (int64_t i = 0; i < members.count; i++)
        if (members.items[i].tensor &&
            (parameters || !(members.items[i].is_parameter || members.items[i].format)))
            broadcast_once(members.items[i].tensor, root, mark);
    keel_free(&module->object.context->memory, members.items);
}

bool keel_broadcast_module(keel_module *module, int64_t root) {
    keel_context *context = keel_module_context(module);
    if (keel_usable(context))
        keel_broadcast_members(module, true, root, ++context->clock);
    return keel_barrier(context);
}

void keel_start_data_parallel(keel_optimizer *optimizer, keel_tensor *rows, uint64_t mark) {
    keel_context *context = optimizer->object.context;
    for (int64_t i = 0; i < optimizer->count; i++)
        broadcast_once(optimizer->parameters[i], 0, mark);
    optimizer->data_parallel.is_on = true;
    keel_replace(&optimizer->data_parallel.rows, rows);
    context->revision++;
    context->ranks.seed_offset = keel_mix_bits((uint64_t)keel_own_rank(context));
    keel_publish_random_state(context);
}

void keel_optimizer_set_count(keel_optimizer *optimizer, keel_tensor *count) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (context && (keel_tensor_context(count) != context || keel_numel(count) != 1))
        keel_raise(context, KEEL_ERROR_SHAPE, "set_count: needs a tensor of one element");
    else if (context && optimizer->data_parallel.is_on)
        keel_replace(&optimizer->data_parallel.count, keel_detach(count));
}

static keel_tensor *own_count(const keel_data_parallel *data_parallel, keel_context *context) {
    keel_tensor *rows =
        data_parallel->rows ? data_parallel->rows : keel_ones(context, KEEL_F32, KEEL_SCALAR_SHAPE);
    if (!data_parallel->count)
        return rows;
    return keel_mul(keel_reshape(keel_cast(data_parallel->count, KEEL_F32), KEEL_SCALAR_SHAPE),
                    keel_clamp(rows, 0, 1));
}

static bool is_scattered(const keel_reducer *self, int64_t index) {
    return self->is_private && self->optimizer->slots[index].is_sharded &&
           self->optimizer->parameters[index]->requires_grad;
}

static void list_ends(keel_reducer *self) {
    const keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    KEEL_ARRAY(int64_t) ends = {0};
    for (int64_t i = optimizer->count - 1; i >= 0; i--) {
        if (!is_scattered(self, i))
            continue;
        self->scattered += keel_numel(optimizer->parameters[i]);
        (void)KEEL_PUSH(&context->memory, &ends, self->scattered);
    }
    if (ends.count > 0)
        self->ends = keel_from_data(context, ends.items, KEEL_I64, KEEL_SHAPE(ends.count));
    keel_free(&context->memory, ends.items);
    self->next_whole = self->scattered;
}

void keel_reducer_begin(keel_reducer *self, keel_optimizer *optimizer, keel_tensor *overflow,
                        bool is_private) {
    keel_context *context = optimizer->object.context;
    *self =
        (keel_reducer){optimizer, .count = own_count(&optimizer->data_parallel, context),
                       .overflow = overflow, .is_private = is_private, .waiting = optimizer->count};
    list_ends(self);
    keel_dtype dtype = context->ranks.gradient_dtype;
    int64_t total = 0;
    for (int64_t i = 0; i < optimizer->count; i++) {
        const keel_tensor *parameter = optimizer->parameters[i];
        total += parameter->requires_grad ? keel_numel(parameter) : 0;
        dtype = dtype == KEEL_F32 && parameter->view.dtype == KEEL_F64 ? KEEL_F64 : dtype;
        self->layout =
            keel_mix_bits(self->layout + 2 * (uint64_t)total + optimizer->slots[i].is_sharded + 1);
    }
    self->layout = keel_mix_bits(self->layout + (uint64_t)self->scattered) + 2 * (uint64_t)dtype +
                   optimizer->scaler.was_used;
    self->flat = keel_tensor_new(context, context->device, dtype, &(keel_shape){1, {total}});
}

static keel_tensor *gradient_so_far(const keel_tensor *parameter) {
    return parameter->incoming ? parameter->incoming : parameter->gradient;
}

static keel_tensor *take_place(keel_reducer *self, keel_tensor *flat, int64_t index) {
    const keel_tensor *parameter = self->optimizer->parameters[index];
    int64_t *next = is_scattered(self, index) ? &self->next_scattered : &self->next_whole,
            first = *next;
    *next += keel_numel(parameter);
    return keel_reshape(keel_slice(flat, 0, first, *next, 1), keel_rank(parameter),
                        keel_sizes(parameter));
}

static int64_t count_ready(const keel_reducer *self) {
    return self->next_scattered < self->scattered ? self->next_scattered : self->next_whole;
}

static void lay_out(keel_reducer *self, int64_t index) {
    const keel_tensor *parameter = self->optimizer->parameters[index];
    keel_context *context = parameter->context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *place = take_place(self, self->flat, index),
                *gradient = gradient_so_far(parameter);
    if (gradient)
        gradient =
            keel_mul(keel_cast(gradient, keel_compute_dtype(gradient->view.dtype)), self->count);
    if (place)
        keel_copy(place, gradient ? gradient : keel_literal(context, 0));
    keel_tensor *overflow = self->overflow;
    if (overflow && gradient)
        overflow = keel_logical_or(overflow, keel_any_nonfinite(place));
    self->overflow = keel_scope_escape(scope, overflow);
}

static void submit(keel_reducer *self, keel_tensor *notes) {
    static const keel_op op = {.name = "exchange", .kernel = KEEL_KERNEL_EXCHANGE};
    keel_tensor *operands[] = {self->flat, notes, self->ends};
    keel_exchange_settings settings = {.ready = count_ready(self),
                                       .notes = NOTE_PRESENT + self->optimizer->count,
                                       .layout = self->layout};
    KEEL_APPLY(self->optimizer->object.context, &op, .input_count = KEEL_COUNT(operands),
               .inputs = operands, KEEL_ATTRIBUTES(settings), .output_count = notes ? 2 : 1,
               .outputs = operands);
    self->sent = settings.ready;
}

void keel_reducer_send(void *reducer) {
    keel_reducer *self = reducer;
    const keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    keel_origin origin = context->origin;
    while (self->waiting > 0 && !optimizer->parameters[self->waiting - 1]->last_user &&
           keel_usable(context)) {
        const keel_tensor *parameter = optimizer->parameters[--self->waiting];
        context->origin =
            (keel_origin){"exchange", optimizer->slots[self->waiting].name, KEEL_PASS_UPDATE};
        if (parameter->requires_grad)
            lay_out(self, self->waiting);
        int64_t bucket =
            keel_divide_up(context->ranks.bucket_bytes, keel_element_bytes(self->flat->view.dtype));
        if (count_ready(self) / bucket > self->sent / bucket)
            submit(self, NULL);
    }
    context->origin = origin;
}

static keel_tensor *write_notes(const keel_reducer *self) {
    const keel_optimizer *optimizer = self->optimizer;
    keel_tensor *notes =
        keel_ones(optimizer->object.context, KEEL_F32, KEEL_SHAPE(NOTE_PRESENT + optimizer->count));
    keel_assign(keel_select(notes, 0, NOTE_COUNT), self->count);
    if (self->overflow)
        keel_assign(keel_select(notes, 0, NOTE_OVERFLOW), self->overflow);
    for (int64_t i = 0; i < optimizer->count; i++)
        if (optimizer->parameters[i]->requires_grad && !optimizer->parameters[i]->gradient)
            keel_assign(keel_select(notes, 0, NOTE_PRESENT + i),
                        keel_literal(optimizer->object.context, 0));
    return notes;
}

/* The update can divide as it reads, which spares a pass over them. But a sum might not fit in a
 * narrower dtype, and a scaled loss has a factor of its own. */
static bool may_stay_sums(const keel_reducer *self) {
    const keel_optimizer *optimizer = self->optimizer;
    bool may = self->is_private && !optimizer->scaler.was_used && self->flat &&
               !keel_is_half(self->flat->view.dtype);
    for (int64_t i = 0; may && i < optimizer->count; i++)
        may = !optimizer->parameters[i]->requires_grad ||
              optimizer->parameters[i]->view.dtype == self->flat->view.dtype;
    return may;
}

static keel_tensor *means_of(keel_tensor *flat, keel_tensor *share) {
    keel_tensor *wide = keel_cast(flat, keel_compute_dtype(keel_tensor_dtype(flat)));
    if (wide != flat || !wide)
        return keel_mul(wide, share);
    keel_copy(flat, keel_mul(flat, share));
    return flat;
}

keel_tensor *keel_reducer_finish(keel_reducer *self) {
    keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    keel_origin origin = context->origin;
    context->origin = (keel_origin){"exchange", "", KEEL_PASS_UPDATE};
    keel_tensor *notes = write_notes(self);
    if (notes)
        submit(self, notes);
    keel_tensor *overflow = optimizer->scaler.was_used
                                ? keel_cast(keel_select(notes, 0, NOTE_OVERFLOW), KEEL_BOOL)
                                : NULL;
    keel_tensor *total = keel_select(notes, 0, NOTE_COUNT),
                *share = keel_reciprocal(keel_masked_fill(total, keel_logical_not(total), 1));
    self->share = may_stay_sums(self) ? share : NULL;
    keel_tensor *gradients = self->share ? self->flat : means_of(self->flat, share);
    self->next_scattered = 0;
    self->next_whole = self->scattered;
    for (int64_t i = optimizer->count - 1; i >= 0 && keel_usable(context); i--) {
        keel_tensor *parameter = optimizer->parameters[i];
        if (!parameter->requires_grad)
            continue;
        keel_tensor *is_unused =
            parameter->gradient ? NULL : keel_logical_not(keel_select(notes, 0, NOTE_PRESENT + i));
        optimizer->slots[i].skip =
            is_unused && overflow ? keel_logical_or(is_unused, overflow) : is_unused;
        parameter->gradient_kinds |= optimizer->scaler.was_used ? KEEL_SCALED : KEEL_UNSCALED;
        keel_replace(&parameter->gradient,
                     keel_cast(take_place(self, gradients, i), parameter->view.dtype));
    }
    context->origin = origin;
    return overflow;
}

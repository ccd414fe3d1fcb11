#include "graph/exchange.h"

#include <string.h>

#define CALL "the exchange of gradients"

static size_t bytes_in(const keel_exchange_round *round, int64_t count) {
    return (size_t)(count * keel_element_bytes(round->dtype));
}

static bool is_mirrored(const keel_exchange_round *round) {
    return round->host && !round->gradients.device->interface->address;
}

static char *address_of(const keel_view *view) {
    const keel_storage *storage = view->storage;
    return (char *)storage->device->interface->address(storage->buffer) + storage->offset +
           view->offset * keel_element_bytes(view->dtype);
}

static void forget_round(keel_context *context) {
    keel_exchange_round *round = &context->ranks.round;
    if (is_mirrored(round))
        keel_free(&context->memory, round->host);
    keel_free(&context->memory, round->notes);
    keel_free(&context->memory, round->ends);
    *round = (keel_exchange_round){0};
}

/* No rank may enter `join`, which waits for all, before each is known to be able to. */
static bool join_devices(keel_context *context, keel_device *device) {
    keel_ranks *ranks = &context->ranks;
    char id[KEEL_GROUP_ID_BYTES] = {0};
    device->group->prepare(device, ranks->link.rank == 0 ? id : NULL);
    device->interface->collect(device, false, &context->error);
    if (!keel_agree(context, "joining the GPUs", 0, NULL, 0) ||
        !keel_link_broadcast(context, id, sizeof id, 0))
        return false;
    device->group->join(device, id, (int)ranks->link.rank, (int)ranks->link.ranks);
    device->interface->collect(device, false, &context->error);
    ranks->has_joined_devices = keel_agree(context, "joining the GPUs", 1, NULL, 0);
    if (!ranks->has_joined_devices)
        device->group->leave(device);
    return ranks->has_joined_devices;
}

/* A rank that fails issues the rest of the round with no launch to go by. */
static void copy_ends(keel_context *context, const keel_view *ends) {
    keel_exchange_round *round = &context->ranks.round;
    round->run_count = keel_shape_count(&ends->shape);
    size_t bytes = (size_t)round->run_count * sizeof *round->ends;
    round->ends = keel_allocate(&context->memory, bytes);
    if (round->ends)
        memcpy(round->ends, address_of(ends), bytes);
}

static bool open_round(keel_context *context, const keel_launch *launch) {
    keel_ranks *ranks = &context->ranks;
    const keel_view *view = launch->outputs;
    keel_device *device = view->storage->device;
    if (device->group && !ranks->has_joined_devices && !join_devices(context, device))
        return false;
    keel_exchange_round *round = &ranks->round;
    *round = (keel_exchange_round){
        .gradients = *view->storage,
        .dtype = view->dtype,
        .count = keel_shape_count(&view->shape),
        .bucket = keel_divide_up(ranks->bucket_bytes, keel_element_bytes(view->dtype)),
        .note_count = launch->attributes.exchange.notes};
    round->notes =
        keel_allocate_zeroed(&context->memory, (size_t)round->note_count + 1, sizeof(float));
    if (launch->inputs[2].storage)
        copy_ends(context, &launch->inputs[2]);
    if (device->interface->address)
        round->host = address_of(view);
    else if (!device->group)
        round->host = keel_allocate(&context->memory, bytes_in(round, round->count));
    uint64_t detail = keel_mix_bits(launch->attributes.exchange.layout + (uint64_t)round->bucket);
    round->is_open = keel_usable(context) && keel_start_agreement(context, CALL, detail);
    if (!round->is_open)
        forget_round(context);
    return round->is_open;
}

static bool start_buckets(keel_context *context) {
    keel_exchange_round *round = &context->ranks.round;
    keel_device *device = round->gradients.device;
    while (round->started < round->count) {
        bool scatters = round->runs_started < round->run_count;
        int64_t count = scatters ? round->ends[round->runs_started] - round->started
                                 : keel_smaller(round->bucket, round->count - round->started);
        size_t offset = bytes_in(round, round->started);
        if (round->started + count > round->ready)
            break;
        if (!round->host)
            device->group->start_sum(device, round->gradients.buffer,
                                     round->gradients.offset + offset, count, round->dtype);
        else if (scatters ? !keel_link_scatter(context, round->host + offset, count, round->dtype)
                          : !keel_link_reduce(context, round->host + offset, count, round->dtype,
                                              KEEL_COMBINE_SUM))
            return false;
        round->runs_started += scatters;
        round->started += count;
    }
    return true;
}

/* Buckets that are ready are held back until the agreement has ended. Returns whether the round is
 * still open. */
static bool drive(keel_context *context, bool waits_for_agreement) {
    keel_exchange_round *round = &context->ranks.round;
    bool ended = true;
    bool going =
        keel_link_advance(context, waits_for_agreement && !round->is_agreed ? NULL : &ended);
    if (going && ended && !round->is_agreed)
        going = round->is_agreed = keel_end_agreement(context);
    if (!going || (round->is_agreed && !start_buckets(context)))
        forget_round(context);
    return round->is_open;
}

/* Returns whether the sums are there, and no rank has failed. */
static bool close_round(keel_context *context, bool has_failed) {
    keel_exchange_round *round = &context->ranks.round;
    keel_device *device = round->gradients.device;
    round->ready = round->count;
    round->notes[0] = has_failed;
    if (!drive(context, true))
        return false;
    bool is_sound = keel_link_reduce(context, round->notes, round->note_count + 1, KEEL_F32,
                                     KEEL_COMBINE_SUM) &&
                    keel_link_advance(context, NULL) && round->notes[0] == 0;
    if (device->group && is_sound) {
        device->group->await(device);
    } else if (device->group) {
        /* The failed rank's GPU may never do its part. */
        device->group->leave(device);
        context->ranks.has_joined_devices = false;
    }
    return is_sound;
}

void keel_abandon_exchange(keel_context *context) {
    if (!context->ranks.round.is_open)
        return;
    close_round(context, true);
    forget_round(context);
}

/* The failed rank gives its message at its next agreement, once it has made its diagnosis. */
static bool finish(keel_context *context, const keel_view *notes) {
    keel_exchange_round *round = &context->ranks.round;
    const keel_storage *gradients = &round->gradients;
    keel_device *device = gradients->device;
    size_t bytes = (size_t)round->note_count * sizeof(float);
    device->interface->read(device, notes->storage->buffer, notes->storage->offset,
                            round->notes + 1, bytes);
    bool is_sound = close_round(context, false);
    if (is_sound)
        device->interface->write(device, notes->storage->buffer, notes->storage->offset,
                                 round->notes + 1, bytes);
    if (is_sound && is_mirrored(round))
        device->interface->write(device, gradients->buffer, gradients->offset, round->host,
                                 bytes_in(round, round->count));
    forget_round(context);
    if (!is_sound && keel_usable(context))
        keel_agree(context, CALL, 0, NULL, 0);
    return is_sound;
}

static bool stop(const keel_context *context, keel_error *failure) {
    return keel_error_set(failure, context->error.code, "%s", context->error.message);
}

bool keel_advance_exchange(keel_context *context, keel_error *failure) {
    return drive(context, false) || stop(context, failure);
}

static bool run_exchange(keel_context *context, const keel_launch *launch, keel_error *failure) {
    keel_exchange_round *round = &context->ranks.round;
    keel_device *device = launch->outputs->storage->device;
    bool is_last = launch->output_count > 1;
    device->interface->collect(device, is_last || !device->group, failure);
    if (failure->code != KEEL_OK)
        return false;
    if (!round->is_open && !open_round(context, launch))
        return stop(context, failure);
    size_t done = bytes_in(round, round->ready);
    round->ready = launch->attributes.exchange.ready;
    if (is_mirrored(round))
        device->interface->read(device, round->gradients.buffer, round->gradients.offset + done,
                                round->host + done, bytes_in(round, round->ready) - done);
    /* The host runs ahead of a GPU, so there it loses nothing by waiting. */
    return (is_last ? finish(context, &launch->outputs[1])
                    : drive(context, device->group != NULL)) ||
           stop(context, failure);
}

static bool gather_shares(keel_context *context, const keel_view *view) {
    int64_t count = keel_shape_count(&view->shape);
    return keel_agree(context, "gathering the shares",
                      (uint64_t)count * KEEL_DTYPE_COUNT + view->dtype, NULL, 0) &&
           keel_link_gather_shares(context, address_of(view), count,
                                   (size_t)keel_element_bytes(view->dtype));
}

bool keel_run_collective(keel_context *context, const keel_launch *launch, keel_error *failure) {
    if (launch->kernel == KEEL_KERNEL_EXCHANGE)
        return run_exchange(context, launch, failure);
    const keel_view *view = launch->outputs;
    view->storage->device->interface->collect(view->storage->device, true, failure);
    if (failure->code != KEEL_OK)
        return false;
    return (launch->kernel == KEEL_KERNEL_AGREE
                ? keel_agree(context, "a sharded update", 0, (double *)address_of(view), 1)
                : gather_shares(context, view)) ||
           stop(context, failure);
}

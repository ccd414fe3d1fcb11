/* TensorBoard's event files: records that each hold an Event message between two checksums. */
#include "base/compress.h"
#include "base/number.h"
#include "observe/protobuf.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/environment.h"
#include "os/writer.h"
#include "tensor/tensor.h"

#include <keel/keel.h>

#include <errno.h>

/* The numbers of the fields in event.proto and summary.proto. */
/* clang-format off */
enum {
    EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION = 7,
    SESSION_STATUS = 1, STATUS_START = 1,
    SUMMARY_VALUE = 1,
    VALUE_TAG = 1, VALUE_NUMBER = 2, VALUE_IMAGE = 4,
    IMAGE_HEIGHT = 1, IMAGE_WIDTH = 2, IMAGE_CHANNELS = 3, IMAGE_PNG = 4
};
/* clang-format on */

enum {
    HEADING_BYTES = 12
};

struct keel_events {
    keel_object object;
    keel_path path;
    int file; /* or -1 */
    uint64_t size;
    keel_message record;
    int64_t summary, value; /* where those fields start in the record */
};

/* CRC-32C, rotated and shifted as the format has it. */
static uint32_t checksum(const char *data, size_t size) {
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        sum ^= (uint8_t)data[i];
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1) * 0x82F63B78u;
    }
    sum = ~sum;
    return (sum >> 15 | sum << 17) + 0xA282EAD8u;
}

static void begin_record(keel_events *events, int64_t step) {
    events->record.bytes.count = 0;
    keel_text_add(events->record.memory, &events->record.bytes, (char[HEADING_BYTES]){0},
                  HEADING_BYTES);
    keel_put_double(&events->record, EVENT_TIME, keel_unix_seconds());
    keel_put_integer(&events->record, EVENT_STEP, step);
}

static bool end_record(keel_events *events) {
    keel_context *context = events->object.context;
    keel_text *bytes = &events->record.bytes;
    if (!keel_usable(context))
        return false;
    uint64_t length = (uint64_t)bytes->count - HEADING_BYTES;
    uint32_t sums[] = {checksum((const char *)&length, sizeof length),
                       checksum(bytes->items + HEADING_BYTES, length)};
    memcpy(bytes->items, &length, sizeof length);
    memcpy(bytes->items + sizeof length, &sums[0], sizeof *sums);
    if (!keel_text_add(&context->memory, bytes, (const char *)&sums[1], sizeof *sums))
        return false;
    if (keel_write_at(events->file, events->size, bytes->items, (size_t)bytes->count)) {
        events->size += (uint64_t)bytes->count;
        return true;
    }
    keel_error_set_system(&context->error, events->path.text, "write", errno);
    keel_truncate_file(events->file, events->size);
    return false;
}

static void clear_events(keel_object *object) {
    keel_events *events = (keel_events *)object;
    keel_close_file(events->file);
    keel_free(&object->context->memory, events->record.bytes.items);
}

/* TensorBoard reads a folder's files in the order of their names. Two runs can start in one second,
 * so microseconds follow the seconds. */
static bool open_file(keel_events *events, const char *folder) {
    keel_error *error = &events->object.context->error;
    if (!keel_make_folders(folder))
        return keel_error_set_system(error, folder, "make the folder", errno);
    do {
        char name[96];
        keel_format(name, sizeof name, "events.out.tfevents.%.6f.%d", keel_unix_seconds(),
                    keel_process_id());
        events->path = keel_join_path(folder, name);
        events->file = keel_create_file(events->path.text);
    } while (events->file < 0 && errno == EEXIST);
    return events->file >= 0 || keel_error_set_system(error, events->path.text, "write", errno);
}

keel_events *keel_events_new(keel_context *context, const char *folder, int64_t first_step) {
    if (!keel_usable(context) || !folder)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "events: the folder is NULL");
    keel_events *events = keel_object_new(context, sizeof *events, clear_events);
    if (!events)
        return NULL;
    events->file = -1;
    events->record.memory = &context->memory;
    if (open_file(events, folder)) {
        begin_record(events, 0);
        keel_put_utf8(&events->record, EVENT_VERSION, "brain.Event:2");
        end_record(events);
        begin_record(events, first_step);
        int64_t session = keel_begin_field(&events->record, EVENT_SESSION);
        keel_put_integer(&events->record, SESSION_STATUS, STATUS_START);
        keel_end_field(&events->record, session);
    }
    if (end_record(events))
        return events;
    keel_events_free(events);
    return NULL;
}

void keel_events_free(keel_events *events) {
    keel_object_disown(events);
}

static bool begin_value(keel_events *events, const char *tag, int64_t step) {
    if (!events ||
        !keel_check_not_tracing(events->object.context, "events", "Write after the step."))
        return false;
    if (!tag)
        return KEEL_REFUSE(events->object.context, KEEL_ERROR_ARGUMENT, "events: the tag is NULL");
    begin_record(events, step);
    events->summary = keel_begin_field(&events->record, EVENT_SUMMARY);
    events->value = keel_begin_field(&events->record, SUMMARY_VALUE);
    keel_put_utf8(&events->record, VALUE_TAG, tag);
    return true;
}

static bool end_value(keel_events *events) {
    keel_end_field(&events->record, events->value);
    keel_end_field(&events->record, events->summary);
    return end_record(events);
}

bool keel_events_scalar(keel_events *events, const char *tag, int64_t step, double value) {
    if (!begin_value(events, tag, step))
        return false;
    keel_put_float(&events->record, VALUE_NUMBER, (float)value);
    return end_value(events);
}

static const char *pixels_of(keel_tensor *image) {
    image = keel_to_device(keel_detach(image), "cpu");
    if (image && image->view.dtype != KEEL_U8) {
        keel_tensor *levels = keel_mul_scalar(keel_cast(image, KEEL_F32), 255);
        image = keel_cast(keel_clamp(keel_round(levels), 0, 255), KEEL_U8);
    }
    return keel_data(keel_contiguous(image));
}

bool keel_events_image(keel_events *events, const char *tag, int64_t step, keel_tensor *image) {
    if (!begin_value(events, tag, step))
        return false;
    keel_context *context = events->object.context;
    if (keel_tensor_context(image) != context)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "events: the image is NULL, or belongs to another context");
    const keel_shape *shape = &image->view.shape;
    int64_t channels = shape->rank == 2 ? 1 : shape->rank == 3 ? shape->sizes[2] : 0;
    if ((channels != 1 && channels != 3 && channels != 4) || keel_shape_count(shape) == 0)
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           "events: %s is no image of [height, width] with 1, 3 or 4 channels last",
                           KEEL_SHOW(shape));
    keel_message *record = &events->record;
    int64_t start = keel_begin_field(record, VALUE_IMAGE);
    keel_put_integer(record, IMAGE_HEIGHT, shape->sizes[0]);
    keel_put_integer(record, IMAGE_WIDTH, shape->sizes[1]);
    keel_put_integer(record, IMAGE_CHANNELS, channels);
    int64_t png = keel_begin_field(record, IMAGE_PNG);
    keel_scope scope = keel_scope_begin(context);
    const char *pixels = pixels_of(image);
    if (pixels)
        keel_append_png(&context->memory, &record->bytes, pixels, shape->sizes[0], shape->sizes[1],
                        channels);
    keel_scope_end(scope);
    keel_end_field(record, png);
    keel_end_field(record, start);
    return end_value(events);
}

/* A command is a header, and then for a kernel each argument's size and its value in whole words;
 * for a product, the product. */
#include "devices/gpu/dispatch.h"

enum {
    MOST_GROUPS_OF_A_LOOP = 1 << 16,
    USUAL_RANK = 4
};

typedef struct header {
    int64_t words;  /* with these */
    void *function; /* NULL for a product */
    int64_t groups;
    const char *template, *op;
} header;

#define WORDS_IN(bytes) keel_divide_up((int64_t)(bytes), sizeof(uint64_t))

static void add_strings(keel_gpu *gpu, keel_text *text, const char *const *strings) {
    for (; *strings; strings++)
        if (!keel_text_add(gpu->memory, text, *strings, strlen(*strings)))
            keel_gpu_lacked_memory(gpu);
}

#define ADD(gpu, text, ...)                                                                        \
    add_strings(gpu, &(gpu)->dispatch.text, (const char *const[]){__VA_ARGS__, NULL})

void keel_write_definitions(keel_gpu *gpu, const char *const *strings) {
    add_strings(gpu, &gpu->dispatch.definitions, strings);
}

static void add_words(keel_gpu *gpu, keel_gpu_commands *words, const void *value, size_t bytes) {
    if (!KEEL_RESERVE(gpu->memory, words, words->count + WORDS_IN(bytes))) {
        keel_gpu_lacked_memory(gpu);
        return;
    }
    memcpy(words->items + words->count, value, bytes);
    words->count += WORDS_IN(bytes);
}

static void add_argument(keel_gpu *gpu, const void *value, size_t bytes) {
    add_words(gpu, &gpu->dispatch.words, &bytes, sizeof bytes);
    add_words(gpu, &gpu->dispatch.words, value, bytes);
}

const char *keel_gpu_type(keel_dtype dtype) {
    return dtype == KEEL_BOOL ? "b8" : keel_dtype_name(dtype);
}

keel_digits keel_digits_of(int number) {
    keel_digits digits = {""};
    for (int last = (number >= 10) + (number >= 100); last >= 0; last--, number /= 10)
        digits.text[last] = (char)('0' + number % 10);
    return digits;
}

static void begin_command(keel_gpu *gpu, const char *template) {
    gpu->dispatch.template = template;
    gpu->dispatch.words.count = 0;
    add_words(gpu, &gpu->dispatch.words, &(header){.template = template, .op = gpu->origin->op},
              sizeof(header));
}

void keel_dispatch_begin(keel_gpu *gpu, const char *template, keel_dtype real) {
    keel_dispatch *dispatch = &gpu->dispatch;
    dispatch->definitions.count = dispatch->parameters.count = dispatch->set_up.count =
        dispatch->largest = 0;
    dispatch->body = NULL;
    dispatch->needs_f64 = real == KEEL_F64;
    begin_command(gpu, template);
    stpcpy(stpcpy(dispatch->name, "keel_"), template);
    KEEL_WRITE(gpu, "#define TEMPLATE_", template, "\n#define real ", keel_gpu_type(real), "\n");
    ADD(gpu, parameters, "GLOBAL int *status");
    ADD(gpu, set_up, "");
    add_argument(gpu, &gpu->flags->handle, sizeof(keel_gpu_handle));
}

void keel_define_variant(keel_gpu *gpu, const char *name) {
    KEEL_WRITE(gpu, "#define KERNEL_", name, "\n");
    stpcpy(stpcpy(gpu->dispatch.name, "keel_"), name);
}

static void note_index(keel_gpu *gpu, int64_t value) {
    gpu->dispatch.largest = keel_larger(gpu->dispatch.largest, value < 0 ? -value : value);
}

void keel_give_tensor(keel_gpu *gpu, const char *name, const keel_view *view) {
    bool given = view && view->storage;
    const char *type = keel_gpu_type(given ? view->dtype : KEEL_F32);
    KEEL_WRITE(gpu, "#define ", name, "_dtype ", type, "\n#define ", name, "_given ",
               given ? "1\n" : "0\n");
    ADD(gpu, parameters, ", \\\n    GLOBAL ", type, " *", name, ", long ", name, "_offset");
    ADD(gpu, set_up, " \\\n    ", name, " += ", name, "_offset;");
    int64_t offset = given ? keel_gpu_offset(view) : 0;
    add_argument(gpu, &(given ? view->storage->buffer : gpu->flags)->handle,
                 sizeof(keel_gpu_handle));
    add_argument(gpu, &offset, sizeof offset);
    if (given) {
        note_index(gpu, keel_larger(keel_view_span(view), keel_shape_count(&view->shape)));
        gpu->dispatch.needs_f64 |= view->dtype == KEEL_F64;
    }
}

void keel_give_stride(keel_gpu *gpu, const char *name, const char *suffix, int64_t value) {
    ADD(gpu, parameters, ", \\\n    long given_", name, suffix);
    ADD(gpu, set_up, " \\\n    const place ", name, suffix, " = (place)given_", name, suffix, ";");
    add_argument(gpu, &value, sizeof value);
    note_index(gpu, value);
}

void keel_give_operands(keel_gpu *gpu, const keel_launch *launch) {
    for (int i = 0; i < launch->input_count; i++)
        keel_give_tensor(gpu, keel_kernel_of(launch)->inputs[i], &launch->inputs[i]);
    for (int i = 0; i < launch->output_count; i++)
        keel_give_tensor(gpu, keel_kernel_of(launch)->outputs[i], &launch->outputs[i]);
}

void keel_give_size(keel_gpu *gpu, const char *name, int64_t value) {
    keel_give_stride(gpu, name, "", value);
}

void keel_give_integer(keel_gpu *gpu, const char *name, int64_t value) {
    ADD(gpu, parameters, ", \\\n    long ", name);
    add_argument(gpu, &value, sizeof value);
}

void keel_give_real(keel_gpu *gpu, const char *name, keel_dtype dtype, double value) {
    float narrow = (float)value;
    ADD(gpu, parameters, ", \\\n    ", keel_gpu_type(dtype), " ", name);
    add_argument(gpu, dtype == KEEL_F64 ? (const void *)&value : &narrow,
                 (size_t)keel_element_bytes(dtype));
    gpu->dispatch.needs_f64 |= dtype == KEEL_F64;
}

keel_gpu_axes keel_gpu_merge_axes(const keel_shape *shape, unsigned chosen, int count,
                                  const keel_view *views) {
    keel_gpu_axes axes = {0, count, 1, {1}};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (!(chosen >> axis & 1) || shape->sizes[axis] == 1)
            continue;
        int last = axes.rank - 1;
        bool merges = last >= 0;
        for (int i = 0; merges && i < count; i++)
            merges = views[i].strides[axis] == axes.strides[i][last] * axes.sizes[last];
        for (int i = 0; !merges && i < count; i++)
            axes.strides[i][axes.rank] = views[i].strides[axis];
        if (merges)
            axes.sizes[last] *= shape->sizes[axis];
        else
            axes.sizes[axes.rank++] = shape->sizes[axis];
        axes.count *= shape->sizes[axis];
    }
    return axes;
}

static bool is_wide(const keel_gpu *gpu) {
    return gpu->dispatch.largest > gpu->most_for_int;
}

void keel_give_layout(keel_gpu *gpu, int count, const keel_gpu_axes *lists) {
    int rank = lists[0].rank > USUAL_RANK || lists[count - 1].rank > USUAL_RANK ? KEEL_MAX_RANK
                                                                                : USUAL_RANK;
    int operands = lists->operands, filled = 0;
    int64_t wide[2 * KEEL_MAX_RANK * (KEEL_MAX_OPERANDS + 1)];
    int32_t narrow[KEEL_COUNT(wide)];
    for (int row = -1; row < operands; row++) {
        for (int i = 0; i < count * rank; i++, filled++) {
            const keel_gpu_axes *list = &lists[i / rank];
            int axis = i % rank;
            wide[filled] = axis >= list->rank ? row < 0
                           : row < 0          ? keel_larger(list->sizes[axis], 1)
                                              : list->strides[row][axis];
            narrow[filled] = (int32_t)wide[filled];
        }
    }
    KEEL_DEFINE(gpu, "AXES", keel_digits_of(count * rank).text);
    KEEL_DEFINE(gpu, "OPERANDS", keel_digits_of(operands).text);
    ADD(gpu, parameters, ", \\\n    const layout axes");
    add_argument(gpu, is_wide(gpu) ? (const void *)wide : narrow,
                 (size_t)filled * (is_wide(gpu) ? sizeof *wide : sizeof *narrow));
}

int64_t keel_give_fours(keel_gpu *gpu, const keel_gpu_axes *axes) {
    keel_give_size(gpu, "fours", keel_larger(keel_divide_up(axes->sizes[0], 4), 1));
    return keel_count_fours(axes);
}

int64_t keel_give_rows(keel_gpu *gpu, int64_t rows, int64_t length) {
    int64_t lanes = keel_power_of_two(length / 8, gpu->group_size);
    keel_give_size(gpu, "rows", rows);
    keel_give_size(gpu, "lanes", lanes);
    return keel_divide_up(rows, gpu->group_size / lanes);
}

static void run_command(keel_gpu *gpu, const header *command, uint64_t *words) {
    uint64_t *at = words + WORDS_IN(sizeof *command);
    if (!command->function) {
        keel_gpu_product product;
        gpu->driver->multiply(gpu, memcpy(&product, at, sizeof product));
        return;
    }
    void *values[KEEL_GPU_MOST_ARGUMENTS];
    size_t sizes[KEEL_GPU_MOST_ARGUMENTS];
    int count = 0;
    for (; at < words + command->words; at += 1 + WORDS_IN(sizes[count++])) {
        sizes[count] = *at;
        values[count] = at + 1;
    }
    gpu->driver->launch(gpu, command->function, command->groups, count, values, sizes);
}

void keel_gpu_run_commands(keel_gpu *gpu, const keel_gpu_commands *commands) {
    const keel_origin *outer = gpu->origin;
    header command;
    for (int64_t done = 0; done < commands->count && keel_gpu_sound(gpu); done += command.words) {
        memcpy(&command, commands->items + done, sizeof command);
        gpu->origin = &(keel_origin){command.op, ""};
        gpu->dispatch.template = command.template;
        gpu->has_work = true;
        run_command(gpu, &command, commands->items + done);
    }
    gpu->origin = outer;
}

static void end_command(keel_gpu *gpu, void *function, int64_t groups) {
    keel_gpu_commands *words = &gpu->dispatch.words;
    if (!keel_gpu_sound(gpu))
        return;
    memcpy(words->items, &(header){words->count, function, groups}, offsetof(header, template));
    if (gpu->recording)
        add_words(gpu, gpu->recording, words->items, (size_t)words->count * sizeof(uint64_t));
    else
        keel_gpu_run_commands(gpu, words);
}

void keel_dispatch_groups(keel_gpu *gpu, int64_t groups) {
    const keel_dispatch *dispatch = &gpu->dispatch;
    if (dispatch->needs_f64 && gpu->device.lacks_f64)
        keel_error_set(&gpu->status, KEEL_ERROR_DEVICE, "%s: %s has no f64", gpu->origin->op,
                       gpu->name);
    if (groups == 0 || !keel_gpu_sound(gpu))
        return;
    KEEL_DEFINE(gpu, "KERNEL_NAME", dispatch->name);
    KEEL_WRITE(gpu, "#define GROUP ", keel_digits_of(gpu->group_size).text, "\n#define PLACE ",
               is_wide(gpu) ? "long" : "int", "\n#define PARAMETERS ", dispatch->parameters.items,
               "\n#define SET_UP", dispatch->set_up.items, "\n");
    end_command(gpu, keel_gpu_sound(gpu) ? keel_gpu_find_kernel(gpu) : NULL, groups);
}

void keel_dispatch_each(keel_gpu *gpu, int64_t count) {
    keel_dispatch_groups(
        gpu, keel_smaller(keel_divide_up(count, gpu->group_size), MOST_GROUPS_OF_A_LOOP));
}

void keel_dispatch_product(keel_gpu *gpu, const keel_gpu_product *product) {
    begin_command(gpu, "matmul");
    add_words(gpu, &gpu->dispatch.words, product, sizeof *product);
    end_command(gpu, NULL, 0);
}

/* The types of GGUF's tensors. Those in blocks that keel has come from its own table. */
#include "formats/gguf.h"

static const struct {
    uint32_t id;
    const char *name; /* in safetensors */
} plain[] = {{0, "F32"},  {1, "F16"},  {24, "I8"},  {25, "I16"},
             {26, "I32"}, {27, "I64"}, {28, "F64"}, {30, "BF16"}};

#define LACKING(its_id, its_name, its_values, its_bytes)                                           \
    {                                                                                              \
        .id = (its_id), .values = (its_values), .bytes = (its_bytes), .type = {                    \
            .name = (its_name),                                                                    \
            .safetensors = "",                                                                     \
            .dtype = -1                                                                            \
        }                                                                                          \
    }

/* Their sizes let a file that has them be checked and listed. */
static const struct {
    uint32_t id;
    int values, bytes;
    keel_stored_type type;
} lacking[] = {
    LACKING(3, "q4_1", 32, 20),      LACKING(7, "q5_1", 32, 24),
    LACKING(9, "q8_1", 32, 36),      LACKING(10, "q2_k", 256, 84),
    LACKING(11, "q3_k", 256, 110),   LACKING(13, "q5_k", 256, 176),
    LACKING(15, "q8_k", 256, 292),   LACKING(16, "iq2_xxs", 256, 66),
    LACKING(17, "iq2_xs", 256, 74),  LACKING(18, "iq3_xxs", 256, 98),
    LACKING(19, "iq1_s", 256, 50),   LACKING(20, "iq4_nl", 32, 18),
    LACKING(21, "iq3_s", 256, 110),  LACKING(22, "iq2_s", 256, 82),
    LACKING(23, "iq4_xs", 256, 136), LACKING(29, "iq1_m", 256, 56),
    LACKING(34, "tq1_0", 256, 54),   LACKING(35, "tq2_0", 256, 66),
    LACKING(39, "mxfp4", 32, 17),    LACKING(40, "nvfp4", 64, 36),
    LACKING(41, "q1_0", 128, 18),
};

keel_gguf_type keel_gguf_type_by_id(uint32_t id) {
    const keel_block_format *format = keel_block_format_in_gguf(id);
    if (format)
        return keel_gguf_type_of(KEEL_F32, format);
    for (int i = 0; i < KEEL_COUNT(plain); i++) {
        const keel_stored_type *type = keel_type_in_safetensors(plain[i].name);
        if (plain[i].id == id)
            return (keel_gguf_type){.id = id, .values = 1, .bytes = type->bits / 8, .type = type};
    }
    for (int i = 0; i < KEEL_COUNT(lacking); i++)
        if (lacking[i].id == id)
            return (keel_gguf_type){.id = id,
                                    .values = lacking[i].values,
                                    .bytes = lacking[i].bytes,
                                    .type = &lacking[i].type};
    return (keel_gguf_type){.id = id};
}

keel_gguf_type keel_gguf_type_of(keel_dtype dtype, const keel_block_format *format) {
    if (format)
        return (keel_gguf_type){.id = (uint32_t)format->gguf_type,
                                .values = format->values,
                                .bytes = format->bytes,
                                .type = keel_type_of(KEEL_F32),
                                .format = format};
    for (int i = 0; i < KEEL_COUNT(plain); i++)
        if (strcmp(plain[i].name, keel_type_of(dtype)->safetensors) == 0)
            return keel_gguf_type_by_id(plain[i].id);
    return (keel_gguf_type){0};
}

/* The operands of an element-wise program, four neighbours at a time along the axis INNER. They move as
 * one vector wherever an operand is contiguous and aligned there. */
#include "arithmetic.cl"
#include "layout.cl"

#define DECLARE_FOUR(tensor, number) \
    typedef struct __attribute__((aligned(4 * sizeof(tensor##_dtype)))) { \
        tensor##_dtype at[4]; \
    } tensor##_vector; \
    tensor##_vector tensor##_four;

#define IS_VECTOR(tensor, number) \
    (count == 4 && axes.strides[number][INNER] == 1 && (size_t)(tensor + at[number]) % sizeof(tensor##_vector) == 0)

#define LOAD_FOUR(tensor, number) \
    if (IS_VECTOR(tensor, number)) \
        tensor##_four = *(GLOBAL const tensor##_vector *)(tensor + at[number]); \
    else \
        UNROLL for (int k = 0; k < 4; k++) \
            tensor##_four.at[k] = tensor[at[number] + (k < count ? k : 0) * axes.strides[number][INNER]];

#define STORE_FOUR(tensor, number) \
    if (IS_VECTOR(tensor, number)) \
        *(GLOBAL tensor##_vector *)(tensor + at[number]) = tensor##_four; \
    else \
        UNROLL for (int k = 0; k < 4; k++) \
            if (k < count) \
                tensor[at[number] + k * axes.strides[number][INNER]] = tensor##_four.at[k];

#define ELEMENT(tensor, number) tensor##_four.at[k]

/* Moves `at` to four number i of the axes from INNER to before `end`, where a line has `fours` of them.
 * Declares `first`, the position of its first element among those axes, and the `count` of elements. */
#define LOCATE_FOUR(at, i, end) \
    place line = (i) < fours ? 0 : (i) / fours, first = ((i) - line * fours) * 4; \
    int count = axes.sizes[INNER] - first < 4 ? (int)(axes.sizes[INNER] - first) : 4; \
    UNROLL for (int operand = 0; operand < OPERANDS; operand++) \
        at[operand] += first * axes.strides[operand][INNER]; \
    LOCATE(at, line, INNER + 1, end) \
    first += line * axes.sizes[INNER]

/* The statement follows the program for each element k. Those past `count` repeat the first. */
#define RUN_FOUR(statement) \
    INPUTS(DECLARE_FOUR) \
    OUTPUTS(DECLARE_FOUR) \
    INPUTS(LOAD_FOUR) \
    UNROLL for (int k = 0; k < 4; k++) { \
        PROGRAM \
        statement; \
    } \
    OUTPUTS(STORE_FOUR)

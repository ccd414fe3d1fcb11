/* The cells of LSTM and GRU, for some of one row's hidden units at one step. */
#ifndef KEEL_DEVICES_CPU_KERNELS_CELLS_H
#define KEEL_DEVICES_CPU_KERNELS_CELLS_H

#include "devices/cpu/kernels/arithmetic.h"

#define GATE(pointer, stride, gate) ((pointer) + (gate) * (stride) + i)

INLINE vec recurrent_sum(const keel_cell_row *row, int64_t gate, int64_t i, int64_t lanes) {
    vec sum = load(GATE((const real *)row->sums, row->count, gate), lanes);
    if (row->bias)
        sum += load(GATE((const real *)row->bias, row->hidden, gate), lanes);
    return sum;
}

INLINE vec projected(const keel_cell_row *row, int64_t gate, int64_t i, int64_t lanes) {
    return load(GATE((const real *)row->projected, row->count, gate), lanes);
}

INLINE void keep_gate(const keel_cell_row *row, int64_t gate, int64_t i, vec value, int64_t lanes) {
    store(GATE((real *)row->gates, row->hidden, gate), value, lanes);
}

INLINE vec kept_gate(const keel_cell_row *row, int64_t gate, int64_t i, int64_t lanes) {
    return load(GATE((const real *)row->gates, row->hidden, gate), lanes);
}

static void lstm_cell(const keel_cell_row *row) {
    EACH_VECTOR(row->count, {
        vec input = sigmoid(projected(row, 0, i, lanes) + recurrent_sum(row, 0, i, lanes));
        vec forget = sigmoid(projected(row, 1, i, lanes) + recurrent_sum(row, 1, i, lanes));
        vec candidate = vec_tanh(projected(row, 2, i, lanes) + recurrent_sum(row, 2, i, lanes));
        vec output = sigmoid(projected(row, 3, i, lanes) + recurrent_sum(row, 3, i, lanes));
        vec cell = vec_fma(forget, load((const real *)row->cell + i, lanes), input * candidate);
        keep_gate(row, 0, i, input, lanes);
        keep_gate(row, 1, i, forget, lanes);
        keep_gate(row, 2, i, candidate, lanes);
        keep_gate(row, 3, i, output, lanes);
        store((real *)row->next_cell + i, cell, lanes);
        store((real *)row->next_state + i, output * vec_tanh(cell), lanes);
    });
}

/* It keeps the reset and update gates, the candidate, and the candidate's recurrent sum. */
static void gru_cell(const keel_cell_row *row) {
    EACH_VECTOR(row->count, {
        vec reset = sigmoid(projected(row, 0, i, lanes) + recurrent_sum(row, 0, i, lanes));
        vec update = sigmoid(projected(row, 1, i, lanes) + recurrent_sum(row, 1, i, lanes));
        vec sum = recurrent_sum(row, 2, i, lanes);
        vec candidate = vec_tanh(vec_fma(reset, sum, projected(row, 2, i, lanes)));
        keep_gate(row, 0, i, reset, lanes);
        keep_gate(row, 1, i, update, lanes);
        keep_gate(row, 2, i, candidate, lanes);
        keep_gate(row, 3, i, sum, lanes);
        store((real *)row->next_state + i,
              vec_fma(update, load((const real *)row->state + i, lanes) - candidate, candidate),
              lanes);
    });
}

static void lstm_cell_gradient(const keel_cell_row *row) {
    real *state_gradient = row->next_state, *cell_gradient = row->next_cell,
         *gradients = row->gradients;
    EACH_VECTOR(row->count, {
        vec input = kept_gate(row, 0, i, lanes), forget = kept_gate(row, 1, i, lanes);
        vec candidate = kept_gate(row, 2, i, lanes), output = kept_gate(row, 3, i, lanes);
        vec before = load((const real *)row->cell + i, lanes),
            squashed = vec_tanh(vec_fma(forget, before, input * candidate));
        vec of_state = load(state_gradient + i, lanes);
        vec of_cell =
            vec_fma(of_state * output, 1 - squashed * squashed, load(cell_gradient + i, lanes));
        store(GATE(gradients, row->hidden, 0), of_cell * candidate * input * (1 - input), lanes);
        store(GATE(gradients, row->hidden, 1), of_cell * before * forget * (1 - forget), lanes);
        store(GATE(gradients, row->hidden, 2), of_cell * input * (1 - candidate * candidate),
              lanes);
        store(GATE(gradients, row->hidden, 3), of_state * squashed * output * (1 - output), lanes);
        store(cell_gradient + i, of_cell * forget, lanes);
        store(state_gradient + i, vec_splat(0), lanes);
    });
}

static void gru_cell_gradient(const keel_cell_row *row) {
    real *state_gradient = row->next_state, *gradients = row->gradients,
         *recurrent = row->recurrent_gradients;
    EACH_VECTOR(row->count, {
        vec reset = kept_gate(row, 0, i, lanes), update = kept_gate(row, 1, i, lanes),
            candidate = kept_gate(row, 2, i, lanes);
        vec of_state = load(state_gradient + i, lanes);
        vec of_candidate = of_state * (1 - update) * (1 - candidate * candidate);
        vec of_reset = of_candidate * kept_gate(row, 3, i, lanes) * reset * (1 - reset);
        vec of_update = of_state * (load((const real *)row->state + i, lanes) - candidate) *
                        update * (1 - update);
        store(GATE(gradients, row->hidden, 0), of_reset, lanes);
        store(GATE(gradients, row->hidden, 1), of_update, lanes);
        store(GATE(gradients, row->hidden, 2), of_candidate, lanes);
        store(GATE(recurrent, row->hidden, 0), of_reset, lanes);
        store(GATE(recurrent, row->hidden, 1), of_update, lanes);
        store(GATE(recurrent, row->hidden, 2), of_candidate * reset, lanes);
        store(state_gradient + i, of_state * update, lanes);
    });
}

#undef GATE

#endif

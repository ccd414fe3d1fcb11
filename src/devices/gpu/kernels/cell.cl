/* One step of an LSTM or a GRU, for each row and hidden unit. A tensor's rows lie NAME_step apart. A GRU
 * keeps its reset and update gates, its candidate, and the candidate's recurrent sum. */
#include "arithmetic.cl"

#define AT(tensor, gate) tensor[row * tensor##_step + (gate) * hidden + unit]
#define SUM(gate) (AT(sums, gate) + (bias_given ? bias[(gate) * hidden + unit] : 0))
#define PROJECTED(gate) FROM(projected, AT(projected, gate))

FUNCTION real sigmoid(real x) {
    return SIGMOID(real, x);
}

KERNEL run(PARAMETERS) {
    BEGIN;
    EACH(i, count) {
        place row = i / hidden, unit = i - row * hidden;
        bool is_active = !lengths_given || time < lengths[row];
        real gate[4] = {0}, before = AT(state, 0), held = IS_LSTM ? AT(cell, 0) : 0;
#ifdef KERNEL_recurrent
        real after = before;
        if (is_active) {
            gate[0] = sigmoid(PROJECTED(0) + SUM(0));
            gate[1] = sigmoid(PROJECTED(1) + SUM(1));
            gate[3] = IS_LSTM ? sigmoid(PROJECTED(3) + SUM(3)) : SUM(2);
            gate[2] = tanh(PROJECTED(2) + (IS_LSTM ? SUM(2) : gate[0] * gate[3]));
            held = gate[1] * held + gate[0] * gate[2];
            after = IS_LSTM ? gate[3] * tanh(held) : gate[1] * (before - gate[2]) + gate[2];
        }
        UNROLL for (int k = 0; k < 4; k++) AT(gates, k) = gate[k];
        AT(output, 0) = is_active ? after : 0;
        AT(next_state, 0) = after;
        if (rounded_given)
            AT(rounded, 0) = TO(rounded, after);
        if (IS_LSTM)
            AT(next_cell, 0) = held;
#else
        /* The next state and cell are their gradients, and change in place. */
        real gradient[4] = {0}, of_state = AT(next_state, 0) + (output_given ? AT(output, 0) : 0);
        UNROLL for (int k = 0; k < 4; k++) gate[k] = AT(gates, k);
        if (is_active && IS_LSTM) {
            real squashed = tanh(gate[1] * held + gate[0] * gate[2]);
            real of_cell = of_state * gate[3] * (1 - squashed * squashed) + AT(next_cell, 0);
            gradient[0] = of_cell * gate[2] * gate[0] * (1 - gate[0]);
            gradient[1] = of_cell * held * gate[1] * (1 - gate[1]);
            gradient[2] = of_cell * gate[0] * (1 - gate[2] * gate[2]);
            gradient[3] = of_state * squashed * gate[3] * (1 - gate[3]);
            AT(next_cell, 0) = of_cell * gate[1];
            AT(next_state, 0) = 0;
        } else if (is_active) {
            gradient[2] = of_state * (1 - gate[1]) * (1 - gate[2] * gate[2]);
            gradient[0] = gradient[2] * gate[3] * gate[0] * (1 - gate[0]);
            gradient[1] = of_state * (before - gate[2]) * gate[1] * (1 - gate[1]);
            AT(next_state, 0) = of_state * gate[1];
        }
        UNROLL for (int k = 0; k < 3 + IS_LSTM; k++) {
            real of_sum = !IS_LSTM && k == 2 ? gradient[k] * gate[0] : gradient[k];
            AT(projected, k) = gradient[k];
            if (!IS_LSTM)
                AT(sums, k) = of_sum;
            if (rounded_given)
                AT(rounded, k) = TO(rounded, of_sum);
        }
#endif
    }
}

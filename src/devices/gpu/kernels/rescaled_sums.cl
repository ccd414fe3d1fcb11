/* A channel's sums in another unit. Its `length` values make one row of lanes.cl. */
#include "lanes.cl"

KERNEL run(PARAMETERS) {
    BEGIN_ROWS;
    real unit = units[row], a_unit = a_centre_given ? unit : 1, sum = 0, products = 0, lost[2] = {0, 0};
    real first = a_centre_given ? a_centre[row] * unit : 0, second = b_centre[row] * unit;
    EACH_IN_ROW(i, unit == 1 ? 0 : length) {
        real offset = LOAD(a, i * rows + row) * a_unit - first;
        add_carefully(&sum, &lost[0], offset);
        add_carefully(&products, &lost[1], offset * (LOAD(b, i * rows + row) * unit - second));
    }
    sum = fold_lanes(shared, sum, (int)lanes, true);
    products = fold_lanes(shared, products, (int)lanes, true);
    EACH_IN_ROW(i, 1) {
        out0[row] = sum;
        out1[row] = products;
    }
}

/* Warning of a column that all but gives the target away.
 *
 * Each row of a sample is guessed from the other rows with its value in one column, so a value that
 * stands once, as an identifier does, tells nothing. Regression targets count by their ranks, so a
 * few large ones cannot decide. */
#include "base/sorted.h"
#include "data/messages.h"
#include "data/table/features.h"

/* Of the mistakes of always guessing the commonest class, or of the variance of the ranks. */
#define SHARE_GIVEN_AWAY 0.96

enum {
    SAMPLED_CELLS = 1 << 18,
    FEWEST_SAMPLED_ROWS = 1 << 10,
    /* The rows outside the commonest class are sampled more densely, to have so many. */
    SAMPLED_RARE_ROWS = 64,
    /* With fewer rows, or fewer that lack the commonest target, chance could explain a match. */
    FEWEST_ROWS = 30,
    FEWEST_UNUSUAL_ROWS = 10,
    MOST_WARNINGS = 5
};

typedef struct point {
    double value; /* infinite for a gap */
    double target;
} point;

typedef struct study {
    const keel_table *table;
    int64_t class_count, count;
    int64_t *rows;
    double *targets; /* a class, or a rank around 0 */
    double baseline; /* the loss of a constant guess */
    point *points;   /* of one column, in rising order */
    point *lone;     /* those of them whose value stands once */
    int64_t *tally;  /* by class; zeros between uses */
} study;

static double target_at(const keel_table *table, bool is_class, int64_t row) {
    keel_cell cell = *keel_cell_at(table, table->target, row);
    return is_class ? keel_value_of(table->target, cell)->code
                    : keel_number_of(table->target, cell);
}

static int by_value(const void *first, const void *second) {
    const point *a = first, *b = second;
    return a->value != b->value ? keel_compare_doubles(&a->value, &b->value)
                                : keel_compare_doubles(&a->target, &b->target);
}

/* Where the run of equal values that starts there ends. */
static int64_t end_of_run(const point *points, int64_t first, int64_t count) {
    int64_t end = first + 1;
    while (end < count && points[end].value == points[first].value)
        end++;
    return end;
}

/* The commonest of the classes that are tallied. */
static int64_t commonest_class(const study *self) {
    int64_t commonest = 0;
    for (int64_t class = 1; class < self->class_count; class ++)
        if (self->tally[class] > self->tally[commonest])
            commonest = class;
    return commonest;
}

/* A duplicate would be guessed from its twin, so it is left out. */
static void take_sample(study *self, const int64_t *firsts, int64_t stride, int64_t room) {
    const keel_table *table = self->table;
    bool has_classes = self->class_count > 0;
    for (int64_t row = 0; has_classes && row < table->rows; row++)
        self->tally[(int64_t)target_at(table, true, row)]++;
    int64_t commonest = commonest_class(self),
            rare_stride =
                keel_smaller(stride, (table->rows - self->tally[commonest]) / SAMPLED_RARE_ROWS);
    memset(self->tally, 0, (size_t)self->class_count * sizeof *self->tally);
    for (int64_t row = 0; row < table->rows && self->count < room; row++) {
        double target = target_at(table, has_classes, row);
        if ((firsts && firsts[row] < row) ||
            !keel_is_sampled(row,
                             has_classes && target != (double)commonest ? rare_stride : stride))
            continue;
        self->rows[self->count] = row;
        self->targets[self->count++] = target;
    }
}

/* Nothing could guess a class that stands once. Returns the rows outside the commonest. */
static int64_t drop_lone_classes(study *self) {
    int64_t kept = 0;
    for (int64_t i = 0; i < self->count; i++)
        self->tally[(int64_t)self->targets[i]]++;
    for (int64_t i = 0; i < self->count; i++) {
        self->rows[kept] = self->rows[i];
        self->targets[kept] = self->targets[i];
        kept += self->tally[(int64_t)self->targets[i]] > 1;
    }
    int64_t unusual = kept - self->tally[commonest_class(self)];
    memset(self->tally, 0, (size_t)self->class_count * sizeof *self->tally);
    self->count = kept;
    self->baseline = (double)unusual;
    return unusual;
}

/* Returns the rows that lack the commonest target. */
static int64_t rank_targets(study *self) {
    int64_t longest = 0;
    for (int64_t i = 0; i < self->count; i++)
        self->points[i] = (point){.value = self->targets[i], .target = (double)i};
    qsort(self->points, (size_t)self->count, sizeof *self->points, by_value);
    for (int64_t first = 0, end; first < self->count; first = end) {
        end = end_of_run(self->points, first, self->count);
        longest = keel_larger(longest, end - first);
        double rank = (double)(first + end - self->count) / 2;
        self->baseline += (double)(end - first) * rank * rank;
        for (int64_t i = first; i < end; i++)
            self->targets[(int64_t)self->points[i].target] = rank;
    }
    return self->count - longest;
}

/* Of a date only the gaps count, since rows that are close in time are rightly alike. */
static double value_at(const keel_table *table, const keel_column *column, int64_t row) {
    keel_cell cell = *keel_cell_at(table, column, row);
    const keel_value *listed = keel_value_of(column, cell);
    if (column->kind == KEEL_COLUMN_NUMBER)
        return isnan(keel_number_of(column, cell)) ? INFINITY : keel_number_of(column, cell);
    if (column->kind != KEEL_COLUMN_DATE)
        return cell.bits;
    return listed ? keel_scan_date(keel_text_of(column, listed)).form == KEEL_FORM_GAP
                  : cell.bits == keel_box(KEEL_CELL_EMPTY).bits;
}

/* The mistakes when each point gets the class that most of the others have. A tie is one. */
static double loss_of_classes(const study *self, const point *group, int64_t count) {
    int64_t most = 0, second = 0;
    for (int64_t i = 0; i < count; i++)
        self->tally[(int64_t)group[i].target]++;
    for (int64_t i = 0; i < count; i++) {
        int64_t *own = &self->tally[(int64_t)group[i].target];
        second = keel_larger(second, keel_smaller(most, *own));
        most = keel_larger(most, *own);
        *own = 0;
    }
    return (double)(most - 1 > second ? count - most : count);
}

/* The squared error when each gets the mean of the others. */
static double loss_of_ranks(const point *group, int64_t count) {
    double sum = 0, squares = 0, size = (double)count;
    for (int64_t i = 0; i < count; i++) {
        sum += group[i].target;
        squares += group[i].target * group[i].target;
    }
    return count < 2 ? squares : (squares - sum * sum / size) * pow(size / (size - 1), 2);
}

static double loss_of_group(const study *self, const point *group, int64_t count) {
    return self->class_count > 0 ? loss_of_classes(self, group, count)
                                 : loss_of_ranks(group, count);
}

static double class_of_nearest(const study *self, int64_t at) {
    const point *own = &self->points[at];
    bool is_below = at + 1 == self->count ||
                    (at > 0 && own->value - own[-1].value <= own[1].value - own->value);
    return own[is_below ? -1 : 1].target;
}

/* A number that stands once gets its nearest neighbour's class. Other lone values are one group, so
 * a column that is filled in for one class alone is caught. */
static double loss_of_column(const study *self, bool is_ordered) {
    double loss = 0;
    int64_t lone = 0;
    for (int64_t first = 0, end; first < self->count; first = end) {
        end = end_of_run(self->points, first, self->count);
        if (end - first > 1)
            loss += loss_of_group(self, self->points + first, end - first);
        else if (is_ordered && self->class_count > 0)
            loss += class_of_nearest(self, first) != self->points[first].target;
        else
            self->lone[lone++] = self->points[first];
    }
    return loss + loss_of_group(self, self->lone, lone);
}

/* The square of Spearman's correlation over the numbers, if at least half the rows have one. */
static double share_in_order(const study *self) {
    int64_t count = self->count, unusual = 0;
    while (count > 0 && isinf(self->points[count - 1].value))
        count--;
    double products = 0, squares = 0, sum = 0, target_squares = 0;
    for (int64_t first = 0, end; first < count; first = end) {
        end = end_of_run(self->points, first, count);
        unusual = first == 0 ? count - end : keel_smaller(unusual, count - (end - first));
        double rank = (double)(first + end - count) / 2;
        for (const point *each = self->points + first; each < self->points + end; each++) {
            products += rank * each->target;
            squares += rank * rank;
            sum += each->target;
            target_squares += each->target * each->target;
        }
    }
    if (2 * count < self->count || unusual < FEWEST_UNUSUAL_ROWS)
        return 0;
    double variation = target_squares - sum * sum / (double)count;
    return variation > 1 ? products * products / (squares * variation) : 0;
}

static bool warn_if_given_away(const study *self, const keel_column *column) {
    const keel_table *table = self->table;
    bool is_ordered = column->kind == KEEL_COLUMN_NUMBER;
    for (int64_t i = 0; i < self->count; i++)
        self->points[i] = (point){value_at(table, column, self->rows[i]), self->targets[i]};
    qsort(self->points, (size_t)self->count, sizeof *self->points, by_value);
    double loss = loss_of_column(self, is_ordered), share = 1 - loss / self->baseline;
    if (is_ordered && self->class_count == 0)
        share = fmax(share, share_in_order(self));
    if (share < SHARE_GIVEN_AWAY)
        return false;
    if (self->class_count > 0)
        share = 1 - loss / (double)self->count;
    keel_add_note(table->memory,
                  "%s: warning: column \"%s\" all but gives the target \"%s\" away: alone, it %s "
                  "%.0f%% of %s. If it will not be known when you predict, name it in --ignore.",
                  table->path, column->name, table->target->name,
                  self->class_count > 0 ? "tells the class of" : "explains",
                  floor(100 * share + 1e-6),
                  self->class_count > 0 ? "the rows" : "the target's order");
    return true;
}

static void study_columns(study *self) {
    const keel_table *table = self->table;
    int64_t unusual = self->class_count > 0 ? drop_lone_classes(self) : rank_targets(self);
    if (self->count < FEWEST_ROWS || unusual < FEWEST_UNUSUAL_ROWS)
        return;
    for (int64_t i = 0, warnings = 0; i < table->width && warnings < MOST_WARNINGS; i++)
        if (keel_is_used(&table->columns[i]))
            warnings += warn_if_given_away(self, &table->columns[i]);
}

void keel_warn_of_giveaways(const keel_table *table, const keel_dataset *dataset) {
    keel_memory *memory = table->memory;
    int64_t used = 0;
    for (int64_t i = 0; i < table->width; i++)
        used += keel_is_used(&table->columns[i]);
    /* A model of one column is meant to follow it. */
    if (used < 2)
        return;
    int64_t wanted = keel_larger(SAMPLED_CELLS / used, FEWEST_SAMPLED_ROWS);
    size_t room = (size_t)keel_smaller(table->rows, 2 * wanted),
           classes = json_array_size(keel_described(dataset->description, "outputs", "classes"));
    study self = {.table = table,
                  .class_count = (int64_t)classes,
                  .rows = keel_allocate_zeroed(memory, room, sizeof *self.rows),
                  .targets = keel_allocate_zeroed(memory, room, sizeof *self.targets),
                  .points = keel_allocate_zeroed(memory, room, sizeof *self.points),
                  .lone = keel_allocate_zeroed(memory, room, sizeof *self.lone),
                  .tally = keel_allocate_zeroed(memory, classes + 1, sizeof *self.tally)};
    if (self.rows && self.targets && self.points && self.lone && self.tally) {
        take_sample(&self, dataset->firsts, keel_divide_up(table->rows, wanted), (int64_t)room);
        study_columns(&self);
    }
    keel_free(memory, self.rows);
    keel_free(memory, self.targets);
    keel_free(memory, self.points);
    keel_free(memory, self.lone);
    keel_free(memory, self.tally);
}

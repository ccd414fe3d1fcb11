/* The program of docs/tutorial.md: how likely two orders are to arrive late. */
#include <keel/keel.h>

#include <stdio.h>
#include <string.h>

enum {
    ROWS = 2,
    COLUMNS = 4,
    CLASSES = 2
};

static const char *const names[COLUMNS] = {"ordered", "carrier", "distance_km", "note"};
static const char *const cells[ROWS * COLUMNS] = {
    "2025-06-10", "express", "12.5", "books, leave it at the door",
    "2025-12-19", "post",    NULL,   "garden furniture, needs a signature",
};

int main(int argc, char **argv) {
    keel_context *context = keel_context_new(NULL);
    keel_predictor *run = keel_open_run(context, argc > 1 ? argv[1] : "runs/orders");

    keel_scope scope = keel_scope_begin(context);
    float probabilities[ROWS][CLASSES];
    bool ok = keel_read(keel_predict_rows(run, COLUMNS, names, ROWS, cells, NULL), probabilities,
                        KEEL_F32, (int64_t)ROWS * CLASSES);
    keel_scope_end(scope);

    if (ok) {
        int yes = strcmp(keel_predictor_describe(run)->class_names[1], "yes") == 0;
        for (int64_t row = 0; row < ROWS; row++)
            printf("%s: late with probability %.3f\n", cells[row * COLUMNS],
                   probabilities[row][yes]);
    } else {
        fprintf(stderr, "%s\n", keel_error_message(context));
    }
    keel_context_free(context);
    return !ok;
}

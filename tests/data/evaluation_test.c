/* Evaluating from C, with the runs that keel 1.0 stored. */
#include "support/files.h"
#include "support/shortage.h"

#include <keel/evaluation.h>

#define STORED KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0/"

static keel_evaluation_options with_mistakes(int64_t count) {
    keel_evaluation_options options;
    keel_evaluation_options_init(&options, sizeof options);
    options.mistakes = count;
    options.importance_rows = 4;
    return options;
}

static const keel_evaluation *evaluate(const char *run, const char *path, int64_t mistakes) {
    keel_evaluation_options options = with_mistakes(mistakes);
    keel_predictor *predictor = keel_open_run(context, run);
    const keel_evaluation *evaluation = keel_evaluate_file(predictor, path, &options);
    keel_predictor_free(predictor);
    if (!evaluation)
        fail_msg("%s", keel_error_message(context));
    return evaluation;
}

static void the_worst_rows_are_kept_with_their_cells(void **state) {
    FILE *file = fopen(scratch_path("t.csv"), "w");
    fputs("Survived,Sex,Age,Pclass,Fare,SibSp,Parch,Embarked\n,male,1,1,1,0,0,S\n", file);
    uint64_t seed = 1;
    for (int row = 0; row < 200; row++)
        fprintf(file, "%d,%s,%d,2,%d,0,0,S\n", (int)draw(&seed, 2), row % 2 ? "male" : "female",
                (int)draw(&seed, 60), row);
    fclose(file);
    const keel_evaluation *found = evaluate(STORED "mlp/run", scratch_path("t.csv"), 5);
    const keel_scores *scores = found->scores;
    assert_true(scores->rows == 200 && found->skipped == 1 && found->mistake_count == 5);
    assert_string_equal(found->target, "Survived");
    assert_false(scores->has_prior);
    for (int64_t i = 0; i < found->mistake_count; i++) {
        const keel_mistake *mistake = found->mistakes[i];
        int64_t worse = 0;
        for (int64_t row = 0; row < scores->rows; row++)
            worse += scores->likelihoods[row] < scores->likelihoods[mistake->row];
        assert_int_equal(worse, i);
        assert_true(mistake->line == mistake->row + 3 &&
                    found->lines[mistake->row] == mistake->line);
        assert_string_equal(mistake->names[3], "Fare");
        assert_int_equal(strtol(mistake->cells[3], NULL, 10), mistake->row);
    }
    keel_evaluation_free(found);
}

static void mistakes_have_their_words_stories_and_pictures(void **state) {
    const keel_evaluation *found =
        evaluate(STORED "tagger/run",
                 write_text("t.txt", "the\tDET\n\nthe\tDET\ndog\tPET\nbites\tVERB\n"), 1);
    const keel_mistake *mistake = found->mistakes[0];
    assert_true(mistake->line == 4 && mistake->first_row == 1 && mistake->word_count == 3);
    assert_string_equal(mistake->words[mistake->row - mistake->first_row], "dog");
    assert_string_equal(found->class_names[found->scores->classes[mistake->row]], "PET");

    found = evaluate(STORED "memnn/run",
                     write_text("s.txt", "1 Ann went to the yard.\n2 Where is Ann?\tyard\n"
                                         "3 Bo went to the shed.\n4 Where is Bo?\tAttic\n"),
                     1);
    mistake = found->mistakes[0];
    assert_int_equal(mistake->line, 4);
    assert_string_equal(mistake->cells[0], "ann went to the yard. bo went to the shed.");
    assert_string_equal(mistake->cells[1], "where is bo?");
    assert_string_equal(found->class_names[found->scores->classes[1]], "attic");

    found = evaluate(STORED "mlp-pictures/run", STORED "mlp-pictures/data", 1);
    mistake = found->mistakes[0];
    assert_non_null(strstr(mistake->file, found->scores->classes[mistake->row] ? "/b/" : "/a/"));
    assert_true(mistake->pixels && mistake->height > 0 && mistake->channels == 3);
}

static bool stop(const char *task, int64_t done, int64_t total, bool is_over, void *user) {
    return strcmp(task, user) != 0;
}

static void the_caller_can_stop_it(void **state) {
    keel_predictor *predictor = keel_open_run(context, STORED "mlp/run");
    keel_evaluation_options options = with_mistakes(2);
    options.progress = stop;
    for (int i = 0; i < 2; i++) {
        options.user = i ? "shuffle" : "row";
        assert_fails(keel_evaluate_file(predictor, STORED "mlp/data.csv", &options),
                     KEEL_ERROR_INTERRUPTED, "data.csv: the evaluation was stopped");
    }
    assert_fails(keel_evaluate_file(keel_open_run(context, STORED "dcgan/run"), "none", NULL),
                 KEEL_ERROR_STATE, "it generates");
}

static const char *const *paths; /* of a run and its data */
static keel_predictor *model;
static uint64_t digest;

static void open_model(void) {
    model = keel_open_run(context, paths[0]);
}

static void evaluate_model(void) {
    keel_evaluation_options options = with_mistakes(2);
    const keel_evaluation *found = keel_evaluate_file(model, paths[1], &options);
    digest = found ? digest_bytes((uint64_t)found->mistake_count, &found->scores->model->loss,
                                  sizeof(double))
                   : 0;
    keel_evaluation_free(found);
}

static uint64_t what_was_found(void) {
    return digest;
}

static void it_succeeds_after_memory_has_run_out(void **state) {
    static const char *const cases[][2] = {{STORED "mlp/run", STORED "mlp/data.csv"},
                                           {STORED "cnn-split/run", STORED "cnn-split/data"},
                                           {STORED "tagger-wide/run", STORED "tagger-wide/data"},
                                           {STORED "memnn/run", STORED "memnn/new.txt"}};
    for (int i = 0; i < COUNT(cases); i++) {
        paths = cases[i];
        refuse_each_request((shortage){paths[0], open_model, evaluate_model, NULL, what_was_found,
                                       .may_succeed = true, .every = 23});
    }
}

RUN_TESTS(TEST(the_worst_rows_are_kept_with_their_cells),
          TEST(mistakes_have_their_words_stories_and_pictures), TEST(the_caller_can_stop_it),
          cmocka_unit_test(it_succeeds_after_memory_has_run_out))

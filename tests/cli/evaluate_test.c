/* keel evaluate, and the scores that end a run. */
#include "support/command.h"
#include "support/garden.h"
#include "support/pictures.h"
#include "support/tiny_encoders.h"

#define STORED KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0/"
#define QUICKLY " --threads 1 --steps 4 --batch 8"

static void assert_probabilities(const json_t *rows, int64_t classes) {
    assert_true(json_array_size(rows) > 0);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const json_t *predicted = json_array_get(rows, row);
        json_t *all = json_object_get(predicted, "probabilities"), *value;
        const char *name;
        double sum = 0;
        json_object_foreach(all, name, value) sum += json_number_value(value);
        assert_int_equal(json_object_size(all), classes);
        assert_close(sum, 1, 1e-4);
        assert_close(number(all, text(predicted, "prediction")), number(predicted, "probability"),
                     0);
    }
}

/* The trainer works its figures out with ops, on batches of its own. */
static json_t *assert_scores_as_training(const char *run, const char *recipe, const char *data) {
    static const char *const keys[] = {"accuracy", "balanced_accuracy", "rmse", "mae", "r2"};
    json_t *trained = json_incref(run_json(line_of(
        "keel train %s --data %s --test %s --out %s --json" QUICKLY, recipe, data, data, run)));
    json_t *scores = run_json(
        line_of("keel evaluate %s --data %s --threads 1 --json --html page.html", run, data));
    char *page = read_file(scratch_path("page.html"), &(size_t){0});
    assert_holds(page, "id=\"verdict\"");
    assert_true(strstr(page, "id=\"confusion\"") || strstr(page, "id=\"residuals\""));
    assert_true(json_number_value(json_object_get(scores, "accuracy")) == 1 ||
                strstr(page, "id=\"mistakes\""));
    free(page);
    int compared = 0;
    for (int i = 0; i < COUNT(keys); i++) {
        if (!json_object_get(scores, keys[i]))
            continue;
        check_close(run, number(scores, keys[i]), number(trained, line_of("test_%s", keys[i])),
                    1e-4);
        check_close(run, number(json_object_get(scores, "baseline"), keys[i]),
                    number(trained, line_of("test_baseline_%s", keys[i])), 1e-4);
        assert_true(isfinite(number(trained, line_of("valid_baseline_%s", keys[i]))));
        compared++;
    }
    assert_true(compared >= 2);
    assert_string_equal(text(json_object_get(scores, "baseline"), "from"), "training");
    if (json_object_get(trained, "test_f1"))
        assert_close(number(json_object_get(scores, "entities"), "f1"), number(trained, "test_f1"),
                     1e-6);
    json_decref(trained);
    return scores;
}

static void check_classifier(const char *run, const char *recipe, const char *data) {
    int64_t classes = (int64_t)json_array_size(
        json_object_get(assert_scores_as_training(run, recipe, data), "classes"));
    assert_probabilities(
        run_json(line_of("keel predict %s --data %s --threads 1 --json", run, data)), classes);
}

static void write_sentences(const char *name) {
    static const char *const pieces[] = {"the\tO\tx\n", "card\tS-a\tx\n", "a\tB-b\ty\nb\tE-b\tx\n",
                                         "b\tI-a\ty\n", "c\tB-a\tx\n",    "the\tO\ty\n\n"};
    FILE *file = fopen(scratch_path(name), "w");
    uint64_t seed = 1;
    for (int i = 0; i < 120; i++)
        fputs(pieces[draw(&seed, COUNT(pieces))], file);
    fclose(file);
}

static void write_messages(void) {
    FILE *file = fopen(scratch_path("messages.csv"), "w");
    fputs("message,topic,stars\n", file);
    for (int i = 0; i < 21; i++)
        fprintf(file, "the %s %d,%s,%d.5\n", i % 3 ? "card" : "a b", i, i % 3 ? "O" : "B-x", i % 4);
    fclose(file);
}

static void every_recipe_scores_as_its_training_did(void **state) {
    write_garden("garden.csv", &(spelling){0});
    write_pictures("pictures", 4);
    write_sentences("tags.txt");
    write_messages();
    write_tiny_bert("bert", "Model");
    write_tiny_vit("vit", "Model");
    check_classifier("mlp", "mlp --hidden 4", "garden.csv");
    assert_scores_as_training("values", "mlp --hidden 4 --target weight --keep-last", "garden.csv");
    check_classifier("table", "table --hidden 4 --networks 2", "garden.csv");
    assert_scores_as_training("heights", "table --hidden 4 --networks 2 --target height",
                              "garden.csv");
    check_classifier("cnn", "cnn --channels 2,2,2 --image-size 8", "pictures");
    check_classifier("memnn", "memnn --width 4", STORED "memnn/data.txt");
    check_classifier("crf", "tagger --width 4 --lr 0.1 --tag-column 2", "tags.txt");
    check_classifier("tuned", "tagger --from bert --tag-column 2", "tags.txt");
    check_classifier("text", "text --from bert --tune all --target topic", "messages.csv");
    assert_scores_as_training("stars", "text --from bert --tune all --target stars",
                              "messages.csv");
    check_classifier("image", "image --from vit --tune all", "pictures.csv");
    assert_holds(run_remarks("keel evaluate cnn --data pictures"), "is what the model trained on");
    double accuracy = number(run_json("keel evaluate image --data pictures --json"), "accuracy");
    assert_close(number(run_json("keel evaluate image --data pictures.csv --json"), "accuracy"),
                 accuracy, 0);
}

static void a_run_ends_with_its_scores_and_the_next_command(void **state) {
    write_garden("it's.csv", &(spelling){0});
    const char *line = "keel train mlp --data it's.csv --hidden 4 --lr 0 --out a&b" QUICKLY;
    const char *output = run_well(line)->output;
    assert_holds(output, "held out   baseline\naccuracy ");
    assert_holds(output, "no better than the baseline");
    assert_holds(output,
                 "\n  keel evaluate 'a&b' --data 'it'\\''s.csv' --html 'a&b/evaluation.html'\n");
    char *summary = strdup(strstr(output, "held out"));
    assert_string_equal(strstr(run_well(line_of("%s --resume", line))->output, "held out"),
                        summary);
    free(summary);
    const outcome *scored = run_well("keel evaluate a&b --data it's.csv");
    assert_holds(scored->errors, "it's.csv: is what the model trained on");
    assert_holds(scored->output, "no better than the baseline");
}

static void a_model_from_elsewhere_takes_labels_by_name_or_number(void **state) {
    write_tiny_bert("classifier", "ForSequenceClassification");
    write_text("names.csv", "text,label\nthe card,O\na b c,B-x\nd e,B-x\nf g,\n");
    write_text("numbers.csv", "text,label\nthe card,0\na b c,1\nd e,1\n");
    write_text("others.csv", "text,label\nthe card,good\na b c,bad\n");
    const char *line = "keel evaluate classifier --text text --target label --json --data";
    json_t *scores = run_json(line_of("%s names.csv", line));
    double loss = number(scores, "loss");
    assert_int_equal(number(scores, "skipped"), 1);
    assert_string_equal(text(json_object_get(scores, "baseline"), "prediction"), "B-x");
    assert_close(number(run_json(line_of("%s numbers.csv", line)), "loss"), loss, 0);
    assert_refused(line_of("%s others.csv", line), 1,
                   "others.csv: no text has one of the model's classes: it has such as \"good\"");
}

static void what_cannot_be_scored_is_refused(void **state) {
    write_text("none.csv", "Sex,Age,Pclass,Fare,SibSp,Parch,Embarked\nmale,22,3,9,0,1,C\n");
    write_text("gaps.csv",
               "Sex,Age,Pclass,Fare,SibSp,Parch,Embarked,Survived\nmale,22,3,9,0,1,C,\n");
    static const char *const cases[][2] = {
        {"mlp/run --data none.csv", "none.csv: has no target column \"Survived\""},
        {"mlp/run --data gaps.csv", "gaps.csv: has no row with a target"},
        {"mlp/run --data gaps.csv --tag-column 2", "--tag-column does not apply"},
        {"mlp/run --data absent.csv", "absent.csv: cannot open"},
        {"cnn/run --data " STORED "cnn/new.npy", "has no targets"},
        {"cnn/run --data " STORED "cnn/data --target 1", "--target does not apply"},
        {"lstm/run --data none.csv", "is a run of lstm, which does not predict"},
        {"dcgan/run --data none.csv", "is a run of dcgan, which does not predict"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        assert_refused(line_of("keel evaluate " STORED "%s", cases[i][0]), 1, cases[i][1]);
    assert_refused("keel evaluate run", 2, "--data PATH is needed");
}

RUN_TESTS(TEST(every_recipe_scores_as_its_training_did),
          TEST(a_run_ends_with_its_scores_and_the_next_command),
          TEST(a_model_from_elsewhere_takes_labels_by_name_or_number),
          TEST(what_cannot_be_scored_is_refused))

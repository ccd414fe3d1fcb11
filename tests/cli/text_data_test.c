/* Corpora and running text as people save them: headers, slips, odd spaces, and the wrong file. */
#include "support/command.h"
#include "support/files.h"

#define TAGGER "keel train tagger --width 8 --steps 20 --lr 0.05 --threads 1 --json --data "
#define GPT "keel train gpt --layers 1 --width 8 --steps 1 --threads 1 --json --data "
#define SENTENCE "Mia\tB-PER\nHolm\tI-PER\nleft\tO\nBergen\tB-LOC\n\n"

static void write_around(const char *name, const char *start, const char *middle, int count,
                         const char *end) {
    FILE *file = fopen(write_text(name, start), "a");
    for (int i = 0; i < count; i++)
        fputs(middle, file);
    fputs(end, file);
    fclose(file);
}

static void header_or_slip_gives_the_clean_result(void **state) {
    static const char *const cases[][2] = {
        {"Token\tLabel\n" SENTENCE, SENTENCE},
        {"word\tner\n\n" SENTENCE, "word\tner\n" SENTENCE},
        {"Names in the news\n\n" SENTENCE, SENTENCE},
        {"Names in the news\nword\ttag\n" SENTENCE, SENTENCE},
        {"\"Mia\"\t\"B-PER\"\n\"Holm\"\t\"I-PER\"\nleft\tO\nBergen\tB-LOC\n\"\"\t\"\"\n", SENTENCE},
        {"Wort\tEtikett\n" SENTENCE, SENTENCE},
        {"Mia\tb-per\nHolm\tI_PER\nleft\t0\nBergen\tB-Loc\n\n", SENTENCE},
        {SENTENCE, "Mia\tB-PER\nHolm\ti-PER\nleft\to\nBergen\tB-LOC\n"},
    };
    write_around("clean.txt", "", SENTENCE, 12, "");
    double loss = number(run_json(TAGGER "clean.txt --valid clean.txt"), "valid_loss");
    for (int i = 0; i < COUNT(cases); i++) {
        write_around("other.txt", cases[i][0], SENTENCE, 10, cases[i][1]);
        const json_t *result = run_json(TAGGER "other.txt --valid other.txt");
        if (number(result, "valid_loss") != loss || number(result, "valid_f1") != 1)
            fail_msg("case %d has another result", i);
    }
    write_around("other.txt", "tag word\n", "B-PER Mia\nI-PER Holm\nO left\nB-LOC Bergen\n\n", 12,
                 "");
    assert_true(number(run_json(TAGGER "other.txt --valid other.txt --out names"), "valid_loss") ==
                loss);
    write_text("new.txt", "id\ttoken\ttag\na\tleft\tO\n");
    assert_string_equal(run_well("keel predict names --data new.txt")->output,
                        "id\ttoken\ttag\tprediction\na\tleft\tO\tO\n");
}

/* The model finds the two spans of each sentence, and the stray leaves one of four unmatched. */
static void stray_tag_is_outside_any_span(void **state) {
    const char *stray = "Mia\tB-PER\nHolm\tI-PER\nleft\tO\nBergen\tLOC\n\n";
    write_around("train.txt", "", SENTENCE, 30, stray);
    write_around("valid.txt", "", SENTENCE, 1, stray);
    const json_t *result = run_json(TAGGER "train.txt --valid valid.txt");
    assert_close(number(result, "valid_precision"), 0.75, 1e-6);
    assert_close(number(result, "valid_recall"), 1, 1e-6);
    assert_holds(run_remarks(TAGGER "train.txt"), "train.txt:154: the tag \"LOC\" marks no span");
    write_around("parts.txt", "", "it\tO\nis\tV\nLeo\tS\n\n", 4, "");
    assert_null(json_object_get(run_json(TAGGER "parts.txt"), "valid_f1"));
}

static void word_may_be_or_hold_a_space(void **state) {
    static const char *const cases[] = {
        "a\tD\nb\tN\n\n\xE3\x80\x80\tP\nb\tN\n",
        "a\tD\nb\tN\n\nb\tN\n \tP\n",
        "a D\nb N\n\n\xC2\xA0 P\n10\xC2\xA0km N\nb N\n",
        "a\tx\tD\nb\tx\tN\n\nc\t\tP\nb\tx\tN\n",
        "a/D b/N a/D\n\xC2\xA0/P b/N a/D\n",
        "d 0 0 a D *\nd 0 1 b N *\n\nd 0 0 \xC2\xA0 P *\nd 0 1 b N *\n",
    };
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("spaces.txt", cases[i]);
        assert_holds(run_remarks(TAGGER "spaces.txt"),
                     line_of("2 sentences, %d tokens, 3 tags", i == 2   ? 5
                                                               : i == 4 ? 6
                                                                        : 4));
    }
}

static void sentences_of_equal_length_are_not_columns(void **state) {
    static const char *const cases[][2] = {
        {"Mia left\nHolm stayed\n\nwe sang\n", "6 tokens; plain"},
        {"MIA LEFT BERGEN\nHOLM CAME BACK\n", "6 tokens; plain"},
        {"the word class\nis not known\n", "6 tokens; plain"},
        {"1 Mia x\n2 left y\n\n1 Holm x\n", "3 tokens; columns"},
        {"Mia 3\nleft 0\n\nHolm 3\n", "3 tokens; columns"},
    };
    write_around("clean.txt", "", SENTENCE, 2, "");
    run_well(TAGGER "clean.txt --out equal");
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("new.txt", cases[i][0]);
        assert_holds(run_remarks("keel predict equal --data new.txt"), cases[i][1]);
    }
}

static void corpus_has_any_number_of_columns_and_a_limit_of_tags(void **state) {
    FILE *file = fopen(scratch_path("wide.txt"), "w");
    for (int i = 0; i < 4 * 70; i++)
        fputs(i % 70 < 69 ? "x " : i % 140 < 70 ? "A\n" : "N\n\n", file);
    fclose(file);
    assert_holds(run_remarks(TAGGER "wide.txt"), "the tag in column 70");
    file = fopen(scratch_path("many.txt"), "w");
    for (int i = 0; i < 4097; i++)
        fprintf(file, "a\tT%d\n\n", i);
    fclose(file);
    assert_refused(TAGGER "many.txt", 1, "many.txt: has 4097 tags, and the limit is 4096; --tag");
}

static void gpt_refuses_conversations(void **state) {
    static const char *const refused[] = {
        "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}\n",
        "\xEF\xBB\xBF\r\n[\n {\"conversations\": [{\"from\": \"a\", \"value\": \"Hi\"}]}\n]",
        "[{\"output\": \"4\", \"input\": \"\", \"instruction\": \"Add 2 and 2\"}]",
        "{\"note\": null}\n{\"prompt\": \"Hi\", \"completion\": \" there\"}\n",
        "[{\"content\": [{\"type\": \"text\"}], \"role\": \"user\"}]\n",
        "{\"data\": [{\"chosen\": \"yes\", \"rejected\": \"no\"}]}",
        "{\"id\": 4, \"dialog\": [\"Hi\", \"Hello\"]}\n",
    };
    write_text("plain.txt", "{curly} [text], about a \"role\": \"content\"\n");
    for (int i = 0; i < COUNT(refused); i++) {
        write_text("talk.txt", refused[i]);
        assert_refused(GPT "talk.txt", 1, "talk.txt: holds conversations");
    }
    assert_refused(GPT "plain.txt --valid talk.txt", 1, "talk.txt: holds conversations");
    assert_refused(GPT "talk.txt", 1, "use keel train chat");
    write_text("pages.txt", "{\"text\": \"One\"}\n{\"text\": \"Two\"}\n");
    assert_refused(GPT "pages.txt", 1, "pages.txt: holds documents");
    run_well(GPT "plain.txt");
    write_text("other.txt", "{\"name\": \"Mia\", \"role\": \"cook\"}\n{\"name\": \"Leo\"}\n");
    run_well(GPT "other.txt");
    assert_refused(line_of(GPT "%s", data_path("chat/instructions.json.gz")), 1, "conversations");
    assert_refused(line_of(GPT "%s", data_path("chat/e2e-test.jsonl.gz")), 1, "conversations");
}

/* Fine-tuning encodes a text whole. At a rate of 0 it sees what the new model saw in pieces. */
static void new_gpt_gets_the_tokens_that_its_tokenizer_gives(void **state) {
    uint64_t seed = 1;
    FILE *file = fopen(scratch_path("signs.txt"), "w");
    for (int i = 0; i < 24000; i++)
        fprintf(file, "\xE4%c%c", 0xB8 + (int)draw(&seed, 6), 0x80 + (int)draw(&seed, 64));
    fclose(file);
    double loss = number(run_json(GPT "signs.txt --valid signs.txt --out signs"), "valid_loss");
    assert_close(number(run_json("keel train gpt --from signs --data signs.txt --valid signs.txt "
                                 "--steps 1 --lr 0 --batch 12 --threads 1 --json"),
                        "valid_loss"),
                 loss, 1e-7);
    assert_holds(run_remarks(GPT "signs.txt"), "21600 tokens to train on\n2400 tokens held out");
}

static void memory_of_a_new_gpt_grows_by_few_bytes_a_character(void **state) {
#if SANITIZED
    skip();
#endif
    write_around("short.txt", "", "a line of twenty b.\n", 50, "");
    write_around("long.txt", "", "a line of twenty b.\n", 200000, "");
    double least = number(run_json(GPT "short.txt --valid short.txt"), "peak_rss_mb");
    assert_true(number(run_json(GPT "long.txt --valid short.txt"), "peak_rss_mb") < least + 4 * 4);
}

static void test_split_is_scored_and_chooses_nothing(void **state) {
    static const char *const recipes[] = {"tagger", "lstm", "gpt", "memnn"};
    for (int i = 0; i < COUNT(recipes); i++) {
        const char *name = recipes[i], *unit = i < 3 ? SENTENCE : "1 Mia left.\n2 Who left?\tMia\n";
        char command[128];
        sprintf(command, "keel train %s --width 8 --steps 2 --threads 1 --json --data %s", name,
                name);
        write_around(line_of("%s/train.txt", name), "", unit, 20, "");
        write_around(line_of("%s/test.txt", name), "", unit, 3, "");
        const json_t *result = run_json(line_of("%s/train.txt --test %s/test.txt", command, name));
        double valid = number(result, "valid_loss"), test = number(result, "test_loss");
        assert_holds(run_remarks(command), i == 0 || i == 3 ? "18 rows to train on" : "held out");
        result = run_json(command);
        assert_true(number(result, "valid_loss") == valid && number(result, "test_loss") == test);
    }
}

RUN_TESTS(TEST(test_split_is_scored_and_chooses_nothing),
          TEST(header_or_slip_gives_the_clean_result), TEST(stray_tag_is_outside_any_span),
          TEST(word_may_be_or_hold_a_space), TEST(sentences_of_equal_length_are_not_columns),
          TEST(corpus_has_any_number_of_columns_and_a_limit_of_tags),
          TEST(gpt_refuses_conversations), TEST(new_gpt_gets_the_tokens_that_its_tokenizer_gives),
          TEST(memory_of_a_new_gpt_grows_by_few_bytes_a_character))

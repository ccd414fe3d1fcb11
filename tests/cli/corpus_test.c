/* The tagger's corpora, and tagging with its run. */
#include "support/command.h"
#include "support/files.h"

#define TRAIN "keel train tagger --width 8 --threads 1 --json --data "
#define PLAIN "The\tD\ndog\tN\nbarks\tV\n.\tP\n\n#\tN\n#tag\tN\n1/2\tD\n"

static void every_layout_gives_the_same_result(void **state) {
    static const char *const layouts[] = {
        "\xEF\xBB\xBFThe D\r\ndog  N\r\nbarks V\r\n. P\r\n\t\r\n\r\n# N\r\n#tag N\r\n1/2 D",
        "-DOCSTART- -X- -X- O\n\nThe x y D\ndog x y N\nbarks x y V\n. x y P\n\n# x y N\n#tag x y "
        "N\n1/2 x y D\n",
        "# a comment\nThe\tD\ndog\tN\t\nbarks\tV\n.\tP\n\t\n#\tN\n#tag\tN\n1/2\tD\n",
        "1\tThe\tD\n2\tdog\tN\n3\tbarks\tV\n4\t.\tP\n\n1\t#\tN\n2\t#tag\tN\n3\t1/2\tD\n",
        "\tThe/D dog/N barks/V ./P\n\n#/N #tag/N 1/2/D\n",
        "# newdoc\n# 1\nThe D\ndog\xC2\xA0N\nbarks V\n. P\n\n#\n# id 2\n# N\n#tag N\n1/2 D\n",
        "# id 1\nThe x D\ndog x N\nbarks x V\n. x P\n\n# id 2\n# x N\n#tag x N\n1/2 x D\n",
        "# id 1\nThe/D\ndog/N\nbarks/V\n./P\n\n#/N\n#tag/N\n1/2/D\n",
#define REST "\t_\t_\t_\t_\t_\t_\n"
        "# text = The dog barks.\n1-2\tThedog\t_\t_" REST "1\tThe\t_\tD" REST "2\tdog\t_\tN" REST
        "2.1\tgap\t_\tV" REST "3\tbarks\t_\tV" REST "4\t.\t_\tP" REST "\n1\t#\t_\tN" REST
        "2\t#tag\t_\tN" REST "3\t1/2\t_\tD" REST,
        "#begin document (a/b); part 000\na/b 0 0 The D (S* - *\na/b 0 1 dog N * - *\na/b 0 2 "
        "barks V * - *\na/b 0 3 . P *) - *\n\n"
        "a/b   0   0   #   N   *\na/b   0   1   #tag   N   *\na/b   0   2   1/2   D   *\n#end "
        "document\n",
    };
    write_text("plain.txt", PLAIN);
    double loss = number(run_json(TRAIN "plain.txt --valid plain.txt --steps 3"), "valid_loss");
    for (int i = 0; i < COUNT(layouts); i++) {
        write_text("other.txt", layouts[i]);
        if (number(run_json(TRAIN "other.txt --valid other.txt --steps 3"), "valid_loss") != loss)
            fail_msg("layout %d trains to another loss", i);
    }
    write_text("other.txt", "D The\nN dog\nV barks\nP .\n\nN #\nN #tag\nD 1/2\n");
    assert_true(
        number(
            run_json(TRAIN "other.txt --valid other.txt --steps 3 --word-column 2 --tag-column 1"),
            "valid_loss") == loss);
}

static void a_malformed_line_is_reported_with_its_file_and_number(void **state) {
    static const char *const cases[][2] = {
        {PLAIN "cat\n", "bad.txt:9: the line has 1 column, but needs 2"},
        {PLAIN "cat\tN\tV\n", "bad.txt:9: the line has 3 columns, but needs 2"},
        {PLAIN "\n#cat\n", "bad.txt:10: the line has 1 column, but needs 2"},
        {"a x D\nb y N\n#cat x\n", "bad.txt:3: the line has 2 columns, but needs 3"},
        {"a\tD\n\tN\n\tN\n\tV\n", "bad.txt:2: the line has 1 column, but needs 2"},
        {"a/D b/N\nc/D dog e/V\n", "bad.txt:2: \"dog\" has no tag"},
        {"1\ta\t_\tD" REST "2\tb\t_\tN" REST "3\tc\t_\n",
         "bad.txt:3: the line has 3 columns, but needs 10"},
        {"1\ta\t_\tD" REST "2\tb\t_\tN" REST "x\tc\t_\tN" REST,
         "bad.txt:3: \"x\" is not a token's number"},
        {"d 0 0 a D\nd 0 1 b N\nd 0 2 c\n", "bad.txt:3: the line has 4 columns, but needs 5"},
        {"a D\n\nb D\n", "every token has the tag \"D\""},
        {"a D\nb N\n", "one sentence is too few"},
        {"\n\n", "bad.txt: has no sentences"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("bad.txt", cases[i][0]);
        assert_refused(TRAIN "bad.txt", 1, cases[i][1]);
    }
}

static const char *tag(const char *content) {
    write_text("new.txt", content);
    return run_well("keel predict dogs --data new.txt")->output;
}

static void predict_adds_the_tag_to_columns_and_tags_plain_sentences(void **state) {
    write_text("plain.txt", PLAIN);
    run_well(TRAIN "plain.txt --valid plain.txt --steps 100 --lr 0.05 --out dogs");
    assert_string_equal(tag("# first\nThe\tD\ndog\tV\nbarks\tV\n.\tP\n\n"),
                        "# first\nThe\tD\tD\ndog\tV\tN\nbarks\tV\tV\n.\tP\tP\n\n");
    assert_string_equal(tag("The\ndog\nbarks\n.\n"), "The\tD\ndog\tN\nbarks\tV\n.\tP\n");
    assert_string_equal(tag("The wolf barks.\nThe dog howls.\n"),
                        "The\tD\nwolf\tN\nbarks\tV\n.\tP\n\nThe\tD\ndog\tN\nhowls\tV\n.\tP\n\n");
    assert_string_equal(tag("The/D dog/D barks/V ./P"),
                        "The\tD\tD\ndog\tD\tN\nbarks\tV\tV\n.\tP\tP\n\n");
    const json_t *word = json_array_get(run_json("keel predict dogs --data new.txt --json"), 1);
    assert_true(strcmp(text(word, "word"), "dog") == 0 &&
                strcmp(text(word, "prediction"), "N") == 0);
    assert_true(number(word, "probability") > 0.9 && number(word, "probability") <= 1);
    assert_string_equal(tag(""), "");

    FILE *file = fopen(scratch_path("long.txt"), "w");
    for (int i = 0; i < 1500; i++)
        fputs("The/D dog/N barks/V ./P ", file);
    fclose(file);
    assert_int_equal(strlen(run_well("keel predict dogs --data long.txt")->output),
                     1500 * strlen("The\tD\tD\ndog\tN\tN\nbarks\tV\tV\n.\tP\tP\n") + 1);
    assert_true(number(run_json(TRAIN "long.txt --steps 20 --lr 0.05"), "valid_accuracy") == 1);
    write_text("new.txt", "The\tD\ndog\tX\n");
    assert_holds(run_remarks(TRAIN "plain.txt --test new.txt --steps 1"),
                 "new.txt: has 1 tag that the training data lacks");
}

static void predict_tells_sentences_from_columns(void **state) {
    static const char *const cases[][2] = {
        {"The dog barks .", "1 sentence, 4 tokens; plain sentences"},
        {"The dog barks .\nThe cat sleeps .\n\nA cow moos .\n", "12 tokens; plain"},
        {"the dog barks\n\nthe cat sleeps\n", "6 tokens; plain"},
        {"10 people came to the party last night , happily\n", "10 tokens; plain"},
        {"Chapter 1 2 is about dogs\nChapter 1 3 is about cats\n", "12 tokens; plain"},
        {"dog NN\n. .\nThe DT\n", "1 sentence, 3 tokens; columns, with the word in column 1"},
        {"EU NNP B-NP\nrejects VBZ B-VP\n", "1 sentence, 2 tokens; columns"},
        {"EU O\nrejects O\n", "1 sentence, 2 tokens; columns"},
        {"dogs dog\nbark bark\n\ncats cat\n", "2 sentences, 3 tokens; columns"},
        {"d 0 0 The x\nd 0 1 dog x *\n", "2 tokens; OntoNotes columns, with the word in column 4"},
        {"1 The _ _ _ _ _ _ _ _\n2 dog _ _ _ _ _ _ _ _\n", "2 tokens; CoNLL-U"},
        {"DT\tThe\nNN\tdog\n", "columns, with the word in column 2"},
        {"DT The\nNN dog\n", "columns, with the word in column 2"},
        {"The\tDT\ndog\tNN\n", "columns, with the word in column 1"},
        {"The\ndog\n", "columns, with the word in column 1"},
    };
    write_text("penn.txt", "DT\tThe\nNN\tdog\n,\t,\n.\t.\n");
    run_well(TRAIN "penn.txt --valid penn.txt --steps 1 --word-column 2 --tag-column 1 --out penn");
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("new.txt", cases[i][0]);
        assert_holds(run_remarks("keel predict penn --data new.txt"), cases[i][1]);
        assert_holds(run_remarks("keel predict penn --data new.txt --word-column 0"), "plain");
    }
}

static void plain_sentences_are_cut_unless_they_are_tokenised(void **state) {
    static const char *const cases[][2] = {
        {"Mr. Li of Acme Inc. won't go :) !!!", "Mr. Li of Acme Inc. wo n't go :) !!! "},
        {"John’s “dog” (in the U.S.) don’t bark!!!",
         "John ’s “ dog ” ( in the U.S. ) do n’t bark !!! "},
        {"It cost 3.50. Really?", "It cost 3.50 . Really ? "},
        {"it's approx. (1) .\nso it's said\n", "it's approx. (1) . so it's said "},
        {"a\xC2\xA0"
         "dog\xE3\x80\x80"
         "barks",
         "a dog barks "},
    };
    write_text("plain.txt", PLAIN);
    run_well(TRAIN "plain.txt --steps 1 --out cuts");
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("new.txt", cases[i][0]);
        const json_t *words = run_json("keel predict cuts --data new.txt --json");
        const char *joined = "";
        for (size_t j = 0; j < json_array_size(words); j++)
            joined = line_of("%s%s ", joined, text(json_array_get(words, j), "word"));
        assert_string_equal(joined, cases[i][1]);
    }
}

static void tagged_conllu_can_be_read_again(void **state) {
    write_text("old.txt", "1-2\tdu\t_\t_" REST "1\tde\t_\tP" REST "2\tle\t_\tD" REST);
    run_well(TRAIN "old.txt --valid old.txt --steps 1 --out french");
    write_text("new.txt", run_well("keel predict french --data old.txt")->output);
    assert_holds(run_well("keel predict french --data new.txt")->output,
                 "1-2\tdu\t_\t_\t_\t_" REST);
    assert_holds(run_remarks(TRAIN "new.txt --valid new.txt --steps 1 --tag-column 4"),
                 "2 tokens, 2 tags");
}

static void real_corpora_have_their_published_counts(void **state) {
    static const char *const cases[][2] = {
        {"conllu/en_partut-ud-train.conllu.gz", "1781 sentences, 43504 tokens, 17 tags; CoNLL-U"},
        {"conllu/fr_partut-ud-train.conllu.gz", "803 sentences, 24107 tokens, 17 tags"},
        {"conllu/wnut17-train.conll.gz", "3394 sentences, 62730 tokens, 13 tags; columns"},
        {"conllu/wnut17-test.conll", "1287 sentences, 23394 tokens, 13 tags"}};
    for (int i = 0; i < COUNT(cases); i++)
        assert_holds(run_remarks(line_of(TRAIN "%s --steps 1", data_path(cases[i][0]))),
                     cases[i][1]);
}

RUN_TESTS(TEST(every_layout_gives_the_same_result),
          TEST(a_malformed_line_is_reported_with_its_file_and_number),
          TEST(predict_adds_the_tag_to_columns_and_tags_plain_sentences),
          TEST(predict_tells_sentences_from_columns),
          TEST(plain_sentences_are_cut_unless_they_are_tokenised),
          TEST(tagged_conllu_can_be_read_again), TEST(real_corpora_have_their_published_counts))

/* Text files in other encodings than UTF-8. */
#include "support/command.h"
#include "support/files.h"

#include <iconv.h>

#define TRAIN "keel train mlp --steps 30 --lr 0.05 --hidden 4 --threads 1 --json --data "

typedef struct language {
    const char *encoding, *header, *places[3], *kinds[2];
} language;

static const language languages[] = {
    {"GBK", "城市,价格,类别", {"北京", "上海", "广州"}, {"水果", "蔬菜"}},
    {"GBK", "place,x,sex", {"a", "b", "c"}, {"男", "女"}},
    {"CP932", "都市,価格,種類", {"東京", "大阪", "さいたま"}, {"くだもの①", "やさい\\~"}},
    {"CP949", "도시,가격,종류", {"서울", "부산", "대구"}, {"과일", "채소"}},
    {"CP1251", "город,цена,сорт", {"Москва", "Казань", "Самара"}, {"яблоко", "груша"}},
    {"CP1250", "miejscowość,cena,rodzaj", {"Łódź", "Poznań", "Gdańsk"}, {"śliwka", "jabłko"}},
    {"CP1252", "Straße,Größe,Sorte", {"Köln", "München", "Zürich"}, {"Äpfel", "Nüsse"}},
    {"UTF-16", "город,цена,сорт", {"Москва", "北京", "Köln"}, {"яблоко", "🍐"}},
    {"UTF-32", "город,цена,сорт", {"Москва", "北京", "Köln"}, {"яблоко", "🍐"}},
};
static const language *const russian = &languages[4];

static void write_as(const char *name, const char *encoding, const char *content) {
    size_t left = strlen(content), size = 4 * left + 4, room = size;
    char *bytes = malloc(size), *in = (char *)content, *out = bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
    iconv_close(converter);
    write_file(name, bytes, size - room);
    free(bytes);
}

static void write_table(const char *name, const char *encoding, const language *words) {
    char table[4096];
    int length = sprintf(table, "%s\n", words->header);
    for (int i = 0; i < 40; i++)
        length += sprintf(table + length, "%s,%d.5,%s\n", words->places[i % 3], i * 7 % 31,
                          words->kinds[i % 3 > 0]);
    write_as(name, encoding, table);
}

static void table_in_any_encoding_gives_the_result_of_utf8(void **state) {
    for (const language *words = languages; words < languages + COUNT(languages); words++) {
        write_table("plain.csv", "UTF-8", words);
        write_table("other.csv", words->encoding, words);
        assert_null(strstr(run_remarks(TRAIN "plain.csv --out plain"), "read as"));
        assert_holds(run_remarks(TRAIN "other.csv --out other"), "other.csv: read as ");
        char *expected = strdup(run_well("keel predict plain --data plain.csv")->output);
        assert_holds(expected, words->kinds[1]);
        assert_string_equal(run_well("keel predict plain --data other.csv")->output, expected);
        assert_string_equal(run_well("keel predict other --data plain.csv")->output, expected);
        free(expected);
        for (int i = 0; i < 2; i++)
            assert_int_equal(rename(scratch_path(i ? "plain" : "other"),
                                    scratch_path(line_of("%td-%d", words - languages, i))),
                             0);
    }
}

static void signs_of_money_do_not_mislead_the_guess(void **state) {
    static const char *const cases[][3] = {{"CP1252", "Größe", "1.%03d,50 €"},
                                           {"CP1252", "price", "£%d.50"},
                                           {"CP1252", "durée", "1\u00A0%03d,50\u00A0€"},
                                           {"CP1250", "wysokość ciała", "%d,50 €"}};
    for (int i = 0; i < COUNT(cases); i++) {
        char table[4096];
        int length = sprintf(table, "%s;y", cases[i][1]);
        for (int row = 0; row < 40; row++)
            length += sprintf(table + length, "\n%s;%d", line_of(cases[i][2], row), row % 2);
        write_as("money.csv", cases[i][0], table);
        assert_holds(run_remarks(TRAIN "money.csv"), line_of("%s  number", cases[i][1]));
    }
}

static void encoding_is_shown_with_a_word_and_can_be_corrected(void **state) {
    write_table("towns.csv", "CP1251", russian);
    assert_holds(run_remarks(TRAIN "towns.csv"),
                 "towns.csv: read as WINDOWS-1251, as in \"город\"; --encoding names another");
    assert_holds(run_remarks(TRAIN "towns.csv --encoding koi8-r"), "koi8-r, as in \"ЦНПНД\"");
    assert_refused(TRAIN "towns.csv --encoding utf8", 1,
                   "towns.csv: the UTF-8 text is damaged or cut off at byte 0, in line 1");
    assert_refused(TRAIN "towns.csv --encoding klingon", 1, "knows no encoding \"klingon\"");
    write_table("towns.csv", "CP1250",
                &(language){"", "skład,x,y", {"a", "b", "Łódź"}, {"p", "q"}});
    assert_holds(run_remarks(TRAIN "towns.csv --encoding iso-8859-2"), "as in \"Łód");
    write_text("odd.csv", "x,y\n1,\x81\n2,q\n");
    assert_refused(TRAIN "odd.csv", 1, "odd.csv: line 2 is not UTF-8, and the encoding could not");
}

static void run_reads_later_files_as_it_read_its_data(void **state) {
    write_table("towns.csv", "KOI8-R", russian);
    run_well(TRAIN "towns.csv --out towns");
    write_as("one.csv", "UTF-8", "Самара,1\n");
    char *expected = strdup(run_well("keel predict towns --data one.csv --header no")->output);
    write_as("one.csv", "KOI8-R", "Самара,1\n");
    assert_string_equal(run_well("keel predict towns --data one.csv --header no")->output,
                        expected);
    free(expected);
    assert_holds(run_remarks("keel train mlp --resume --out towns --steps 32"), "resuming");
}

static void zero_bytes_are_refused_by_the_flag_that_reads_them(void **state) {
    write_table("bare.csv", "UTF-16BE", russian);
    assert_refused(TRAIN "bare.csv", 1, "if it is UTF-16 with no mark, give --encoding");
    assert_holds(run_remarks(TRAIN "bare.csv --encoding utf-16be"), "Казань");
    write_as("bare.json", "UTF-16LE", "{\"größe\": 1}");
    assert_refused("keel inspect bare.json", 1, "--encoding");
    assert_holds(run_well("keel inspect bare.json --encoding utf-16le")->output, "größe");
    const char *wide[] = {"UTF-16LE", "UTF-16BE", "UTF-32LE"};
    for (int i = 0; i < COUNT(wide); i++) {
        write_as("bare.log", wide[i], "step=1 loss=2 größe=4\nstep=2 loss=1 größe=5\n");
        assert_refused("keel report bare.log", 1, "--encoding");
        assert_holds(run_well(line_of("keel report bare.log --encoding %s", wide[i]))->output,
                     "größe");
    }
}

/* Each padding puts the first word at another place around the end of a piece of 128 KiB. */
static void words_far_into_a_file_are_read_wherever_they_fall(void **state) {
    static char content[1 << 18];
    const char *encodings[] = {"UTF-8", "GBK", "UTF-16"};
    for (int padding = (1 << 17) - 8; padding < 1 << 17; padding++) {
        memset(content, ' ', (size_t)padding);
        snprintf(content + padding, 99, "{\"我们的城市\": {\"北京和上海\": 1}}");
        for (int i = 0; i < COUNT(encodings); i++) {
            write_as("far.json", encodings[i], content);
            assert_holds(run_well("keel inspect far.json")->output, "我们的城市");
        }
    }
}

static void stray_byte_does_not_make_utf8_another_encoding(void **state) {
    write_text("stray.txt", "потери растут\nи падают \xFF снова\nи снова\n");
    assert_refused("keel train lstm --data stray.txt", 1, "at byte 42, in line 2");
    write_text("stray.log", "step 1 потери=3 loss=2\nstep 2 потери=2 \xD0 loss=1\n");
    assert_holds(run_well("keel report stray.log")->output, "потери");
    assert_holds(run_remarks("keel report stray.log"), "1 byte could not be decoded");
}

RUN_TESTS(TEST(table_in_any_encoding_gives_the_result_of_utf8),
          TEST(signs_of_money_do_not_mislead_the_guess),
          TEST(encoding_is_shown_with_a_word_and_can_be_corrected),
          TEST(run_reads_later_files_as_it_read_its_data),
          TEST(zero_bytes_are_refused_by_the_flag_that_reads_them),
          TEST(words_far_into_a_file_are_read_wherever_they_fall),
          TEST(stray_byte_does_not_make_utf8_another_encoding))

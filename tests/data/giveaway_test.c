/* The warning of a column that all but gives the target away. */
#include "base/text.h"
#include "support/files.h"
#include "tensor/object.h"

#include <keel/dataset.h>

#define ADD(...) keel_text_append(keel_context_memory(context), &table, __VA_ARGS__)

static keel_text table;
static char named[256];

static void keep_name(const char *note, void *user) {
    const char *name = strstr(note, "warning: column \"");
    if (!name || !strstr(note, "all but gives") || !strstr(note, "--ignore"))
        return;
    name = strchr(name, '"') + 1;
    snprintf(named + strlen(named), sizeof named - strlen(named), "%.*s ", (int)strcspn(name, "\""),
             name);
}

static const char *columns_named_in(const char *path, const char *target) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.features = 1;
    options.target = target;
    *named = '\0';
    keel_on_note(context, keep_name, NULL);
    keel_dataset *data = keel_open_dataset(context, path, &options);
    if (!data)
        fail_msg("%s", keel_error_message(context));
    keel_dataset_free(data);
    return named;
}

static const char *columns_named(void) {
    const char *path = write_text("a.csv", table.items);
    keel_free(keel_context_memory(context), table.items);
    table = (keel_text){0};
    return columns_named_in(path, NULL);
}

static void what_decides_a_class_is_named(void **state) {
    uint64_t seed = 1;
    ADD("copy,noise,score,refund,closed,reason,hint,y\n");
    for (int row = 0; row < 300; row++) {
        double score = draw_real(&seed);
        int class = score > 0.7;
        ADD("%d,%f,%f,", class, draw_real(&seed), score);
        if (class)
            ADD("%f,%d-10-13,r%d,", draw_real(&seed), 1900 + row, row % 3);
        else
            ADD(",0000-00-00,r%d,", 3 + row % 4);
        ADD("%d,%s\n", class ^ (row % 20 == 0), class ? "yes" : "no");
    }
    assert_string_equal(columns_named(), "copy score refund closed reason ");
}

static void what_decides_a_value_is_named(void **state) {
    uint64_t seed = 2;
    ADD("falling,patchy,band,shuffled,hint,y\n");
    for (int row = 0; row < 300; row++) {
        double share = draw_real(&seed), value = 1 / share;
        ADD("%f,", -log(value));
        if (row % 4 > 0)
            ADD("%f", value);
        ADD(",b%d,%d,%f,%f\n", (int)(10 * share), (int)(10 * share) * 3 % 10,
            share + draw_real(&seed) / 2, value);
    }
    assert_string_equal(columns_named(), "falling patchy band shuffled ");
}

static void a_rare_class_of_a_long_table_is_sampled(void **state) {
    ADD("flag,never,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y\n");
    for (int row = 0; row < 25000; row++) {
        int class = row % 2000 == 7;
        ADD("%d,%d,%.48s%d\n", class, row == 8,
            &"0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,"[row % 2 ? 2 : 0], class);
    }
    assert_string_equal(columns_named(), "flag ");
}

static void identifiers_duplicates_and_small_tables_raise_no_alarm(void **state) {
    uint64_t seed = 3;
    for (int trial = 0; trial < 60; trial++) {
        int rows = 8 + (int)draw(&seed, 80), classes = 2 + (int)draw(&seed, 3);
        bool is_repeated = trial % 3 == 0 && rows > 20;
        ADD("name,a,b,c,d,e,f,y\n");
        for (int row = 0; row < rows * (is_repeated ? 4 : 1); row++) {
            uint64_t own = (uint64_t)trial * 1000 + (uint64_t)(row % rows) + 1;
            ADD("n%d,", row % rows);
            for (int column = 0; column < 6; column++)
                ADD("%f,", draw_real(&own));
            if (trial % 2)
                ADD("%f\n", draw_real(&own));
            else
                ADD("c%d\n",
                    row % rows < 2 ? row % rows : (int)draw(&own, 1 + draw(&own, classes)));
        }
        assert_string_equal(columns_named(), "");
    }
}

static void a_trend_over_dates_and_a_lone_column_raise_no_alarm(void **state) {
    ADD("day,x,y\n");
    for (int row = 0; row < 100; row++)
        ADD("%d-01-01,%d,%d.5\n", 1950 + row / 2, row % 3, row);
    assert_string_equal(columns_named(), "");
    ADD("x,y\n");
    for (int row = 0; row < 100; row++)
        ADD("%d.5,%d.5\n", row, 2 * row);
    assert_string_equal(columns_named(), "");
}

static void of_the_real_tables_only_the_registered_riders_are_named(void **state) {
    const char *const tables[][3] = {{"bike-hour", "cnt", "registered "},
                                     {"bank-full", "deposit", ""},
                                     {"concrete", "strength", ""},
                                     {"credit", "default", ""},
                                     {"insurance", "charges", ""},
                                     {"kc-house", "price", ""},
                                     {"telco", "Churn", ""}};
    for (int i = 0; i < COUNT(tables); i++) {
        char path[64];
        snprintf(path, sizeof path, "tables/%s-train.csv.gz", tables[i][0]);
        assert_string_equal(columns_named_in(data_path(path), tables[i][1]), tables[i][2]);
    }
}

RUN_TESTS(TEST(what_decides_a_class_is_named), TEST(what_decides_a_value_is_named),
          TEST(a_rare_class_of_a_long_table_is_sampled),
          TEST(identifiers_duplicates_and_small_tables_raise_no_alarm),
          TEST(a_trend_over_dates_and_a_lone_column_raise_no_alarm),
          TEST(of_the_real_tables_only_the_registered_riders_are_named))

/* JSON Schema as a constraint: spellings, refusals, limits and masks. tests/peers/schema_test.py
 * compares what is valid with Python's jsonschema. */
#include "text/constraint.h"

/* Last, since they declare a variable with the name of the others' parameters. */
#include "support/harness.h"
#include "support/shortage.h"

static keel_tokenizer *tokenizer;

static void make_tokenizer(void) {
    static const char *const runs[] = {"ab",
                                       " ab",
                                       "Abc",
                                       " ABCD",
                                       "12",
                                       "007",
                                       "a-b",
                                       "éé",
                                       " жжж",
                                       "€😀",
                                       "aaaaaaaaaaaaaaaa",
                                       " aaaaaaaaaaaaaaaa",
                                       "ééééééééééééééééé",
                                       "a\xC3",
                                       "\xF0\x9F",
                                       "\\u00e9",
                                       "\\ud83d",
                                       "\\ude00",
                                       "\\n",
                                       "\":",
                                       "\": \"",
                                       "\",\"",
                                       "a\"",
                                       "a\":1,\"a\"",
                                       "b\":1,\"a\"",
                                       "\"}",
                                       "{\"",
                                       "}]",
                                       "1,",
                                       "1}",
                                       "\n  ",
                                       "true",
                                       " null"};
    tokenizer = keel_tokenizer_new(context);
    for (int byte = 0; byte < 256; byte++)
        assert_true(keel_set_token(tokenizer, byte, (keel_span){&(char){(char)byte}, 1}, true));
    for (int i = 0; i < COUNT(runs); i++)
        assert_true(keel_set_token(tokenizer, 256 + i, keel_span_of(runs[i]), true));
}

/* The tables have ' for ", and ` for a backslash. */
static const char *json(const char *text) {
    static char turned[4096];
    assert_true(strlen(text) < sizeof turned);
    for (size_t i = 0; i <= strlen(text); i++)
        turned[i] = (char)(text[i] == '\'' ? '"' : text[i] == '`' ? '\\' : text[i]);
    return turned;
}

static bool reads(keel_constraint *constraint, const char *text) {
    keel_constraint_reset(constraint);
    return keel_constraint_read(constraint, keel_span_of(json(text)));
}

/* A text that is refused is cut after the first byte that leaves it with no valid end. */
static const struct {
    const char *schema, *valid[8], *refused[12];
} cases[] = {
    {"true",
     {"{'a':[1,2]}", " {'a': [1, 2]}", "\n{\r\n\t'a' : [\n    1\n  ]\n}", "[ ]", "-0.5E+10\n",
      "{'a':{'a':1},'b':[{'a':1},{'a':1}]}"},
     {"  ", "[\n\n", "[\n         ", "[1 ,", "[1,]", "{} ", "01", "1e100", "12345678901234567890",
      "{'a'\n", "[\r1"}},
    {"{'type':'object'}",
     {"{'é':1,'e':2,'':3,'é ':4}", "{'a':'a','b':['a','a']}"},
     {"{'é':1,'`u00E9'", "{'a':{'b':1},'a'", "{'':[],''", "{'😀':1,'`ud83d`ude00'", "{'/':1,'`/'"}},
    {"{'properties':{'é':{'type':'null'},'b':false},'required':['r']}",
     {"{'r':1,'`u00e9':null}", "{'é':null,'r':1,'bb':2}"},
     {"{'r':1,'`u00e9':1", "{'r':1,'b'", "{'x", "{'é':null}", "{'é':null\n"}},
    {"{'type':'string','minLength':2,'maxLength':2}",
     {"'`ud83d`ude00`n'", "'😀é'", "'`u003c`u0027'", "'`u0000`''"},
     {"'`ud83d`ude00'", "'ab`", "'ab\xC3", "'`ud83d'", "'`udc", "'`ud83d`u0", "'\n", "'\xED\xA0",
      "'\xC0", "'`x", "'`u0061"}},
    {"{'enum':['£20','a`u0000',1,2.5,[1,{'k':true}]]}",
     {"'£20'", "'`u00A320'", "'a`u0000'", "2.50", "[1, {'k': true}]"},
     {"'£2'", "'`u01", "'\xC3", "1.", "2.4", "[1]", "[1,{}"}},
    {"{'type':'integer','exclusiveMinimum':-30,'maximum':105,'multipleOf':7}",
     {"-28", "0", "105"},
     {"-3", "-0", "11", "7.", "7e", "140"}},
    {"{'type':'number','exclusiveMinimum':0,'exclusiveMaximum':1}",
     {"0.000000000000000001", "0.9999999999999999"},
     {"-", "1", "0\n", "0.000000000000000000", "0.99999999999999991"}},
    {"{'type':'integer','minimum':9223372036854775806,'exclusiveMaximum':9223372036854775807}",
     {"9223372036854775806"},
     {"9223372036854775807"}},
    {"{'type':'string','pattern':'b.d'}", {"'abcde'", "'`nb`'d'"}, {"'b`nd'", "'b`u2028d'"}},
    {"{'type':'string','pattern':'^(aaa)*$|^bb$','minLength':4,'maxLength':8}",
     {"'aaaaaa'"},
     {"'b", "'aaa'", "'aaaaaaa"}},
    {"{'type':'string','pattern':'^[^``w][``s``S]``D``w$'}",
     {"'€`u0085éa'"},
     {"'\xC3\xA9", "'--\xD9\xA3", "'---\xC3"}},
    {"{'type':'string','pattern':'^(?!.*a$)(?=.*``d)[a1``n]{3}$'}", {"'aa1'"}, {"'11a", "'1a`"}},
    {"{'format':'date'}",
     {"'2000-02-29'", "'2024-12-31'"},
     {"'2024`", "'1900-02-29", "'2023-04-31", "'0000"}},
    {"{'properties':{'a':{},'b':{},'c':{}},'required':['c'],'maxProperties':2,'minProperties':2}",
     {"{'a':1,'c':1}", "{'c':1,'x':1}"},
     {"{'a':1,'b", "{'c':1}", "{'c':1,'a':1,"}},
    {"{'properties':{'loop':{'type':'object','required':['x'],'properties':{'x':{'$ref':'#/"
     "properties/loop'}}}},'additionalProperties':false}",
     {"{}"},
     {"{'"}},
    {"{'anyOf':[{'items':{'type':'null'},'maxItems':1},{'prefixItems':[{},{'const':2}],'items':"
     "false,'minItems':2}]}",
     {"[null]", "[null,2]", "[0,2]"},
     {"[0]", "[null,n", "[0,2,"}},
    {"{'$schema':'http://json-schema.org/draft-04/"
     "schema#','items':[{'minimum':1,'exclusiveMinimum':true,'type':'integer'}],'additionalItems':"
     "false}",
     {"[2]"},
     {"[1]", "[2,"}},
    {"{'type':'object','discriminator':{'propertyName':'k'},'oneOf':[{'properties':{'k':{'const':'"
     "a'}}},{'properties':{'k':{'const':'b'}}}]}",
     {"{'k':'b'}"},
     {"{}"}}};

static void a_text_is_refused_at_its_first_hopeless_byte(void **state) {
    make_tokenizer();
    for (int i = 0; i < COUNT(cases); i++) {
        keel_constraint *constraint = keel_constraint_schema(tokenizer, json(cases[i].schema));
        if (!constraint)
            fail_msg("%s: %s", cases[i].schema, keel_error_message(context));
        for (const char *const *text = cases[i].valid; *text; text++)
            if (!reads(constraint, *text) || !keel_constraint_matched(constraint))
                fail_msg("%s refuses %s", cases[i].schema, *text);
        for (const char *const *text = cases[i].refused; *text; text++) {
            char shorter[64];
            snprintf(shorter, sizeof shorter, "%.*s", (int)strlen(*text) - 1, *text);
            if (reads(constraint, *text) || !reads(constraint, shorter))
                fail_msg("%s does not refuse the last byte of %s", cases[i].schema, *text);
        }
    }
}

/* A mask takes shortcuts over the vocabulary, and reading a token takes none. */
static void masks_hold_the_tokens_that_can_be_read(void **state) {
    make_tokenizer();
    static const char *const more[] = {
        "{'type':'string','maxLength':19}",
        "{'anyOf':[{'maxLength':3},{'enum':['aaaaa','éééé']}],'type':'string'}",
        "{'type':'object','additionalProperties':{'const':1}}"};
    uint64_t seed = 1;
    for (int i = 0; i < COUNT(cases) + COUNT(more); i++) {
        keel_constraint *constraint = keel_constraint_schema(
            tokenizer, json(i < COUNT(more) ? more[i] : cases[i - COUNT(more)].schema));
        for (int step = 0; step < 300; step++) {
            const uint64_t *mask = keel_constraint_mask(constraint);
            int64_t allowed[512], count = 0, bytes = 0;
            for (int64_t id = 0; id < keel_tokenizer_size(tokenizer); id++) {
                bool is_set = mask[id / 64] >> id % 64 & 1;
                assert_int_equal(is_set,
                                 keel_constraint_takes(constraint, keel_token_span(tokenizer, id)));
                allowed[count] = id;
                count += is_set;
                bytes += is_set && id < 256;
            }
            assert_true(count > 0 || keel_constraint_matched(constraint));
            int64_t first = count > bytes && draw(&seed, 2) ? bytes : 0;
            if (count == 0)
                keel_constraint_reset(constraint);
            else
                assert_true(keel_constraint_advance(constraint,
                                                    allowed[first + draw(&seed, count - first)]));
        }
    }
}

static void what_cannot_be_enforced_is_refused_with_its_place(void **state) {
    static const char *const bad[][2] = {
        {"{'properties':{'a/b':{'contains':{}}}}",
         "at /properties/a~1b/contains: the keyword \"contains\" cannot be enforced"},
        {"{'items':{'$ref':'#/$defs/a'},'$defs':{'a':{'uniqueItems':true}}}",
         "at /$defs/a/uniqueItems: "},
        {"{'anyOf':[{},{'not':{'type':'null'}}]}", "at /anyOf/1/not: "},
        {"{'multipleOf':0.01}", "\"multipleOf\" can be enforced only"},
        {"{'propertyNames':{'maxLength':3}}", "at /propertyNames: "},
        {"{'format':'regex'}", "the format \"regex\""},
        {"{'max_length':3}", "Did you mean \"maxLength\"?"},
        {"{'type':'str'}", "at /type: "},
        {"{'minItems':-1}", "a whole number"},
        {"{'oneOf':[{'type':'integer'},{'type':'null'},{'minimum':2,'type':'number'}]}",
         "at /oneOf: the keyword \"oneOf\" can be enforced only if its branches cannot overlap, "
         "and 0 and 2 may"},
        {"{'$schema':'http://json-schema.org/draft-07/schema#','prefixItems':[]}",
         "newer than the draft"},
        {"{'$schema':'http://json-schema.org/draft-07/schema#','oneOf':[{'type':'null'},{'$ref':'#/"
         "a','type':'array'}],'a':{}}",
         "at /oneOf/1/$ref: "},
        {"{'$schema':'urn:mine'}", "at /$schema: "},
        {"{'$ref':'other.json'}", "at /$ref: \"other.json\": keel follows only"},
        {"{'$ref':'#/$defs/gone'}", "no schema at that place"},
        {"{'items':{'$id':'b','$ref':'#'}}", "its own $id"},
        {"{'anyOf':[{'$ref':'#'}]}", "at /anyOf/0: its $ref goes round in a circle"},
        {"{'allOf':[{'pattern':'a(?=b)'},{'pattern':'a'}]}",
         "at /allOf/0/pattern: the pattern, at character 2"},
        {"{'pattern':'^(?=a)b|c'}", "a | outside"},
        {"{'pattern':'(?i)a'}", "flags"},
        {"{'pattern':'``ud83d'}", "is written"},
        {"{'pattern':'a[ab]{30}$'}", "at /pattern: the pattern is too large"},
        {"false", "no value satisfies it"},
        {"{'type':'object','required':['n'],'properties':{'n':{'type':'integer','minimum':1.2,'"
         "maximum':1.8}}}",
         "at /properties/n: no value satisfies it"},
        {"{'type':'string','pattern':'^(aa)*$','minLength':3,'maxLength':3}",
         "no value satisfies it"},
        {"{'enum':['ab',1],'type':'string','maxLength':1}", "no value satisfies it"},
        {"{'type':'array','minItems':1,'items':{'$ref':'#'}}", "nests without end"},
        {"{'type':'null',\n'type':'null'}", "bad JSON at line 2"},
        {"[]", "must be an object"}};
    make_tokenizer();
    for (int i = 0; i < COUNT(bad); i++)
        assert_fails(keel_constraint_schema(tokenizer, json(bad[i][0])), KEEL_ERROR_FORMAT,
                     bad[i][1]);
    assert_fails(keel_constraint_schema(tokenizer, NULL), KEEL_ERROR_ARGUMENT, "NULL");
}

static void schemas_past_the_limits_are_refused(void **state) {
    make_tokenizer();
    keel_memory *memory = &tokenizer->object.context->memory;
    keel_text deep = {0}, chained = {0}, wide = {0};
    keel_text_append(memory, &chained, "{\"$ref\":\"#/l/0\",\"l\":[");
    keel_text_append(memory, &wide, "{\"type\":\"object\",\"allOf\":[");
    for (int i = 0; i < 600; i++) {
        keel_text_append(memory, &deep, i < 300 ? "{\"items\":" : i == 300 ? "{}}" : "}");
        keel_text_append(memory, &chained, "{\"$ref\":\"#/l/%d\"},", i + 1);
        keel_text_append(memory, &wide,
                         json("{'anyOf':[{'required':['a%d']},{'required':['b']}]},"), i);
    }
    keel_text_append(memory, &chained, "{}]}");
    keel_text_append(memory, &wide, "{}]}");
    assert_fails(keel_constraint_schema(tokenizer, deep.items), KEEL_ERROR_FORMAT,
                 "nests more than 256");
    assert_fails(keel_constraint_schema(tokenizer, chained.items), KEEL_ERROR_FORMAT,
                 "chained more than 200");
    assert_fails(keel_constraint_schema(tokenizer, wide.items), KEEL_ERROR_FORMAT,
                 "more than 4096 alternatives");
    keel_free(memory, deep.items);
    keel_free(memory, chained.items);
    keel_free(memory, wide.items);
}

/* Each level may be either branch until its end, which is 2^63 ways to read the text. */
static void ambiguous_recursion_stays_small_and_stops_at_the_depth_limit(void **state) {
    make_tokenizer();
    keel_constraint *constraint = keel_constraint_schema(
        tokenizer,
        json("{'anyOf':[{'type':'array','prefixItems':[{'$ref':'#'},{'const':1}],'minItems':2},"
             "{'type':'array','prefixItems':[{'$ref':'#'},{'const':2}],'minItems':2},{'const':{}}]"
             "}"));
    int depth = 0;
    while (keel_constraint_advance(constraint, '['))
        depth++;
    assert_int_equal(depth, 63);
    assert_true(keel_constraint_read(constraint, keel_span_of("{}")));
    for (; depth > 0; depth--)
        assert_true(keel_constraint_read(constraint, keel_span_of(depth % 3 ? ",1]" : ",2]")));
    assert_true(keel_constraint_matched(constraint) && keel_dfa_bytes(&constraint->dfa) < 2 << 20);
}

static void keys_and_counts_outlast_the_cache(void **state) {
    make_tokenizer();
    keel_constraint *constraint =
        keel_constraint_schema(tokenizer, json("{'additionalProperties':{'maxLength':40000}}"));
    assert_true(reads(constraint, "{'k':'"));
    int count = 0;
    while (keel_constraint_advance(constraint, 'a'))
        count++;
    assert_int_equal(count, 40000);
    assert_true(keel_dfa_bytes(&constraint->dfa) < 33 << 20);
    assert_false(keel_constraint_read(constraint, keel_span_of(json("','k'"))));
    assert_true(keel_constraint_read(constraint, keel_span_of(json("','l':1}"))) &&
                keel_constraint_matched(constraint));
}

static uint64_t digest;

static void constrain(void) {
    keel_constraint *constraint = keel_constraint_schema(
        tokenizer, json("{'$defs':{'s':{'pattern':'^a``s?'}},'properties':{'b':{'$ref':'#/$defs/"
                        "s','pattern':'b'}},'unknown':1,"
                        "'propertyNames':true,'oneOf':[{'type':'object'},{'enum':['x',[1]]}]}"));
    const uint64_t *mask =
        constraint && reads(constraint, "{'a':[],'a") ? keel_constraint_mask(constraint) : NULL;
    digest = mask ? digest_bytes(0, mask, 5 * sizeof *mask) : 0;
    keel_constraint_free(constraint);
}

static uint64_t last_digest(void) {
    return digest;
}

static void a_schema_compiles_after_a_lack_of_memory(void **state) {
    refuse_each_request((shortage){
        .name = "schema", .prepare = make_tokenizer, .attempt = constrain, .result = last_digest});
}

RUN_TESTS(TEST(a_text_is_refused_at_its_first_hopeless_byte),
          TEST(masks_hold_the_tokens_that_can_be_read),
          TEST(what_cannot_be_enforced_is_refused_with_its_place),
          TEST(schemas_past_the_limits_are_refused),
          TEST(ambiguous_recursion_stays_small_and_stops_at_the_depth_limit),
          TEST(keys_and_counts_outlast_the_cache),
          cmocka_unit_test(a_schema_compiles_after_a_lack_of_memory))

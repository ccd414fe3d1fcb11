/* A workbook to train on and predict for. The parts are those below, which the target packs so that
 * their checksums are right, and then the value of --sheet. */
#include "fuzz.h"

#include <zip.h>

static const char *const members[] = {"xl/sheet.xml",
                                      "xl/strings.xml",
                                      "xl/styles.xml",
                                      "xl/workbook.xml",
                                      "xl/_rels/workbook.xml.rels",
                                      "_rels/.rels"};

bool fuzz_workbook(keel_context *context, const fuzz_input *input) {
    const keel_span *parts = input->parts;
    zip_t *archive = zip_open("book.xlsx", ZIP_CREATE, NULL);
    FUZZ_REQUIRE(archive);
    for (int i = 0; i < KEEL_COUNT(members); i++) {
        zip_source_t *source = zip_source_buffer(archive, parts[i].text, parts[i].length, 0);
        FUZZ_REQUIRE(zip_file_add(archive, members[i], source, 0) == i);
        zip_set_file_compression(archive, (zip_uint64_t)i, ZIP_CM_STORE, 0);
    }
    FUZZ_REQUIRE(zip_close(archive) == 0);
    keel_dataset_options options = fuzz_dataset_options();
    options.decimal = input->variant % (KEEL_DECIMAL_COMMA + 1);
    options.sheet = *parts[KEEL_COUNT(members)].text ? parts[KEEL_COUNT(members)].text : NULL;
    return fuzz_load_dataset(context, "book.xlsx", &options) &&
           FUZZ_KEEL("predict", "run", "--data", "book.xlsx");
}

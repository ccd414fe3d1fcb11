/* Turning the parts of an input into files. */
#include "formats/safetensors.h"
#include "fuzz.h"
#include "os/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    TEXT_PIECE_BYTES = 1 << 17
};

const char *fuzz_write(const char *path, keel_span content) {
    FUZZ_REQUIRE(!strchr(path, '/') || keel_make_folders(keel_folder_of(path).text));
    FILE *file = fopen(path, "we");
    FUZZ_REQUIRE(file && fwrite(content.text, 1, content.length, file) == content.length);
    FUZZ_REQUIRE(fclose(file) == 0);
    return path;
}

const char *fuzz_write_gzipped(const char *path, keel_span content) {
    gzFile file = gzopen(fuzz_write(path, keel_span_of("")), "wb1");
    FUZZ_REQUIRE(file && gzfwrite(content.text, 1, content.length, file) == content.length);
    FUZZ_REQUIRE(gzclose(file) == Z_OK);
    return path;
}

const char *fuzz_write_safetensors(const char *path, keel_span header, keel_span data) {
    size_t size = KEEL_LENGTH_BYTES + header.length + data.length;
    char *bytes = malloc(size);
    FUZZ_REQUIRE(bytes);
    memcpy(bytes, &(uint64_t){header.length}, KEEL_LENGTH_BYTES);
    memcpy(bytes + KEEL_LENGTH_BYTES, header.text, header.length);
    memcpy(bytes + KEEL_LENGTH_BYTES + header.length, data.text, data.length);
    if (strncmp(header.text, KEEL_CHECKSUM_LEAD, strlen(KEEL_CHECKSUM_LEAD)) == 0 &&
        size >= KEEL_CHECKSUM_AT + KEEL_CHECKSUM_DIGITS) {
        char digits[KEEL_CHECKSUM_DIGITS + 1];
        memset(bytes + KEEL_CHECKSUM_AT, '0', KEEL_CHECKSUM_DIGITS);
        snprintf(digits, sizeof digits, "%08x", (unsigned)crc32_z(0, (uint8_t *)bytes, size));
        memcpy(bytes + KEEL_CHECKSUM_AT, digits, KEEL_CHECKSUM_DIGITS);
    }
    fuzz_write(path, (keel_span){bytes, size});
    free(bytes);
    return path;
}

const char *fuzz_write_across_pieces(const char *path, keel_span content) {
    size_t lead = TEXT_PIECE_BYTES - content.length / 2 % (TEXT_PIECE_BYTES / 2);
    char *bytes = malloc(lead + content.length);
    FUZZ_REQUIRE(bytes);
    memset(bytes, '#', lead);
    bytes[1] = ' ';
    bytes[lead - 1] = '\n';
    memcpy(bytes + lead, content.text, content.length);
    fuzz_write(path, (keel_span){bytes, lead + content.length});
    free(bytes);
    return path;
}

void fuzz_write_parts(const keel_span *parts, const char *const *paths) {
    for (; *paths; parts++, paths++)
        if (parts->length > 0)
            fuzz_write(*paths, *parts);
}

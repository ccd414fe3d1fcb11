#include "support/gzip.h"

#include "support/harness.h"

#define ZLIB_CONST
#include <zlib.h>

size_t gzip_into(void *destination, size_t room, const void *data, size_t size) {
    z_stream stream = {.next_in = data,
                       .avail_in = (unsigned)size,
                       .next_out = destination,
                       .avail_out = (unsigned)room};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY),
                     Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return room - stream.avail_out;
}

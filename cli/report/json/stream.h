/* A JSON document of any size that holds one long list of objects, read an object at a time. */
#ifndef KEEL_CLI_REPORT_JSON_STREAM_H
#define KEEL_CLI_REPORT_JSON_STREAM_H

#include "base/json_cursor.h"
#include "report/input.h"

typedef struct keel_json_stream {
    keel_report_input *input;
    keel_lines *lines; /* of which only the file and the buffer are used */
    int64_t dropped;   /* bytes before the buffer's start */
    int64_t mended, lost, first_fault;
    bool cut_off;
} keel_json_stream;

/* The text from here on: that many bytes at least, if the file has them. It takes nothing. */
const char *keel_json_stream_peek(keel_json_stream *self, int64_t bytes);

/* Passes white space, and then the character if it is next. */
bool keel_json_stream_take(keel_json_stream *self, char character);

/* Inside the outermost object, moves to the next member's value, and copies the start of its key.
 */
bool keel_json_stream_next_key(keel_json_stream *self, char *key, size_t size);
void keel_json_stream_pass_value(keel_json_stream *self);

/* Reads the members of an object whose brace is taken. It may be called again for the same one. */
typedef void keel_json_parser(keel_json_cursor *cursor, void *user);

/* Inside the list, parses the next object that can be read, and gives its text. False at the end.
 */
bool keel_json_stream_next(keel_json_stream *self, keel_json_parser *parse, void *user,
                           keel_span *text);

/* Warns of what was mended and lost. `noun` is what an object is called. */
void keel_json_stream_warn(const keel_json_stream *self, const char *noun);

#endif

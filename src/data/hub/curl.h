/* The calls of libcurl. It is loaded at first use, since it and its libraries take longer to load
 * than all the rest of keel takes to start. */
#ifndef KEEL_DATA_HUB_CURL_H
#define KEEL_DATA_HUB_CURL_H

#include "base/error.h"

#include <curl/curl.h>

#define KEEL_CURL_CALLS(CALL)                                                                      \
    CALL(easy_init)                                                                                \
    CALL(easy_cleanup)                                                                             \
    CALL(easy_reset)                                                                               \
    CALL(easy_setopt)                                                                              \
    CALL(easy_perform)                                                                             \
    CALL(easy_getinfo) CALL(easy_strerror) CALL(slist_append) CALL(slist_free_all)

#define KEEL_CURL_POINTER(name) __typeof__(curl_##name) *(name);

typedef struct keel_curl {
    KEEL_CURL_CALLS(KEEL_CURL_POINTER)
    CURL *handle;
} keel_curl;

/* Both may be called again. A zeroed one is closed. */
bool keel_curl_open(keel_curl *curl, keel_error *error);
void keel_curl_close(keel_curl *curl);

/* Starts a request afresh, with keel's name, timeouts and redirects, and any certificates that the
 * environment names. `reason` gets the cause of a failure. */
void keel_curl_begin(const keel_curl *curl, const char *url, char reason[CURL_ERROR_SIZE]);

/* How long the last answer's Retry-After asks to wait, in seconds or until a date; or 0. */
int64_t keel_curl_retry_after(const keel_curl *curl);

#endif

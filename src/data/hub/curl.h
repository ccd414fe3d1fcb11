/* How keel uses libcurl. */
#ifndef KEEL_DATA_HUB_CURL_H
#define KEEL_DATA_HUB_CURL_H

#include <curl/curl.h>
#include <stdint.h>

/* Starts a request afresh, with keel's name, timeouts and redirects, and any certificates that the
 * environment names. `reason` gets the cause of a failure. */
void keel_curl_begin(CURL *handle, const char *url, char reason[CURL_ERROR_SIZE]);

/* curl_easy_perform and curl_easy_cleanup, but a closed connection never raises SIGPIPE. */
CURLcode keel_curl_perform(CURL *handle);
void keel_curl_cleanup(CURL *handle);

/* How long the last response's Retry-After asks to wait, in seconds or until a date; or 0. */
int64_t keel_curl_retry_after(CURL *handle);

#endif

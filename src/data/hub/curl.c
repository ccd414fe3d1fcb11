#include "data/hub/curl.h"

#include "base/error.h"

#include <signal.h>
#include <stdlib.h>

#define STALL_SECONDS 120L

void keel_curl_begin(CURL *handle, const char *url, char reason[CURL_ERROR_SIZE]) {
    static const char *const bundles[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    curl_easy_reset(handle);
    reason[0] = '\0';
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "keel");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    for (int i = 0; i < KEEL_COUNT(bundles); i++) {
        const char *path = getenv(bundles[i]);
        if (path && *path)
            curl_easy_setopt(handle, CURLOPT_CAINFO, path);
    }
    const char *folder = getenv("SSL_CERT_DIR");
    if (folder && *folder)
        curl_easy_setopt(handle, CURLOPT_CAPATH, folder);
}

/* libcurl's own remedy changes the handler of the whole process, so CURLOPT_NOSIGNAL turns it off.
 * A TLS library may still write to the socket itself, so this thread blocks the signal meanwhile,
 * and drops any that came. */
static CURLcode without_sigpipe(CURLcode (*call)(CURL *), CURL *handle) {
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    CURLcode code = call(handle);
    if (!sigismember(&before, SIGPIPE))
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

CURLcode keel_curl_perform(CURL *handle) {
    return without_sigpipe(curl_easy_perform, handle);
}

static CURLcode clean_up(CURL *handle) {
    curl_easy_cleanup(handle);
    return CURLE_OK;
}

void keel_curl_cleanup(CURL *handle) {
    without_sigpipe(clean_up, handle);
}

int64_t keel_curl_retry_after(CURL *handle) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > 0 ? seconds : 0;
}

#include "data/hub/curl.h"

#include <keel/types.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define STALL_SECONDS 120L

bool keel_curl_open(keel_curl *curl, keel_error *error) {
    if (curl->handle)
        return true;
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    bool complete = library;
#define LOAD(name) complete = complete && (*(void **)&curl->name = dlsym(library, "curl_" #name));
    KEEL_CURL_CALLS(LOAD)
    if (!complete)
        return keel_error_set(error, KEEL_ERROR_FILE,
                              "the network needs libcurl, from Debian's libcurl4: %s", dlerror());
    curl->handle = curl->easy_init();
    return curl->handle || keel_error_set(error, KEEL_ERROR_MEMORY, "libcurl cannot start");
}

void keel_curl_close(keel_curl *curl) {
    if (curl->handle)
        curl->easy_cleanup(curl->handle);
    curl->handle = NULL;
}

void keel_curl_begin(const keel_curl *curl, const char *url, char reason[CURL_ERROR_SIZE]) {
    static const char *const bundles[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    CURL *handle = curl->handle;
    curl->easy_reset(handle);
    reason[0] = '\0';
    curl->easy_setopt(handle, CURLOPT_URL, url);
    curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, reason);
    curl->easy_setopt(handle, CURLOPT_USERAGENT, "keel");
    curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl->easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
    curl->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
    curl->easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl->easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    for (int i = 0; i < KEEL_COUNT(bundles); i++) {
        const char *path = getenv(bundles[i]);
        if (path && *path)
            curl->easy_setopt(handle, CURLOPT_CAINFO, path);
    }
    const char *folder = getenv("SSL_CERT_DIR");
    if (folder && *folder)
        curl->easy_setopt(handle, CURLOPT_CAPATH, folder);
}

int64_t keel_curl_retry_after(const keel_curl *curl) {
    curl_off_t seconds = 0;
    curl->easy_getinfo(curl->handle, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > 0 ? seconds : 0;
}

#include "os/system_file.h"

#include "os/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

keel_system_line keel_read_system_line(const char *folder, const char *name, const char *key) {
    keel_system_line rest = {""}, line;
    FILE *file = fopen(KEEL_PATH(folder, name), "re");
    if (!file)
        return rest;
    while (fgets(line.text, sizeof line.text, file)) {
        if (strncmp(line.text, key, strlen(key)) == 0) {
            const char *start = line.text + strlen(key);
            memcpy(rest.text, start, strcspn(start, "\n"));
            break;
        }
    }
    fclose(file);
    return rest;
}

int64_t keel_read_figure(const char *folder, const char *name, const char *key) {
    return strtoll(keel_read_system_line(folder, name, key).text, NULL, 10);
}

#include "os/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Inside a container the named path is often absent, and the mount's root is the container's own
 * group. */
static void walk_up(const char *mount, const char *hierarchy, char *group, keel_cgroup_visit *visit,
                    void *user) {
    for (;;) {
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", mount, hierarchy, group) < PATH_MAX)
            visit(folder, *hierarchy == '\0', user);
        char *slash = strrchr(group, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

static bool lists(char *controllers, const char *controller) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

void keel_walk_cgroups(const char *membership, const char *mount, const char *controller,
                       keel_cgroup_visit *visit, void *user) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:PATH */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (*controllers == '\0')
            walk_up(mount, "", group, visit, user);
        else if (lists(controllers, controller))
            walk_up(mount, controller, group, visit, user);
    }
    fclose(file);
}

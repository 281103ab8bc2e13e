/* Counts the cores that Linux lets a process use. */
#include "runtime/os/machine.h"

#ifdef OG_POSIX

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

/* Leaves `text` empty if the file cannot be read. */
static void read_text(const char *path, char *text, size_t capacity)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

/* The number that is word `word` of a file; 0 for "max", for "-1" and for no such word. */
static int64_t read_number(const char *folder, const char *name, int word)
{
    char path[PATH_MAX + 32], text[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_text(path, text, sizeof text);
    const char *digit = word == 0 ? text : strchr(text, ' ');
    int64_t number = 0;
    for (digit = digit ? digit + word : ""; *digit >= '0' && *digit <= '9'; digit++)
        if (number < INT64_MAX / 100)
            number = number * 10 + (*digit - '0');
    return number;
}

static int folder_quota(const char *folder, bool unified)
{
    int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota == 0)
        return INT_MAX;
    int64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    int64_t cores = period ? (quota + period - 1) / period : INT_MAX;
    return cores < INT_MAX ? (int)cores : INT_MAX;
}

/* Walking up also finds the quota of a container that sees its own group mounted at the root. */
static int group_quota(const char *root, const char *controllers, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
    const char *top = folder + strlen(root);
    int least = INT_MAX;
    for (;;) {
        int quota = folder_quota(folder, *controllers == '\0');
        least = quota < least ? quota : least;
        char *slash = strrchr(folder, '/');
        if (slash <= top)
            return least;
        *slash = '\0';
    }
}

static bool lists_cpu(const char *controllers)
{
    char padded[128];
    snprintf(padded, sizeof padded, ",%s,", controllers);
    return strstr(padded, ",cpu,") != NULL;
}

int og_machine_quota(const char *membership, const char *root)
{
    char text[4096];
    read_text(membership, text, sizeof text);
    int least = INT_MAX;
    char *rest = NULL;
    /* Lines are "id:controllers:group", with no controllers for the unified hierarchy. */
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        /* The kernel's order of the controllers need not be that of the folder's name. */
        const char *folders[] = {controllers, "cpu,cpuacct", "cpuacct,cpu", "cpu"};
        for (int i = 0; i < (*controllers == '\0' ? 1 : lists_cpu(controllers) ? 4 : 0); i++) {
            int quota = group_quota(root, folders[i], group);
            least = quota < least ? quota : least;
        }
    }
    return least;
}

int og_machine_affinity(void)
{
    cpu_set_t allowed[8]; /* the kernel refuses a set with fewer bits than it has processors */
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return 0;
    return CPU_COUNT_S(sizeof allowed, allowed);
}

int og_machine_cores(void)
{
    int cores = og_machine_affinity();
    if (cores <= 1)
        return 1;
    int quota = og_machine_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return quota < cores ? quota : cores;
}

#endif

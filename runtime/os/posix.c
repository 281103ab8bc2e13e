/* The system layer, for Linux. */
#include "runtime/os/system.h"

#ifdef OG_POSIX

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* From half of this on, memory comes in huge pages, which spare kernels most TLB misses. */
#define HUGE_PAGE ((size_t)2 << 20)

enum { STACK_BYTES = 8 << 20 };

/* Before the program's own constructors, which may call graphs. */
__attribute__((constructor(101))) static void load(void)
{
    og_load_runtime();
}

__attribute__((destructor(101))) static void unload(void)
{
    og_unload_runtime();
}

size_t og_format_text(char *text, size_t capacity, const char *format, va_list arguments)
{
    size_t length = (size_t)vsnprintf(text, capacity, format, arguments);
    return length < capacity ? length : capacity - 1;
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

void *og_allocate(size_t bytes)
{
    void *memory = aligned_alloc(OG_ALIGNMENT, round_up(bytes, OG_ALIGNMENT));
    return memory ? memset(memory, 0, bytes) : NULL;
}

void og_free(void *memory)
{
    free(memory);
}

static char *map_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *og_allocate_large(size_t *bytes)
{
    *bytes = round_up(*bytes, OG_ALIGNMENT);
    if (*bytes < HUGE_PAGE / 2)
        return aligned_alloc(OG_ALIGNMENT, *bytes);
    *bytes = round_up(*bytes, HUGE_PAGE);
    char *mapped = map_pages(*bytes + HUGE_PAGE);
    if (!mapped)
        return NULL;
    size_t before = -(uintptr_t)mapped % HUGE_PAGE;
    if (before)
        munmap(mapped, before);
    munmap(mapped + before + *bytes, HUGE_PAGE - before);
    madvise(mapped + before, *bytes, MADV_HUGEPAGE);
    return mapped + before;
}

void og_free_large(void *memory, size_t bytes)
{
    if (bytes < HUGE_PAGE)
        free(memory);
    else
        munmap(memory, bytes);
}

void *og_allocate_page(void)
{
    return map_pages(OG_PAGE_BYTES);
}

void og_free_page(void *page)
{
    munmap(page, OG_PAGE_BYTES);
}

/* Where the system's pages are larger, a static one would take its neighbours along. */
void og_wipe_on_fork(void *page, bool is_static)
{
    if (!is_static || sysconf(_SC_PAGESIZE) == OG_PAGE_BYTES)
        madvise(page, OG_PAGE_BYTES, MADV_WIPEONFORK);
}

int og_process_number(void)
{
    return getpid();
}

int64_t og_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void og_yield(void)
{
    sched_yield();
}

/* Workers block the program's signals, which its own threads expect, but not their own faults. */
static void block_signals(sigset_t *found)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, found);
}

bool og_start_thread(og_thread *thread, void *(*work)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t found;
    block_signals(&found);
    pthread_t started = 0;
    int error = pthread_create(&started, &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &found, NULL);
    pthread_attr_destroy(&attributes);
    *thread = (og_thread)started;
    return error == 0;
}

void og_join_thread(og_thread thread)
{
    pthread_join((pthread_t)thread, NULL);
}

void og_futex_wait(og_futex *futex, unsigned expected, unsigned bits)
{
    syscall(SYS_futex, &futex->word, FUTEX_WAIT_BITSET_PRIVATE, expected, NULL, NULL, bits);
}

void og_futex_wake(og_futex *futex, unsigned bits)
{
    syscall(SYS_futex, &futex->word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, bits);
}

/* A key is a pthread_key_t plus 1. _Thread_local would make a library need the dynamic linker as
 * well as the C library. */
void *og_thread_value(og_thread_key *key)
{
    unsigned known = atomic_load(key);
    return known ? pthread_getspecific(known - 1) : NULL;
}

bool og_set_thread_value(og_thread_key *key, void *value, void (*destroy)(void *value))
{
    pthread_key_t made;
    unsigned known = atomic_load(key);
    if (!known && pthread_key_create(&made, destroy) == 0) {
        if (atomic_compare_exchange_strong(key, &known, made + 1))
            known = made + 1;
        else
            pthread_key_delete(made);
    }
    return known && pthread_setspecific(known - 1, value) == 0;
}

void og_delete_thread_key(og_thread_key *key, void (*destroy)(void *value))
{
    unsigned known = atomic_exchange(key, 0);
    if (known) {
        destroy(pthread_getspecific(known - 1));
        pthread_key_delete(known - 1);
    }
}

/* The folder, with its slash, of the library or program that holds `address`. The kernel's list
 * is right even if the library was opened by a relative path and the program has since moved. */
static void find_own_folder(const void *address, char *folder, size_t capacity)
{
    folder[0] = '\0';
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char line[PATH_MAX + 128];
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t begin = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        char *path = strchr(rest, '/');
        if (path && begin <= (uintptr_t)address && (uintptr_t)address < end) {
            snprintf(folder, capacity, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
            break;
        }
    }
    fclose(maps);
}

void og_map_weight_file(const void *address, const char *name, og_mapped_file *file)
{
    char folder[PATH_MAX];
    const char *chosen = secure_getenv("OPGRAPH_WEIGHTS_DIR");
    if (chosen && *chosen)
        snprintf(folder, sizeof folder, "%s/", chosen);
    else
        find_own_folder(address, folder, sizeof folder);
    snprintf(file->path, sizeof file->path, "%s%s", folder, name);
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    file->is_open = descriptor >= 0 && fstat(descriptor, &status) == 0;
    file->size = file->is_open && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    void *bytes = file->size ? mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (!file->is_open || bytes == MAP_FAILED) {
        file->lacks_memory = errno == ENOMEM;
        file->problem = strerror(errno);
    }
    file->bytes = bytes == MAP_FAILED ? NULL : bytes;
    if (descriptor >= 0)
        close(descriptor);
}

void og_unmap_file(const void *bytes, size_t size)
{
    munmap((void *)bytes, size);
}

#endif

/* All that the runtime asks of a system. There are three: POSIX, Windows, and none, which has no
 * threads and no files, and is chosen by defining OG_BARE. */
#ifndef OG_RUNTIME_OS_SYSTEM_H
#define OG_RUNTIME_OS_SYSTEM_H

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__wasm__) && !defined(OG_BARE)
#define OG_BARE
#endif
#if !defined(OG_BARE) && !defined(_WIN32)
#define OG_POSIX
#endif

#ifdef OG_BARE
/* The program provides these: the four that any C compiler may call, and its memory. That is
 * aligned to OG_ALIGNMENT, or NULL. */
void *memcpy(void *to, const void *from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);
void *og_caller_allocate(size_t bytes);
void og_caller_free(void *memory);
/* And calls this before a graph whose weights are apart, with the whole file. */
void og_supply_weights(const void *file, size_t bytes);

#ifndef PRId64
#ifdef __LP64__
#define PRId64 "ld"
#else
#define PRId64 "lld"
#endif
#endif
#else
#include <inttypes.h>
#include <string.h>
#endif

/* The system calls these two of the runtime's, as a library comes and goes. With none, the program
 * calls the first before anything else. */
void og_load_runtime(void);
void og_unload_runtime(void);

/* MinGW's GCC takes plain `printf` to mean Microsoft's old one. */
#ifdef __clang__
#define OG_FORMAT printf
#else
#define OG_FORMAT gnu_printf
#endif

/* As vsnprintf, for %s, %d, %zu and PRId64. Returns the length of what it has written. */
size_t og_format_text(char *text, size_t capacity, const char *format, va_list arguments);

/* Memory. Either kind may be freed by another library's runtime. NULL if there is none. */

enum { OG_ALIGNMENT = 128, OG_PAGE_BYTES = 4096 };

/* Zeros. */
void *og_allocate(size_t bytes);
void og_free(void *memory);
/* For a workspace, which is not cleared. Rounds `*bytes` up to what it gives. */
void *og_allocate_large(size_t *bytes);
void og_free_large(void *memory, size_t bytes);
/* OG_PAGE_BYTES of zeros; and has the child of a fork find such a page zeroed again. */
void *og_allocate_page(void);
void og_free_page(void *page);
void og_wipe_on_fork(void *page, bool is_static);

/* Threads. */

/* The cores that this thread, and any that it starts, may run on. 0 if the system will not say. */
int og_machine_affinity(void);
/* The cores that its affinity and any quota allow: at least 1. */
int og_machine_cores(void);
int og_process_number(void);
int64_t og_nanoseconds(void);
void og_yield(void);

typedef uintptr_t og_thread;
bool og_start_thread(og_thread *thread, void *(*work)(void *argument), void *argument);
void og_join_thread(og_thread thread);

/* A word that threads can sleep on. It begins as zeros. */
typedef struct og_futex {
    atomic_uint word;
#ifdef _WIN32
    void *lock, *condition;
#endif
} og_futex;

/* Sleeps, unless the word has changed, until a wake that has one of its `bits`; or less long. */
void og_futex_wait(og_futex *futex, unsigned expected, unsigned bits);
void og_futex_wake(og_futex *futex, unsigned bits);

/* Names a pointer that each thread has of its own. It is 0 until one is first set, and `destroy`
 * gets the pointer when its thread ends. */
typedef atomic_uint og_thread_key;

void *og_thread_value(og_thread_key *key);
bool og_set_thread_value(og_thread_key *key, void *value, void (*destroy)(void *value));
void og_delete_thread_key(og_thread_key *key, void (*destroy)(void *value));

/* Files. */

enum { OG_PATH_BYTES = 4608 };

typedef struct og_mapped_file {
    const void *bytes; /* NULL if it is empty, or no plain file */
    size_t size;
    char path[OG_PATH_BYTES];
    const char *problem; /* NULL if it was opened and mapped */
    bool is_open, lacks_memory;
} og_mapped_file;

/* Maps the file of that name in OPGRAPH_WEIGHTS_DIR, or else in the folder of the library or the
 * program that holds `address`. */
void og_map_weight_file(const void *address, const char *name, og_mapped_file *file);
void og_unmap_file(const void *bytes, size_t size);

#endif

/* The system layer, for Windows. It uses kernel32 alone, so it suits a program with any C library.
 */
#include "runtime/os/system.h"

#if defined(_WIN32) && !defined(OG_BARE)

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum { STACK_BYTES = 8 << 20, LONGEST_PATH = OG_PATH_BYTES / 3, LARGE_BYTES = 1 << 20 };

#if defined(__x86_64__) && !defined(_MSC_VER)
/* Touches each page of a frame of %rax bytes. Only MinGW's own libraries have it. */
__asm__(".text\n.globl ___chkstk_ms\n___chkstk_ms:\n"
        "push %rcx; push %rax; lea 24(%rsp), %rcx\n"
        "1: cmp $4096, %rax; jb 2f\n"
        "sub $4096, %rcx; test %rcx, (%rcx); sub $4096, %rax; jmp 1b\n"
        "2: sub %rax, %rcx; test %rcx, (%rcx)\n"
        "pop %rax; pop %rcx; ret\n");
#endif

/* The start-up code of Microsoft's C library, and of MinGW's, runs these before the program's own
 * constructors. Our DLLs have no such code, and begin at og_enter_dll. */
#ifdef _MSC_VER
#pragma section(".CRT$XCT", read)
#endif
__attribute__((section(".CRT$XCT"), used)) void (*const og_at_start)(void) = og_load_runtime;

/* At exit the other threads have been killed, perhaps in calls, so nothing is touched. */
BOOL WINAPI og_enter_dll(HINSTANCE module, DWORD reason, void *is_exiting);
BOOL WINAPI og_enter_dll(HINSTANCE module, DWORD reason, void *is_exiting)
{
    (void)module;
    if (reason == DLL_PROCESS_ATTACH)
        og_load_runtime();
    else if (reason == DLL_PROCESS_DETACH && !is_exiting)
        og_unload_runtime();
    return TRUE;
}

/* The block's own address is kept just before what is given out. */
void *og_allocate(size_t bytes)
{
    char *block = HeapAlloc(GetProcessHeap(), HEAP_ZERO_MEMORY, bytes + OG_ALIGNMENT);
    if (!block)
        return NULL;
    void **memory = (void **)(block + OG_ALIGNMENT - (uintptr_t)block % OG_ALIGNMENT);
    memory[-1] = block;
    return (void *)memory;
}

void og_free(void *memory)
{
    if (memory)
        HeapFree(GetProcessHeap(), 0, ((void **)memory)[-1]);
}

void *og_allocate_large(size_t *bytes) /* NOLINT(readability-non-const-parameter) */
{
    return *bytes < LARGE_BYTES
               ? og_allocate(*bytes)
               : VirtualAlloc(NULL, *bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void og_free_large(void *memory, size_t bytes)
{
    if (bytes < LARGE_BYTES)
        og_free(memory);
    else
        VirtualFree(memory, 0, MEM_RELEASE);
}

void *og_allocate_page(void)
{
    return og_allocate(OG_PAGE_BYTES);
}

void og_free_page(void *page)
{
    og_free(page);
}

void og_wipe_on_fork(void *page, bool is_static)
{
    (void)page;
    (void)is_static;
}

/* Those of the process's own group, of which a machine has one for each 64 processors. */
int og_machine_affinity(void)
{
    DWORD_PTR allowed = 0, all;
    int cores = 0;
    for (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all); allowed; allowed >>= 1)
        cores += (int)(allowed & 1);
    return cores;
}

int og_machine_cores(void)
{
    int cores = og_machine_affinity();
    return cores ? cores : (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int og_process_number(void)
{
    return 0;
}

int64_t og_nanoseconds(void)
{
    const int64_t second = 1000000000;
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * second +
           ticks.QuadPart % rate.QuadPart * second / rate.QuadPart;
}

void og_yield(void)
{
    SwitchToThread();
}

static HMODULE module_of(const void *address, DWORD how)
{
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | how, address, &module);
    return module;
}

typedef struct thread_start {
    void *(*work)(void *argument);
    void *argument;
} thread_start;

static DWORD WINAPI run_errand(void *given)
{
    thread_start own = *(thread_start *)given;
    og_free(given);
    own.work(own.argument);
    return 0;
}

/* A thread cannot end while its DLL is being unloaded, since both hold the loader's lock. So a DLL
 * that has started one stays. */
bool og_start_thread(og_thread *thread, void *(*work)(void *argument), void *argument)
{
    thread_start *given = og_allocate(sizeof *given);
    if (!given)
        return false;
    *given = (thread_start){work, argument};
    module_of((const void *)&og_at_start, GET_MODULE_HANDLE_EX_FLAG_PIN);
    *thread = (og_thread)CreateThread(NULL, STACK_BYTES, run_errand, given,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!*thread)
        og_free(given);
    return *thread != 0;
}

void og_join_thread(og_thread thread)
{
    WaitForSingleObject((HANDLE)thread, INFINITE);
    CloseHandle((HANDLE)thread);
}

void og_futex_wait(og_futex *futex, unsigned expected, unsigned bits)
{
    (void)bits;
    AcquireSRWLockExclusive((SRWLOCK *)&futex->lock);
    if (atomic_load(&futex->word) == expected)
        SleepConditionVariableSRW((CONDITION_VARIABLE *)&futex->condition, (SRWLOCK *)&futex->lock,
                                  INFINITE, 0);
    ReleaseSRWLockExclusive((SRWLOCK *)&futex->lock);
}

void og_futex_wake(og_futex *futex, unsigned bits)
{
    (void)bits;
    AcquireSRWLockExclusive((SRWLOCK *)&futex->lock);
    WakeAllConditionVariable((CONDITION_VARIABLE *)&futex->condition);
    ReleaseSRWLockExclusive((SRWLOCK *)&futex->lock);
}

/* A key is an index of fibre-local storage, plus 1. */
void *og_thread_value(og_thread_key *key)
{
    unsigned known = atomic_load(key);
    return known ? FlsGetValue(known - 1) : NULL;
}

bool og_set_thread_value(og_thread_key *key, void *value, void (*destroy)(void *value))
{
    unsigned known = atomic_load(key);
    DWORD made = known ? FLS_OUT_OF_INDEXES : FlsAlloc(destroy);
    if (made != FLS_OUT_OF_INDEXES) {
        if (atomic_compare_exchange_strong(key, &known, made + 1))
            known = made + 1;
        else
            FlsFree(made);
    }
    return known && FlsSetValue(known - 1, value);
}

/* The system destroys every thread's. */
void og_delete_thread_key(og_thread_key *key, void (*destroy)(void *value))
{
    (void)destroy;
    unsigned known = atomic_exchange(key, 0);
    if (known)
        FlsFree(known - 1);
}

static void find_path(const void *address, const char *name, WCHAR *path)
{
    DWORD length = GetEnvironmentVariableW(L"OPGRAPH_WEIGHTS_DIR", path, LONGEST_PATH - 1);
    if (length > 0 && length < LONGEST_PATH - 1) {
        path[length++] = L'\\';
    } else {
        length =
            GetModuleFileNameW(module_of(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT),
                               path, LONGEST_PATH - 1);
        while (length > 0 && path[length - 1] != L'\\')
            length--;
    }
    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, path + length, (int)(LONGEST_PATH - length)))
        path[length] = 0;
}

static const char *describe(DWORD error)
{
    switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return "No such file or directory";
    case ERROR_ACCESS_DENIED: return "Permission denied";
    case ERROR_SHARING_VIOLATION: return "Another program is writing it";
    case ERROR_NOT_ENOUGH_MEMORY: return "Cannot allocate memory";
    default: return "The system refuses";
    }
}

void og_map_weight_file(const void *address, const char *name, og_mapped_file *file)
{
    WCHAR path[LONGEST_PATH];
    find_path(address, name, path);
    WideCharToMultiByte(CP_UTF8, 0, path, -1, file->path, sizeof file->path, NULL, NULL);
    HANDLE handle = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                                OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    LARGE_INTEGER size;
    file->is_open = handle != INVALID_HANDLE_VALUE && GetFileSizeEx(handle, &size);
    file->size = file->is_open ? (size_t)size.QuadPart : 0;
    HANDLE mapping =
        file->size ? CreateFileMappingW(handle, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
    file->bytes = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    if (!file->is_open || (file->size && !file->bytes)) {
        file->lacks_memory = GetLastError() == ERROR_NOT_ENOUGH_MEMORY;
        file->problem = describe(GetLastError());
    }
    if (mapping)
        CloseHandle(mapping);
    if (handle != INVALID_HANDLE_VALUE)
        CloseHandle(handle);
}

void og_unmap_file(const void *bytes, size_t size)
{
    (void)size;
    UnmapViewOfFile(bytes);
}

#endif

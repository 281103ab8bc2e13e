/* Loads the driver and cuBLAS at run time, so that a library links to neither. They are never
 * unloaded: other libraries' contexts may still hold their handles. */
#include "runtime/cuda/cuda.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_DRIVER = 11000 };

og_cuda_driver og_cuda;

/* Why there is no driver to use; empty if there is one. */
static char problem[OG_ERROR_BYTES];

/* Fills a struct of function pointers from a list of terminated names. Returns the first that is
 * missing, or NULL. */
static const char *find_functions(void *library, const char *names, void *table)
{
    const char *missing = NULL;
    for (char *place = table; *names; names += strlen(names) + 1, place += sizeof(void *)) {
        void *function = dlsym(library, names);
        memcpy(place, &function, sizeof function);
        if (!function && !missing)
            missing = names;
    }
    return missing;
}

#define NAME(name, parameters) #name "\0"

static void describe(int result, const char **name, const char **text)
{
    if (og_cuda.cuGetErrorName(result, name) != 0 || og_cuda.cuGetErrorString(result, text) != 0) {
        *name = "unknown";
        *text = "an error that the driver cannot name";
    }
}

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        snprintf(problem, sizeof problem, "no CUDA driver: %s", dlerror());
        return;
    }
    const char *missing = find_functions(library, OG_CUDA_DRIVER(NAME), &og_cuda);
    find_functions(library, OG_CUDA_DRIVER_OPTIONAL(NAME), &og_cuda.cuCtxGetId);
    int version = 0, result = 0;
    if (og_cuda.cuDriverGetVersion && og_cuda.cuDriverGetVersion(&version) == 0 &&
        version < OLDEST_DRIVER) {
        snprintf(problem, sizeof problem,
                 "the CUDA driver is too old: it supports CUDA %d.%d, and %d.0 is needed",
                 version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000);
    } else if (missing) {
        snprintf(problem, sizeof problem, "the CUDA driver is too old: it lacks %s", missing);
    } else if ((result = og_cuda.cuInit(0)) != 0) {
        const char *name, *text;
        describe(result, &name, &text);
        snprintf(problem, sizeof problem, "%s: %s (%s)",
                 result == OG_CUDA_ERROR_NO_DEVICE ? "no CUDA device"
                                                   : "cannot start the CUDA driver",
                 text, name);
    }
}

og_status og_cuda_check(og_context *context, int result, const char *doing)
{
    if (result == 0)
        return OG_OK;
    const char *name, *text;
    describe(result, &name, &text);
    return og_record_error(
        context, result == OG_CUDA_ERROR_OUT_OF_MEMORY ? OG_ERROR_MEMORY : OG_ERROR_DEVICE,
        "CUDA error while %s: %s (%s)", doing, text, name);
}

/* It is never released, since the program's own allocations may be in it by then. */
static int adopt_primary_context(void **context)
{
    int device = 0, result = og_cuda.cuDeviceGet(&device, 0);
    if (result == 0)
        result = og_cuda.cuDevicePrimaryCtxRetain(context, device);
    return result ? result : og_cuda.cuCtxSetCurrent(*context);
}

og_status og_cuda_attach(og_context *context, og_gpu *gpu)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    *gpu = (og_gpu){0};
    if (problem[0])
        return og_record_error(context, OG_ERROR_DEVICE, "%s", problem);
    int result = og_cuda.cuCtxGetCurrent(&gpu->context);
    if (result == 0 && !gpu->context)
        result = adopt_primary_context(&gpu->context);
    if (result == 0 && og_cuda.cuCtxGetId)
        result = og_cuda.cuCtxGetId(gpu->context, &gpu->id);
    return og_cuda_check(context, result, "finding the current context");
}

bool og_cuda_visit(og_gpu gpu)
{
    unsigned long long id = 0;
    if (og_cuda.cuCtxGetId && (og_cuda.cuCtxGetId(gpu.context, &id) != 0 || id != gpu.id))
        return false;
    if (og_cuda.cuCtxPushCurrent_v2(gpu.context) != 0)
        return false;
    og_cuda.cuCtxSynchronize(); /* kernels may still be using what is about to go */
    return true;
}

void og_cuda_end_visit(void)
{
    void *left;
    og_cuda.cuCtxPopCurrent_v2(&left);
}

og_status og_cuda_allocate(og_context *context, size_t bytes, og_cuda_address *address)
{
    int result = og_cuda.cuMemAlloc_v2(address, bytes);
    if (result == 0)
        return OG_OK;
    *address = 0;
    if (result == OG_CUDA_ERROR_OUT_OF_MEMORY)
        return og_record_error(context, OG_ERROR_MEMORY,
                               "out of memory on the GPU: %zu bytes are needed", bytes);
    return og_cuda_check(context, result, "allocating memory");
}

static og_cublas cublas;
static bool has_cublas;

/* A copy that the program has loaded already, as PyTorch does, is the first choice. */
static void load_cublas(void)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"};
    enum { COUNT = sizeof names / sizeof *names };
    int version = 0;
    og_cuda.cuDriverGetVersion(&version);
    int newest = version >= 13000 ? 0 : version >= 12000 ? 1 : 2; /* that this driver can run */
    void *library = NULL;
    for (int i = newest; i < COUNT && !library; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
    for (int i = newest; i < COUNT && !library; i++)
        library = dlopen(names[i], RTLD_NOW);
    has_cublas = library && !find_functions(library, OG_CUBLAS(NAME), &cublas);
}

const og_cublas *og_load_cublas(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_cublas);
    return has_cublas ? &cublas : NULL;
}

/* Loads the driver at run time, so that a library does not link to it, and finds CUDA contexts. */
#include "runtime/cuda/cuda.h"

#include <dlfcn.h>
#include <stdio.h>

enum { OLDEST_DRIVER = 11000 };

og_cuda_driver og_cuda;

/* Why there is no driver to use; empty if there is one. */
static char problem[OG_ERROR_BYTES];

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
    const char *missing = og_find_functions(library, OG_CUDA_DRIVER(OG_FUNCTION_NAME), &og_cuda);
    og_find_functions(library, OG_CUDA_DRIVER_OPTIONAL(OG_FUNCTION_NAME), &og_cuda.cuCtxGetId);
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
    int device = 0, count = 0, result = og_cuda.cuDeviceGetCount(&count);
    if (result == 0)
        result = og_cuda.cuDeviceGet(&device, og_local_rank && count ? og_local_rank() % count : 0);
    if (result == 0)
        result = og_cuda.cuDevicePrimaryCtxRetain(context, device);
    return result ? result : og_cuda.cuCtxSetCurrent(*context);
}

/* Its `context` is NULL if there is none. */
static int find_current(og_gpu *gpu)
{
    *gpu = (og_gpu){0};
    int result = og_cuda.cuCtxGetCurrent(&gpu->context);
    if (result == 0 && gpu->context && og_cuda.cuCtxGetId)
        result = og_cuda.cuCtxGetId(NULL, &gpu->id);
    return result == 0 && gpu->context ? og_cuda.cuCtxGetDevice(&gpu->device) : result;
}

og_status og_cuda_attach(og_context *context, og_gpu *gpu)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    *gpu = (og_gpu){0};
    if (problem[0])
        return og_record_error(context, OG_ERROR_DEVICE, "%s", problem);
    int result = find_current(gpu);
    if (result == 0 && !gpu->context && (result = adopt_primary_context(&gpu->context)) == 0)
        result = find_current(gpu);
    return og_cuda_check(context, result, "finding the current context");
}

/* A thread whose capture mode is relaxed may allocate and free while streams are being captured. */
static int swap_capture_mode(int mode)
{
    og_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static bool clear_if_current(og_gpu gpu, void (*clear)(void *what), void *what)
{
    og_gpu current;
    if (find_current(&current) != 0 || !og_same_gpu(current, gpu))
        return false;
    int mode = swap_capture_mode(OG_CU_STREAM_CAPTURE_MODE_RELAXED);
    clear(what);
    swap_capture_mode(mode);
    return true;
}

void og_cuda_visit(og_gpu gpu, void (*clear)(void *what), void *what)
{
    unsigned flags;
    int is_active = 0;
    void *primary;
    if (clear_if_current(gpu, clear, what) ||
        og_cuda.cuDevicePrimaryCtxGetState(gpu.device, &flags, &is_active) != 0 || !is_active ||
        og_cuda.cuDevicePrimaryCtxRetain(&primary, gpu.device) != 0)
        return;
    if (og_cuda.cuCtxPushCurrent_v2(primary) == 0) {
        clear_if_current(gpu, clear, what);
        og_cuda.cuCtxPopCurrent_v2(&primary);
    }
    og_cuda.cuDevicePrimaryCtxRelease_v2(gpu.device);
}

void og_cuda_free(og_cuda_address address)
{
    int mode = swap_capture_mode(OG_CU_STREAM_CAPTURE_MODE_RELAXED);
    if (address)
        og_cuda.cuMemFree_v2(address);
    swap_capture_mode(mode);
}

int og_cuda_try_allocating(size_t bytes, og_cuda_address *address)
{
    int mode = swap_capture_mode(OG_CU_STREAM_CAPTURE_MODE_RELAXED);
    int result = og_cuda.cuMemAlloc_v2(address, bytes);
    swap_capture_mode(mode);
    return result;
}

og_status og_cuda_allocate(og_context *context, size_t bytes, og_cuda_address *address)
{
    int result = og_cuda_try_allocating(bytes, address);
    if (result == 0)
        return OG_OK;
    *address = 0;
    if (result == OG_CUDA_ERROR_OUT_OF_MEMORY)
        return og_record_error(context, OG_ERROR_MEMORY,
                               "out of memory on the GPU: %zu bytes are needed", bytes);
    return og_cuda_check(context, result, "allocating memory");
}

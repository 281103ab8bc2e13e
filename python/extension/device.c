/* A graph runs in the thread's current CUDA context, so that has to be on its tensors' GPU. */
#include "python/extension/extension.h"
#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#define CALL(driver, name, ...) \
    ((__typeof__(((og_cuda_driver *)NULL)->name))dlsym(driver, #name))(__VA_ARGS__)

/* Whoever made the tensors has loaded and started it. */
static void *find_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (driver)
        dlclose(driver);
    return driver;
}

/* A primary context is never released, since the graph's resources come to live in it. */
bool og_python_enter_gpu(int ordinal, bool *pushed)
{
    void *driver = find_driver(), *context;
    int device, current;
    if (driver && CALL(driver, cuDeviceGet, &device, ordinal) == 0) {
        if (CALL(driver, cuCtxGetDevice, &current) == 0 && current == device)
            return true;
        *pushed = CALL(driver, cuDevicePrimaryCtxRetain, &context, device) == 0 &&
                  CALL(driver, cuCtxPushCurrent_v2, context) == 0;
    }
    if (!*pushed)
        PyErr_Format(PyExc_ValueError, "the tensors are on GPU %d, which cannot be used", ordinal);
    return *pushed;
}

void og_python_leave_gpu(void)
{
    void *left;
    CALL(find_driver(), cuCtxPopCurrent_v2, &left);
}

/* Puts a graph's kernels and weights on a GPU, once, and takes them off when it is unloaded. */
#include "runtime/cuda/cuda.h"

#include <stdlib.h>
#include <string.h>

typedef struct og_cuda_user {
    struct og_cuda_user *next;
    void *event;
} og_cuda_user;

/* What og_cuda_code.state points to. */
typedef struct module_list {
    _Atomic(og_cuda_module *) first;
    struct module_list *next;
} module_list;

_Static_assert(sizeof(module_list) <= OG_STATE_BYTES, "generated code provides too little");

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static module_list *loaded_lists;

static og_status load_code(const og_cuda_call *use, const og_cuda_code *code, const char *ptx,
                           const void *cubin, void **handle)
{
    og_context *context = use->context;
    int sm = use->resources->sm;
    /* A driver that is older than the assembler refuses its output, but can still compile PTX. */
    if (cubin && sm / 10 == code->sm / 10 && sm >= code->sm &&
        og_cuda.cuModuleLoadDataEx(handle, cubin, 0, NULL, NULL) == 0)
        return OG_OK;

    char log[OG_ERROR_BYTES / 2] = "";
    int options[] = {OG_CU_JIT_ERROR_LOG_BUFFER, OG_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    int result = og_cuda.cuModuleLoadDataEx(handle, ptx, 2, options, values);
    if (result == 0)
        return OG_OK;
    *handle = NULL;
    if (result == OG_CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return og_record_error(context, OG_ERROR_DEVICE,
                               "the CUDA driver is too old for this library: %s", log);
    if (log[0] && result != OG_CUDA_ERROR_OUT_OF_MEMORY)
        return og_record_error(context, OG_ERROR_DEVICE, "the CUDA driver refuses the kernels: %s",
                               log);
    return og_cuda_check(context, result, "loading the kernels");
}

/* Waits for the copy, since calls on other streams will not. */
static og_status upload_weights(const og_cuda_call *use, const og_call *call,
                                og_cuda_module *module)
{
    size_t bytes = (size_t)call->code->weight_bytes;
    og_status status = og_cuda_allocate(use->context, bytes, &module->weights);
    if (status != OG_OK)
        return status;
    int result = og_cuda.cuMemcpyHtoDAsync_v2(module->weights, call->weights, bytes, use->stream);
    return og_cuda_check(use->context, result ? result : og_cuda.cuStreamSynchronize(use->stream),
                         "uploading the weights");
}

/* Kernels may still be using it. */
static void empty_module(void *what)
{
    og_cuda_module *module = what;
    for (const og_cuda_user *user = atomic_load(&module->users); user; user = user->next)
        og_cuda.cuEventSynchronize(user->event);
    og_cuda_free(module->weights);
    for (int i = 0; i < 2; i++)
        if (module->handles[i])
            og_cuda.cuModuleUnload(module->handles[i]);
}

/* An older GPU does without the newer kernels. */
static og_status load_kernels(const og_cuda_call *use, const og_cuda_code *code,
                              og_cuda_module *module)
{
    int newer = code->version ? code->first_newer_kernel : code->kernel_count;
    int count = use->resources->sm < OG_CUDA_NEWER_SM ? newer : code->kernel_count;
    og_status status =
        newer ? load_code(use, code, code->ptx, code->cubin, &module->handles[0]) : OG_OK;
    if (status == OG_OK && count > newer)
        status = load_code(use, code, code->newer_ptx, code->newer_cubin, &module->handles[1]);
    const char *name = code->kernel_names;
    for (int i = 0; i < count && status == OG_OK; i++, name += strlen(name) + 1)
        status = og_cuda_check(
            use->context,
            og_cuda.cuModuleGetFunction(&module->functions[i], module->handles[i >= newer], name),
            "finding a kernel");
    return status;
}

static og_status load_module(og_cuda_call *use, const og_call *call, module_list *list)
{
    /* Undoing a load that failed half way would ruin the capture, so none may begin. */
    og_status status = og_cuda_require_no_capture(use, "be loaded");
    if (status != OG_OK)
        return status;
    const og_cuda_code *code = call->code->device_code;
    og_cuda_module *module =
        calloc(1, sizeof *module + (size_t)code->kernel_count * sizeof(void *));
    if (!module)
        return og_record_error(use->context, OG_ERROR_MEMORY, "out of memory");
    status = load_kernels(use, code, module);
    if (status == OG_OK && call->code->weight_bytes)
        status = upload_weights(use, call, module);
    if (status != OG_OK) {
        empty_module(module);
        free(module);
        return status;
    }

    module->gpu = use->resources->gpu;
    module->next = atomic_load(&list->first);
    if (!module->next) {
        list->next = loaded_lists;
        loaded_lists = list;
    }
    atomic_store(&list->first, module);
    use->module = module;
    return OG_OK;
}

static bool look_up(og_cuda_call *use, module_list *list)
{
    use->module = atomic_load(&list->first);
    while (use->module && !og_same_gpu(use->module->gpu, use->resources->gpu))
        use->module = use->module->next;
    return use->module != NULL;
}

static bool has_user(og_cuda_module *module, const void *event)
{
    const og_cuda_user *user = atomic_load(&module->users);
    while (user && user->event != event)
        user = user->next;
    return user != NULL;
}

static og_status add_user(const og_cuda_call *use, void *event)
{
    og_cuda_user *user = malloc(sizeof *user);
    if (!user)
        return og_record_error(use->context, OG_ERROR_MEMORY, "out of memory");
    *user = (og_cuda_user){atomic_load(&use->module->users), event};
    atomic_store(&use->module->users, user);
    return OG_OK;
}

og_status og_cuda_find_module(og_cuda_call *use, const og_call *call)
{
    module_list *list = ((const og_cuda_code *)call->code->device_code)->state;
    void *event = use->resources->handles->finished;
    if (look_up(use, list) && has_user(use->module, event))
        return OG_OK;
    pthread_mutex_lock(&loading);
    og_status status = look_up(use, list) ? OG_OK : load_module(use, call, list);
    if (status == OG_OK && !has_user(use->module, event))
        status = add_user(use, event);
    pthread_mutex_unlock(&loading);
    return status;
}

/* At exit, other threads may still be in calls. Then the process takes the modules with it. */
__attribute__((destructor(101))) static void unload_modules(void)
{
    if (pthread_mutex_trylock(&loading) != 0)
        return;
    for (; loaded_lists; loaded_lists = loaded_lists->next) {
        og_cuda_module *module = atomic_exchange(&loaded_lists->first, NULL), *next;
        for (; module && atomic_load(&og_cuda_calls_in_progress) == 0; module = next) {
            next = module->next;
            og_cuda_visit(module->gpu, empty_module, module);
            for (og_cuda_user *user = atomic_load(&module->users), *later; user; user = later) {
                later = user->next;
                free(user);
            }
            free(module);
        }
    }
    pthread_mutex_unlock(&loading);
}

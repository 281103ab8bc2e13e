/* The text of errors. The default context has one for each thread. */
#include "runtime/core/context.h"

const char *og_status_text(og_status status)
{
    switch (status) {
    case OG_OK: return "success";
    case OG_ERROR_SIZE: return "bad size";
    case OG_ERROR_INDEX: return "index out of range";
    case OG_ERROR_MEMORY: return "out of memory";
    case OG_ERROR_WORKSPACE: return "workspace too small";
    case OG_ERROR_ARGUMENT: return "bad argument";
    case OG_ERROR_CPU: return "unsupported processor";
    case OG_ERROR_WEIGHTS: return "bad weight file";
    case OG_ERROR_DEVICE: return "device failure";
    case OG_ERROR_RANKS: return "failure among ranks";
    case OG_ERROR_VERSION: return "context of another version";
    }
    return "unknown status";
}

static char *make_thread_text(og_defaults *defaults)
{
    char *text = og_thread_value(&defaults->error_key);
    if (!text && (text = og_allocate(OG_ERROR_BYTES)) &&
        !og_set_thread_value(&defaults->error_key, text, og_free)) {
        og_free(text);
        return NULL;
    }
    return text;
}

og_status og_record_error(og_context *context, og_status status, const char *format, ...)
{
    og_defaults *defaults = og_defaults_v1();
    char *text = context->shared ? make_thread_text(defaults) : context->error;
    if (!text) {
        atomic_store(&defaults->error_lost, true);
        return status;
    }
    va_list arguments;
    va_start(arguments, format);
    og_format_text(text, OG_ERROR_BYTES, format, arguments);
    va_end(arguments);
    return status;
}

const char *og_last_error(const og_context *ctx)
{
    if (ctx)
        return ctx->version == OG_ABI_VERSION ? ctx->error : og_status_text(OG_ERROR_VERSION);
    og_defaults *defaults = og_defaults_v1();
    const char *text = og_thread_value(&defaults->error_key);
    if (text)
        return text;
    return atomic_load(&defaults->error_lost) ? og_status_text(OG_ERROR_MEMORY) : "";
}

static size_t print(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = og_format_text(text, capacity, format, arguments);
    va_end(arguments);
    return length;
}

og_status og_record_error_with_values(og_context *context, og_status status, const char *message,
                                      const int64_t *values)
{
    enum { LONGEST_NUMBER = 20 };
    char text[OG_ERROR_BYTES];
    char *end = text;
    while (*message && end < text + sizeof text - LONGEST_NUMBER - 1) {
        if (values && message[0] == '{' && message[1] == '}') {
            end += print(end, LONGEST_NUMBER + 1, "%" PRId64, *values++);
            message += 2;
        } else {
            *end++ = *message++;
        }
    }
    *end = '\0';
    return og_record_error(context, status, "%s", text);
}

int32_t og_call_fail(og_call *call, int32_t failure, const char *message, const int64_t *values)
{
    return og_record_error_with_values(call->context,
                                       failure == OG_FAILED_INDEX ? OG_ERROR_INDEX : OG_ERROR_SIZE,
                                       message, values);
}

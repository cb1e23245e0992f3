#include "base/context.h"

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *ulna_version(void) {
    return VERSION_TEXT(ULNA_VERSION_MAJOR, ULNA_VERSION_MINOR, ULNA_VERSION_PATCH);
}

void ulna_runtime_free(ulna_runtime *runtime) {
    ulna_context *context = ulna_runtime_context(runtime);
    if (context && atomic_fetch_sub_explicit(&context->owners, 1, memory_order_acq_rel) == 1) {
        context->destroy(runtime);
    }
}

// From a partition to a model, with the delegate's options.
#include "delegate.h"

#include <stdlib.h>

static void log_warning(void *user, ulna_severity severity, const char *message) {
    if (severity == ULNA_SEVERITY_WARNING) {
        delegate_log(user, LOG_WARNING, "%s", message);
    }
}

// The nodes were claimed for other shapes, and LiteRT cannot be given them back. So what the chosen
// backends now refuse goes to the default ones.
static ulna_status optimize_with_fallback(const delegate *owner, const ulna_network *network,
                                          ulna_model_options options, ulna_model **model,
                                          ulna_error *error) {
    const ulna_status status = ulna_optimize(network, &options, model, error);
    if (status != ULNA_UNSUPPORTED || !options.backends || owner->forbids_fallback) {
        return status;
    }
    char backends[ULNA_MESSAGE_SIZE];
    (void)snprintf(backends, sizeof backends, "%s,%s", options.backends,
                   delegate_has_backend(owner, "cpu") ? "cpu,ref" : "ref");
    options.backends = backends;
    if (ulna_optimize(network, &options, model, NULL) != ULNA_OK) {
        return status;
    }
    delegate_log(owner, LOG_WARNING, "some layers run on the processor instead: %s",
                 error->message);
    return ULNA_OK;
}

ulna_status compile(delegate *owner, const litert_context *context, const ulna_network *network,
                    ulna_model **model, ulna_error *error) {
    ulna_model_options options = owner->settings.model;
    ulna_option *list = calloc(options.backend_option_count + 1, sizeof *list);
    if (!list) {
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < options.backend_option_count; i++) {
        list[i] = options.backend_options[i];
    }
    const int threads = context->recommended_num_threads;
    if (owner->least_threads_followed && threads >= owner->least_threads_followed) {
        list[options.backend_option_count++] =
            (ulna_option){"cpu.threads", ULNA_OPTION_INTEGER, {.integer = threads}};
    }
    options.backend_options = list;
    options.on_message = log_warning;
    options.user = owner;
    const ulna_status status = optimize_with_fallback(owner, network, options, model, error);
    free(list);
    if (status == ULNA_OK) {
        show_model(owner, *model);
    }
    return status;
}

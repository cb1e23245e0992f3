// From a partition to a model, with the delegate's options, and what it can be asked to show.
#include "delegate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#endif

static void log_warning(void *user, ulna_severity severity, const char *message) {
    if (severity == ULNA_SEVERITY_WARNING) {
        delegate_log(user, LOG_WARNING, "%s", message);
    }
}

static void write_to_file(void *file, const char *text, size_t length) {
    (void)fwrite(text, 1, length, file); // a failure shows when it is closed
}

// The path is UTF-8, which fopen() does not take on Windows.
static FILE *open_to_append(const char *path) {
#ifdef _WIN32
    wchar_t wide[4096];
    errno = EILSEQ;
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, ARRAYSIZE(wide))
               ? _wfopen(wide, L"ab")
               : NULL;
#else
    return fopen(path, "a");
#endif
}

static void draw(const delegate *owner, const ulna_model *model) {
    FILE *file = open_to_append(owner->drawing_path);
    if (file) {
        ulna_model_draw(model, write_to_file, file);
    }
    if (!file || (ferror(file) | fclose(file))) {
        delegate_log(owner, LOG_ERROR, "cannot write '%s': %s", owner->drawing_path,
                     strerror(errno));
    }
}

static void log_placements(const delegate *owner, const ulna_model *model) {
    const ulna_report *report = ulna_model_report(model);
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placement = report->placements[i];
        delegate_log(owner, LOG_DEBUG, "%s '%s' runs on %s", placement->kind,
                     placement->layer->name, placement->backend);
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
        log_placements(owner, *model);
    }
    if (status == ULNA_OK && owner->drawing_path) {
        draw(owner, *model);
    }
    return status;
}

void print_profile(const ulna_session *session) {
    const ulna_event *event = NULL;
    for (size_t i = 0; (event = ulna_session_event(session, i)); i++) {
        const ulna_placement *placement = event->placement;
        printf("%10.1f us  %-8s %-24s %s\n", (double)event->nanoseconds / 1e3, placement->backend,
               placement->kind, placement->layer->name);
    }
    (void)fflush(stdout);
}

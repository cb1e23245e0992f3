// The entry points of an external delegate, and how it speaks.
#include "delegate.h"

#include <ctype.h>
#include <stdlib.h>

ULNA_EXPORT litert_delegate *tflite_plugin_create_delegate(const char *const *keys,
                                                           const char *const *values, size_t count,
                                                           void (*report_error)(const char *));
ULNA_EXPORT void tflite_plugin_destroy_delegate(litert_delegate *base);

void delegate_log(const delegate *self, log_level level, const char *format, ...) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < self->log_level) {
        return;
    }
    char text[ULNA_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *letter = text; *letter; letter++) { // a model's names are arbitrary bytes
        if (iscntrl((unsigned char)*letter) && *letter != '\n') {
            *letter = '?';
        }
    }
    (void)fprintf(stderr, "ulna: %s: %s\n", names[level], text);
}

litert_status delegate_report(litert_context *context, const ulna_error *error) {
    context->report_error(context, "ulna: %s\n", error->message);
    return LITERT_ERROR;
}

static litert_status prepare(litert_context *context, litert_delegate *base) {
    ulna_error error;
    const ulna_status status = delegate_claim(base->data, context, &error);
    return status == ULNA_OK ? LITERT_OK : delegate_report(context, &error);
}

void delegate_release(delegate *self) {
    if (atomic_fetch_sub(&self->owners, 1) == 1) {
        ulna_runtime_free(self->runtime);
        settings_free(&self->settings);
        free(self->drawing_path);
        free(self);
    }
}

static ulna_status create(const char *const *keys, const char *const *values, size_t count,
                          litert_delegate **made, ulna_error *error) {
    delegate *self = calloc(1, sizeof *self);
    if (!self) {
        return OUT_OF_MEMORY(error);
    }
    self->base = (litert_delegate){
        .data = self, .prepare = prepare, .flags = LITERT_DELEGATE_FLAGS_ALLOW_DYNAMIC_TENSORS};
    atomic_init(&self->owners, 1);
    const ulna_status status = delegate_configure(self, keys, values, count, error);
    if (status == ULNA_OK) {
        *made = &self->base;
    } else {
        delegate_release(self);
    }
    return status;
}

litert_delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                               size_t count, void (*report_error)(const char *)) {
    litert_delegate *made = NULL;
    ulna_error error;
    if (create(keys, values, count, &made, &error) == ULNA_OK) {
        return made;
    }
    if (report_error) {
        report_error(error.message);
    } else { // as from benchmark_model
        (void)fprintf(stderr, "ulna: error: %s\n", error.message);
    }
    return NULL;
}

void tflite_plugin_destroy_delegate(litert_delegate *base) {
    if (base) {
        delegate_release(base->data);
    }
}

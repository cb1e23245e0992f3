// The provider's lines in the session's log.
#include "provider/provider.h"

void provider_log(const provider *self, OrtLoggingLevel level, const char *format, ...) {
    char text[ULNA_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    OrtStatus *status =
        self->api->Logger_LogMessage(self->logger, level, text, ORT_TSTR("ulna"), 0, "");
    (void)ort_check(self->api, status, NULL);
}

void provider_log_warnings(const provider *self, const ulna_model *model) {
    const ulna_report *report = ulna_model_report(model);
    for (size_t i = 0; i < report->warning_count; i++) {
        provider_log(self, ORT_LOGGING_LEVEL_WARNING, "%s", report->warnings[i]);
    }
}

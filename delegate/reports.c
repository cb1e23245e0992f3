// What the delegate can be asked to show of a model: its placements, its graph and its profile.
#include "delegate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#endif

// The path is UTF-8, which fopen() does not take on Windows.
static FILE *open_to_write(const char *path, bool appends) {
#ifdef _WIN32
    wchar_t wide[4096];
    errno = EILSEQ;
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, ARRAYSIZE(wide))
               ? _wfopen(wide, appends ? L"ab" : L"wb")
               : NULL;
#else
    return fopen(path, appends ? "a" : "w");
#endif
}

ulna_status start_drawing(delegate *self, const char *path, ulna_error *error) {
    FILE *file = open_to_write(path, false);
    if (!file || fclose(file) != 0) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "option 'serialize-to-dot': cannot write '%s': %s",
                         path, strerror(errno));
    }
    const size_t size = strlen(path) + 1;
    free(self->drawing_path);
    self->drawing_path = malloc(size);
    if (!self->drawing_path) {
        return OUT_OF_MEMORY(error);
    }
    memcpy(self->drawing_path, path, size);
    return ULNA_OK;
}

static void write_to_file(void *file, const char *text, size_t length) {
    (void)fwrite(text, 1, length, file); // a failure shows when it is closed
}

static void draw(const delegate *owner, const ulna_model *model) {
    FILE *file = open_to_write(owner->drawing_path, true);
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

void show_model(const delegate *owner, const ulna_model *model) {
    log_placements(owner, model);
    if (owner->drawing_path) {
        draw(owner, model);
    }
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

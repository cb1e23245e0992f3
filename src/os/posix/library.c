#include "os/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

void *ulna_library_search(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void *ulna_library_open(const char *path) {
    char file[PATH_MAX + 2]; // a name with a slash is not searched for
    (void)snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path);
    return ulna_library_search(file);
}

const char *ulna_library_failure(void) {
    return dlerror();
}

void *ulna_library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

void ulna_library_close(void *library) {
    dlclose(library);
}

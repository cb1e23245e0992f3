#include "os/environment.h"

#include <stdio.h>
#include <stdlib.h>

void ulna_read_variable(const char *name, char *value, size_t size) {
    const char *found = getenv(name);
    (void)snprintf(value, size, "%s", found ? found : "");
}

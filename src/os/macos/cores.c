// macOS has neither CPU sets nor quotas. It sorts its cores into levels, the fastest first.
#include "os/cores.h"

#include "os/macos/sysctl.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

size_t ulna_processor_count(void) {
    const size_t count = (size_t)ulna_sysctl_number("hw.logicalcpu");
    return count ? count : 1;
}

// Some processors have two levels of big cores. A release that names no level knows none of those.
static bool is_fast_level(unsigned level) {
    char key[48];
    char name[32];
    (void)snprintf(key, sizeof key, "hw.perflevel%u.name", level);
    ulna_sysctl_text(key, name, sizeof name);
    return level == 0 || (*name && strcmp(name, "Efficiency") != 0);
}

size_t ulna_fast_core_count(void) {
    const uint64_t levels = ulna_sysctl_number("hw.nperflevels");
    size_t count = levels ? 0 : (size_t)ulna_sysctl_number("hw.physicalcpu");
    for (unsigned level = 0; level < levels && is_fast_level(level); level++) {
        char key[48];
        (void)snprintf(key, sizeof key, "hw.perflevel%u.physicalcpu", level);
        count += (size_t)ulna_sysctl_number(key);
    }
    return count ? count : 1;
}

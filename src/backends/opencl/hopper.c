#include "backends/opencl/hopper.h"

#include <string.h>

static void blank_out(char *text, const char *mark) {
    for (char *found = strstr(text, mark); found; found = strstr(found, mark)) {
        memset(found, ' ', strlen(mark));
    }
}

bool ulna_opencl_retarget_to_hopper(char *ptx) {
    static const char target[] = ".target sm_90";
    char *end = strstr(ptx, target);
    if (!end) {
        return false;
    }
    end += strlen(target);
    if (*end != 'a') {
        memmove(end + 1, end, strlen(end) + 1);
        *end = 'a';
    }
    blank_out(ptx, "/*@");
    blank_out(ptx, "@*/");
    return true;
}

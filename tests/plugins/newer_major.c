// A plug-in from a later major version of the interface.
#include <ulna/backend.h>

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend table = {ULNA_BACKEND_MAJOR + 1, 0, sizeof table, "future"};
    return &table;
}

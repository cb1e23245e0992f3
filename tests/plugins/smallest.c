// A plug-in with only what is required. It stays at the first minor version of the interface.
#include <ulna/backend.h>

static ulna_status supports(void *host, const ulna_layer *layer, ulna_error *reason) {
    (void)host;
    return layer->op == ULNA_OP_UNARY ? ULNA_OK : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "not unary");
}

static ulna_status run(void *context, ulna_run *steps, ulna_error *error) {
    const ulna_host *host = context;
    for (size_t i = 0; i < steps->step_count; i++) {
        ULNA_TRY(host->evaluate(host, steps->steps[i]->layer, error));
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend table = {1,
                                       0,
                                       offsetof(ulna_backend, run) + sizeof table.run,
                                       "smallest",
                                       .supports = supports,
                                       .run = run};
    return &table;
}

// ulna compile: saves a model as a .ulna file, which loads quickly.
#include "command.h"
#include "data/files.h"
#include "records.h"
#include "terminal.h"

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    const arguments *given = work->given;
    if (!given->output) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "'ulna compile' needs -o FILE.ulna");
    }
    if (given->portable &&
        (given->shapes.count || given->precision || given->backends || given->exclusions.count ||
         given->states.count || given->state_type || given->last_token)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "--portable saves the network as it is read, so it takes no --shape, "
                         "--precision, --backends, --exclude, --state, --state-type or "
                         "--last-token");
    }
    if (!given->frame && has_scaling_flags(given)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "--mean and --std are saved only with --frame");
    }
    ULNA_TRY(job_read(work, error));
    ULNA_TRY(given->portable ? ulna_network_save(work->network, given->output, error)
                             : ulna_compile(work->network, &work->options, given->output, error));
    put_text(result, "file", given->output);
    put_count(result, "file_bytes", file_size(given->output));
    return ULNA_OK;
}

static void show(const json_t *result) {
    static const column fields[] = {{"saved", "file"}, {"size", "file_bytes", CELL_BYTES}, {0}};
    print_fields(fields, result);
}

const command compile_command = {
    "compile", "MODEL", "Save a model as a .ulna file that loads quickly", {"model"}, execute, show,
};

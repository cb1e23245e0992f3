// What a command is. To add one: a file in commands/, a line here and a row in main.c.
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "job.h"

#include <jansson.h>

// A command gathers its result as JSON, which is then either written as it is or shown as text, so
// the two never disagree.
struct command {
    const char *name;
    const char *operand; // as the help calls it; NULL if it takes none
    const char *summary;
    const char *flag_groups[4]; // beside "all" and its own name; see the table in arguments.c
    // ULNA_INVALID_ARGUMENT means wrong usage. A result that is filled in is shown even on failure.
    ulna_status (*execute)(job *work, json_t *result, ulna_error *error);
    void (*show)(const json_t *result);
};

extern const command backends_command;
extern const command bench_command;
extern const command compare_command;
extern const command compile_command;
extern const command conform_command;
extern const command explain_command;
extern const command inspect_command;
extern const command profile_command;
extern const command run_command;

#endif

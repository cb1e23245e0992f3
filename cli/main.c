// The ulna command: finds the subcommand, runs it, and turns its outcome into an exit code.
#include "command.h"
#include "data/files.h"
#include "data/output_folders.h"
#include "memory.h"
#include "system/system.h"
#include "terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const command *const commands[] = {
    &run_command,     &inspect_command, &explain_command,  &bench_command,   &profile_command,
    &compare_command, &compile_command, &backends_command, &conform_command, NULL,
};

static void print_overview(FILE *stream) {
    print_line(stream, "Usage: ulna COMMAND [MODEL] [FLAG]...");
    print_line(stream, "Runs, explains and measures .tflite, .onnx and .armnn models.");
    print_gap(stream);
    for (const command *const *each = commands; *each; each++) {
        print_line(stream, "  %-10s%s", (*each)->name, (*each)->summary);
    }
    print_gap(stream);
    print_line(stream,
               "'ulna COMMAND --help' lists a command's flags; 'ulna --version' the version.");
}

static const command *find_command(const char *name) {
    const command *const *each = commands;
    while (*each && strcmp((*each)->name, name) != 0) {
        each++;
    }
    return *each;
}

static void print_version(void) {
    print_line(stdout, "ulna %s", ulna_version());
}

static ulna_status spare_the_model(const arguments *given, ulna_error *error) {
    const char *const targets[] = {given->output, given->draw, given->dot, given->trace};
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        if (given->operand && targets[i] && is_same_file(given->operand, targets[i])) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "'%s' is the model itself; write to another file", targets[i]);
        }
    }
    return ULNA_OK;
}

static ulna_status execute_debugging(const command *chosen, job *work, json_t *result,
                                     ulna_error *error) {
    char *staging = NULL;
    ULNA_TRY(debug_folder_begin(work->given->debug_dir, &staging, error));
    work->options.debug_folder = staging;
    const ulna_status outcome = chosen->execute(work, result, error);
    work->options.debug_folder = NULL;
    return debug_folder_end(work->given->debug_dir, staging, outcome, error);
}

static ulna_status execute(const command *chosen, const arguments *given, ulna_error *error) {
    ULNA_TRY(spare_the_model(given, error));
    job work = {.given = given};
    json_t *result = json_object();
    ulna_status status = job_start(&work, error);
    if (status == ULNA_OK) {
        status = given->debug_dir ? execute_debugging(chosen, &work, result, error)
                                  : chosen->execute(&work, result, error);
    }
    if (json_object_size(result) > 0 && given->json) {
        print_json(result, true);
    } else if (json_object_size(result) > 0) {
        chosen->show(result);
    }
    json_decref(result);
    job_finish(&work);
    return status;
}

static ulna_status dispatch(int count, char **words, ulna_error *error) {
    const char *name = words[0];
    const command *chosen = find_command(name);
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        const command *topic = count > 1 ? find_command(words[1]) : NULL;
        if (topic) {
            arguments_print_help(topic);
        } else {
            print_overview(stdout);
        }
        return ULNA_OK;
    }
    if (strcmp(name, "--version") == 0) {
        print_version();
        return ULNA_OK;
    }
    if (!chosen) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "there is no command '%s'; 'ulna --help' lists them", name);
    }
    arguments given = {0};
    ulna_status status = arguments_parse(chosen, count, words, &given, error);
    if (status == ULNA_OK && given.help) {
        arguments_print_help(chosen);
    } else if (status == ULNA_OK && given.version) {
        print_version();
    } else if (status == ULNA_OK) {
        status = execute(chosen, &given, error);
    }
    arguments_free(&given);
    return status;
}

int main(int count, char **words) {
    prepare_process();
    json_set_alloc_funcs(allocate, free);
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    ulna_error error = {0};
    ulna_status status = dispatch(count - 1, words + 1, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == ULNA_OK) {
        status = ULNA_FAIL(&error, ULNA_IO_ERROR, "cannot write the result: %s", strerror(errno));
    }
    if (status == ULNA_OK) {
        return EXIT_SUCCESS;
    }
    print_message("error", error.message);
    return status == ULNA_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}

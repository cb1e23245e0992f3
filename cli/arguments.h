// The command line, parsed. A flag that was not given leaves its field zero.
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "limit_values.h"

typedef struct command command;

typedef struct word_list {
    const char **items;
    size_t count;
} word_list;

// One number for all of a picture's channels, or one for each.
typedef struct channel_values {
    double items[4];
    size_t count;
} channel_values;

typedef struct optional_number {
    double value;
    bool given;
} optional_number;

typedef struct optional_seed {
    uint64_t value;
    bool given;
} optional_seed;

typedef struct arguments {
    const char *operand;
    bool help, version, json;

    const char *backends;
    int64_t threads;
    word_list options, plugins;
    limit_values limits;

    word_list shapes, exclusions, fed_initializers, states;
    const char *frame, *precision, *state_type, *signature, *data_folder, *cache;
    bool no_simplify, keep_mapped, last_token;

    word_list inputs;
    channel_values mean, std;
    int64_t sample_rate;
    const char *debug_dir;
    double time_limit;
    optional_seed seed;

    int64_t runs;
    double seconds;

    const char *output, *labels, *draw, *dot, *trace, *against, *only;
    int64_t top, rounds, sample, steps;
    optional_number tolerance, threshold;
    bool portable, claims;
} arguments;

// `words` starts with the command's name, and must outlive the result. Free that even on failure.
ulna_status arguments_parse(const command *chosen, int count, char **words, arguments *given,
                            ulna_error *error);
void arguments_free(arguments *given);

static inline bool has_scaling_flags(const arguments *given) {
    return given->mean.count || given->std.count;
}

// Up to `most` finite numbers with commas between, and nothing else.
bool parse_numbers(const char *text, double *numbers, size_t most, size_t *count);

void arguments_print_help(const command *chosen);

#endif

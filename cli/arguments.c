// Every flag, in one table from which parsing and help both follow.
#include "command.h"
#include "memory.h"
#include "terminal.h"
#include "text.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Named for the type of the field in `arguments`.
typedef enum flag_type {
    FLAG_BOOL,
    FLAG_TEXT,
    FLAG_WORD_LIST,
    FLAG_COUNT,   // int64_t
    FLAG_SECONDS, // double
    FLAG_OPTIONAL_NUMBER,
    FLAG_OPTIONAL_SEED,
    FLAG_LIMITS,
    FLAG_CHANNEL_VALUES,
} flag_type;

typedef struct flag {
    const char *group; // a command's name, or one of its `flag_groups`
    char letter;
    const char *name;
    const char *value; // as the help calls it
    flag_type type;
    size_t offset;
    const char *help;
} flag;

#define FIELD(type, name) FLAG_##type, offsetof(arguments, name)

static const flag flags[] = {
    {"run", 'o', "output", "DIR", FIELD(TEXT, output),
     "write the outputs as DIR/0.npy, 1.npy, ..."},
    {"run", 0, "labels", "FILE", FIELD(TEXT, labels),
     "name the classes by this file, not by the model's own"},
    {"run", 0, "top", "N", FIELD(COUNT, top), "how many classes (5) or objects to show"},
    {"run", 0, "threshold", "SCORE", FIELD(OPTIONAL_NUMBER, threshold),
     "the lowest score of an object or class to show"},
    {"run", 0, "draw", "FILE.png|DIR", FIELD(TEXT, draw),
     "draw the boxes or the mask on the picture"},
    {"compile", 'o', "output", "FILE", FIELD(TEXT, output), "the .ulna file to write"},
    {"compile", 0, "portable", NULL, FIELD(BOOL, portable),
     "save the network alone, with no weights packed for this machine"},
    {"explain", 0, "dot", "FILE", FIELD(TEXT, dot), "write a Graphviz picture of the partitions"},
    {"profile", 0, "trace", "FILE", FIELD(TEXT, trace),
     "write the last run as a trace for Perfetto"},
    {"compare", 0, "against", "BACKEND|DIR", FIELD(TEXT, against),
     "another backend (ref), or outputs saved as 0.npy, ..."},
    {"compare", 0, "tolerance", "X", FIELD(OPTIONAL_NUMBER, tolerance),
     "relative L2 error allowed (1e-4; 0 for integers)"},
    {"conform", 0, "tolerance", "X", FIELD(OPTIONAL_NUMBER, tolerance),
     "relative L2 error allowed (1e-4; 0 for integers)"},
    {"conform", 0, "steps", "N", FIELD(COUNT, steps),
     "let each quantised element be off by up to N steps"},
    {"conform", 0, "rounds", "N", FIELD(COUNT, rounds), "networks for each variant and type (4)"},
    {"conform", 0, "sample", "N", FIELD(COUNT, sample), "run only N of each case's networks"},
    {"conform", 0, "claims", NULL, FIELD(BOOL, claims), "list what it claims, and run nothing"},
    {"conform", 0, "only", "CASE", FIELD(TEXT, only), "run one case, such as conv"},

    {"timing", 0, "runs", "N", FIELD(COUNT, runs), "time this many runs"},
    {"timing", 0, "seconds", "S", FIELD(SECONDS, seconds), "time runs for this long (2)"},

    {"session", 'i', "input", "[NAME=]FILE", FIELD(WORD_LIST, inputs),
     "an array, a picture or sound; unnamed ones bind in order"},
    {"session", 0, "sample-rate", "HZ", FIELD(COUNT, sample_rate),
     "resample sound to this (the model's own, or 16000)"},
    {"session", 0, "time-limit", "SECONDS", FIELD(SECONDS, time_limit),
     "fail a run that takes longer"},
    {"session", 0, "seed", "N", FIELD(OPTIONAL_SEED, seed),
     "make the model's random numbers repeatable"},
    {"session", 0, "debug-dir", "DIR", FIELD(TEXT, debug_dir),
     "write every layer's outputs there as .npy files"},

    {"model", 0, "shape", "NAME=1x3x224x224", FIELD(WORD_LIST, shapes),
     "set an input's shape; ? leaves a size open"},
    {"model", 0, "frame", "1280x720[,nv12,...]", FIELD(TEXT, frame),
     "take a camera's frames, and resize them in the model"},
    {"model", 0, "mean", "M[,M,M]", FIELD(CHANNEL_VALUES, mean),
     "a pixel of 0 to 255 becomes (pixel - mean) / std"},
    {"model", 0, "std", "S[,S,S]", FIELD(CHANNEL_VALUES, std), "see --mean"},
    {"model", 0, "precision", "fp32|fp16|bf16", FIELD(TEXT, precision),
     "run float layers in this precision"},
    {"model", 0, "state", "auto|OUTPUT=INPUT", FIELD(WORD_LIST, states),
     "carry an output over to an input, as a decoder's cache"},
    {"model", 0, "state-type", "float16", FIELD(TEXT, state_type),
     "keep caches in half the memory"},
    {"model", 0, "last-token", NULL, FIELD(BOOL, last_token),
     "give a decoder's logits for the last token alone"},
    {"model", 0, "exclude", "BACKEND:WHAT", FIELD(WORD_LIST, exclusions),
     "keep an operator or layer off a backend"},
    {"model", 0, "no-simplify", NULL, FIELD(BOOL, no_simplify), "run the layers as they are"},
    {"model", 0, "keep-mapped", NULL, FIELD(BOOL, keep_mapped),
     "use weights in the file, unchecked; it must not change"},
    {"model", 0, "signature", "NAME", FIELD(TEXT, signature),
     "one of a TFLite file's entry points; by default the first"},
    {"model", 0, "feed-initializer", "NAME", FIELD(WORD_LIST, fed_initializers),
     "keep an ONNX input that has an initialiser as an input"},
    {"model", 0, "data-folder", "DIR", FIELD(TEXT, data_folder),
     "where an ONNX file's external data is (beside it)"},
    {"model", 0, "cache", "DIR", FIELD(TEXT, cache),
     "keep what is slow to prepare, such as OpenCL programs"},

    {"all", 0, "backends", "A,B", FIELD(TEXT, backends),
     "backends in order of preference (cpu,ref)"},
    {"all", 0, "threads", "N", FIELD(COUNT, threads), "short for --option cpu.threads=N"},
    {"all", 0, "option", "BACKEND.KEY=VALUE", FIELD(WORD_LIST, options),
     "a backend's option; 'ulna backends' lists them"},
    {"all", 0, "plugin", "FILE", FIELD(WORD_LIST, plugins), "load a backend from a shared library"},
    {"all", 0, "limit", "NAME=VALUE", FIELD(LIMITS, limits),
     "change a limit, as in max_session_bytes=2G"},
    {"all", 0, "json", NULL, FIELD(BOOL, json), "write the result as JSON"},
    {"all", 'h', "help", NULL, FIELD(BOOL, help), "show this help"},
    {"all", 0, "version", NULL, FIELD(BOOL, version), "show the version"},
};

enum { FLAG_TOTAL = sizeof flags / sizeof *flags, FIRST_LONG_CODE = 256 };

static bool takes(const command *chosen, const flag *candidate) {
    bool found =
        strcmp(candidate->group, "all") == 0 || strcmp(candidate->group, chosen->name) == 0;
    for (const char *const *group = chosen->flag_groups; *group && !found; group++) {
        found = strcmp(candidate->group, *group) == 0;
    }
    return found;
}

// What getopt_long returns for a flag.
static int code_of(size_t index) {
    return flags[index].letter ? flags[index].letter : FIRST_LONG_CODE + (int)index;
}

bool parse_numbers(const char *text, double *numbers, size_t most, size_t *count) {
    for (*count = 0; *count < most;) {
        char *end = NULL;
        const double number = strtod(text, &end);
        numbers[(*count)++] = number;
        if (end == text || !isfinite(number) || *end != ',') {
            return end != text && isfinite(number) && *end == '\0';
        }
        text = end + 1;
    }
    return false;
}

static bool parse_seed(const char *text, optional_seed *seed) {
    errno = 0;
    *seed = (optional_seed){strtoull(text, NULL, 10), true};
    return *text && !text[count_digits(text)] && errno == 0;
}

// Returns NULL, or what the flag needs instead of `text`.
static const char *store(flag_type type, void *field, const char *text) {
    double number = 0;
    size_t count = 0;
    const bool in_range =
        text && parse_numbers(text, &number, 1, &count) && number >= 0 && number <= 1e9;
    word_list *words = field;
    channel_values *channels = field;
    switch (type) {
    case FLAG_BOOL:
        *(bool *)field = true;
        return NULL;
    case FLAG_TEXT:
        *(const char **)field = text;
        return text && *text ? NULL : "a value";
    case FLAG_WORD_LIST:
        words->items = grow_list(words->items, words->count, sizeof *words->items);
        words->items[words->count++] = text;
        return NULL;
    case FLAG_COUNT:
        *(int64_t *)field = in_range ? (int64_t)number : 0;
        return in_range && number >= 1 && number == floor(number) ? NULL
                                                                  : "a whole number from 1 to 1e9";
    case FLAG_SECONDS:
        *(double *)field = number;
        return in_range && number > 0 ? NULL : "a number of seconds above 0";
    case FLAG_OPTIONAL_NUMBER:
        *(optional_number *)field = (optional_number){number, true};
        return in_range ? NULL : "a number from 0 up";
    case FLAG_OPTIONAL_SEED:
        return text && parse_seed(text, field) ? NULL : "a whole number from 0 to 2^64 - 1";
    case FLAG_LIMITS:
        return limit_values_set(field, text ? text : "");
    default:
        return text && parse_numbers(text, channels->items, 4, &channels->count)
                   ? NULL
                   : "one number, or one for each channel with commas between";
    }
}

static ulna_status take_operand(const command *chosen, const char *word, arguments *given,
                                ulna_error *error) {
    if (given->operand && given->inputs.count && chosen == &run_command) { // as from -i *.jpg
        (void)store(FLAG_WORD_LIST, &given->inputs, word);
        return ULNA_OK;
    }
    if (given->operand || !chosen->operand) {
        const bool has_inputs = takes(chosen, &(flag){.group = "session"});
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "unexpected '%s'; %ssee 'ulna %s --help'",
                         word, has_inputs ? "each input needs its own -i; " : "", chosen->name);
    }
    given->operand = word;
    return ULNA_OK;
}

// `word` is the one that getopt_long has just read, and `code` its answer.
static ulna_status take_flag(const command *chosen, int code, const char *word, arguments *given,
                             ulna_error *error) {
    if (code == ':') {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "%s needs a value", word);
    }
    for (size_t i = 0; i < FLAG_TOTAL; i++) {
        if (code_of(i) == code && takes(chosen, &flags[i])) {
            const char *needed = store(flags[i].type, (char *)given + flags[i].offset, optarg);
            return needed ? ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "--%s needs %s, not '%s'",
                                      flags[i].name, needed, optarg)
                          : ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "'ulna %s' has no flag %s; see 'ulna %s --help'",
                     chosen->name, word, chosen->name);
}

ulna_status arguments_parse(const command *chosen, int count, char **words, arguments *given,
                            ulna_error *error) {
    enum { OPERAND = 1 };
    struct option long_forms[FLAG_TOTAL + 1] = {0};
    // With these two marks, operands come in order and getopt_long prints no errors.
    char letters[(2 * FLAG_TOTAL) + 3] = "-:";
    char *next_letter = letters + strlen(letters);
    for (size_t i = 0, used = 0; i < FLAG_TOTAL; i++) {
        if (!takes(chosen, &flags[i])) {
            continue;
        }
        long_forms[used++] =
            (struct option){flags[i].name, flags[i].value != NULL, NULL, code_of(i)};
        if (flags[i].letter) {
            next_letter += sprintf(next_letter, "%c%s", flags[i].letter, flags[i].value ? ":" : "");
        }
    }
    for (;;) {
        const char *word = words[optind];
        const int code = getopt_long(count, words, letters, long_forms, NULL);
        if (code == -1) {
            break;
        }
        ULNA_TRY(code == OPERAND ? take_operand(chosen, optarg, given, error)
                                 : take_flag(chosen, code, word, given, error));
    }
    for (int i = optind; i < count; i++) {
        ULNA_TRY(take_operand(chosen, words[i], given, error));
    }
    if (chosen->operand && !given->operand && !given->help && !given->version) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "'ulna %s' needs a %s; see 'ulna %s --help'",
                         chosen->name, chosen->operand, chosen->name);
    }
    return ULNA_OK;
}

void arguments_free(arguments *given) {
    for (size_t i = 0; i < FLAG_TOTAL; i++) {
        if (flags[i].type == FLAG_WORD_LIST) {
            word_list *words = (word_list *)((char *)given + flags[i].offset);
            free(words->items);
            *words = (word_list){0};
        }
    }
}

void arguments_print_help(const command *chosen) {
    print_line(stdout, "Usage: ulna %s %s%s[FLAG]...", chosen->name,
               chosen->operand ? chosen->operand : "", chosen->operand ? " " : "");
    print_line(stdout, "%s.", chosen->summary);
    const char *group = "";
    for (const flag *each = flags; each < flags + FLAG_TOTAL; each++) {
        if (!takes(chosen, each)) {
            continue;
        }
        if (strcmp(group, each->group) != 0) {
            print_gap(stdout);
        }
        group = each->group;
        const char short_form[] = {'-', each->letter, ',', '\0'};
        char *long_form = format_text("--%s %s", each->name, each->value ? each->value : "");
        print_line(stdout, "  %-4s%-28s%s", each->letter ? short_form : "", long_form, each->help);
        free(long_form);
    }
}

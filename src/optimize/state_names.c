// The usual spellings of an output that is to be fed back as an input.
#include "optimize/states.h"

#include <string.h>

// An output of `before + stem + after` goes with an input that is made of the same stem.
typedef struct spelling {
    const char *output_before, *output_after;
    const char *input_before, *input_after;
} spelling;

// These mean a state whatever the stem is.
static const spelling sure_spellings[] = {
    {"present", "", "past_key_values", ""}, // Optimum, onnxruntime-genai
    {"present", "", "past", ""},            // ONNX Runtime's own exports
};

// The stem must say so.
static const spelling likely_spellings[] = {
    {"", "", "", ""}, // litert-torch
    {"new_", "", "", ""},    {"next_", "", "", ""},
    {"out_", "", "", ""},    {"", "_new", "", ""},
    {"", "_next", "", ""},   {"", "_out", "", ""},
    {"", "N", "", ""},       {"out_", "", "in_", ""},
    {"", "_out", "", "_in"}, {"output_", "", "input_", ""},
    {"", "n", "", ""},       {"", "n", "", "0"},
    {"", "_n", "", "_0"},
};

static bool speaks_of_state(ulna_bytes stem) {
    static const char *const words[] = {"cache", "state", "past", "kv"};
    const char *text = stem.data;
    for (size_t i = 0; i < ULNA_COUNT_OF(words); i++) {
        const char *found = strstr(text, words[i]);
        if (found && found < text + stem.size) {
            return true;
        }
    }
    return stem.size == 1 && (*text == 'h' || *text == 'c'); // an LSTM's
}

// With no data if the name is not spelled so.
static ulna_bytes stem_of(const char *name, const spelling *s) {
    const size_t length = strlen(name);
    const size_t before = strlen(s->output_before);
    const size_t after = strlen(s->output_after);
    const bool matches = length >= before + after && !strncmp(name, s->output_before, before) &&
                         !strcmp(name + length - after, s->output_after);
    return matches ? (ulna_bytes){name + before, length - before - after} : (ulna_bytes){0};
}

ulna_boundary *ulna_usual_input_for(ulna_optimizer *optimizer, const ulna_map *inputs,
                                    const char *output) {
    const size_t sure = ULNA_COUNT_OF(sure_spellings);
    for (size_t i = 0; i < sure + ULNA_COUNT_OF(likely_spellings); i++) {
        const spelling *s = i < sure ? &sure_spellings[i] : &likely_spellings[i - sure];
        const ulna_bytes stem = stem_of(output, s);
        if (!stem.data || stem.size > INT32_MAX || (i >= sure && !speaks_of_state(stem))) {
            continue;
        }
        const char *name = ulna_graph_check(
            optimizer->network,
            ulna_arena_format(&optimizer->scratch, "%s%.*s%s", s->input_before, (int)stem.size,
                              (const char *)stem.data, s->input_after));
        ulna_boundary *input = name ? ulna_map_get(inputs, (ulna_bytes){name, strlen(name)}) : NULL;
        if (input) {
            return input;
        }
    }
    return NULL;
}

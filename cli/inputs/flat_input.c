#include "inputs/flat_input.h"

#include "terminal.h"
#include "text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n\"'[]"
#define DELIMITERS ",;:"

enum { MOST_TEXT_BYTES = 64 << 20, MOST_QUOTED = 40 };

// Works out open sizes from the number of elements: the last takes them, and the others are 1.
static bool fit_count(ulna_shape *shape, size_t count) {
    if (shape->rank < 0) {
        *shape = (ulna_shape){1, {(int64_t)count}};
    }
    double known = 1;
    int64_t *open = NULL;
    int open_count = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            open = &shape->dims[axis];
            open_count += axis > 0;
            *open = 1;
        }
        known *= (double)shape->dims[axis];
    }
    if (open && open_count <= 1 && known >= 1 && known <= (double)count) {
        *open = (int64_t)(count / (size_t)known);
        known *= (double)*open;
    }
    return known == (double)count;
}

static const char *shape_advice(const ulna_tensor *input) {
    return ulna_shape_is_known(&input->shape) ? "" : "; --shape sets its open sizes";
}

bool has_size_of(const file_content *file, const ulna_port *port) {
    const array wanted = {port->tensor->type, port->tensor->shape};
    return ulna_shape_is_known(&wanted.shape) &&
           ceil(array_unchecked_bytes(&wanted)) == (double)file->size;
}

ulna_status raw_to_input(const file_content *file, const ulna_port *port, array *values,
                         ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    *values = (array){input->type, input->shape, input->quantization, NULL};
    const uint64_t bits = (uint64_t)file->size * 8;
    const size_t width = ulna_type_bits(input->type);
    if (!has_size_of(file, port) &&
        (!width || bits % width != 0 || !fit_count(&values->shape, (size_t)(bits / width)))) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' has %zu raw bytes, which do not make the %s%s of input '%s'%s",
                         file->path, file->size, ulna_type_name(input->type),
                         ulna_shape_text(&input->shape).text, port->name, shape_advice(input));
    }
    ULNA_TRY(array_allocate(values, error));
    memcpy(values->data, file->bytes, file->size);
    print_note("input '%s': raw bytes taken as %s%s", port->name, ulna_type_name(input->type),
               ulna_shape_text(&values->shape).text);
    return ULNA_OK;
}

// ---- Text

bool is_text(const file_content *file) {
    for (size_t i = 0; i < file->size; i++) {
        const char each = file->bytes[i];
        if ((unsigned char)each < ' ' && each != '\t' && each != '\r' && each != '\n') {
            return false;
        }
    }
    return strpbrk(file->bytes, DIGITS) != NULL;
}

typedef struct scanner {
    const file_content *file;
    const char *word; // of the last number
    const char *end;
    bool commas_join; // the parts of a word, and do not end it
    bool follows_empty_cell;
} scanner;

static scanner scanner_of(const file_content *file) {
    const char *start = past_byte_order_mark(file->bytes);
    // ExecuteNetwork writes an output's name, which may hold colons, before its numbers.
    const size_t first = strcspn(start, " \t\r\n");
    if (first > 1 && start[first - 1] == ':' && start[first] == ' ' &&
        !strchr("+-.0123456789", *start)) {
        start += first;
    }
    // Beside semicolons, or a spreadsheet's tabs, a comma may well be a decimal mark.
    const bool commas_join = strpbrk(start, ";\t") && !strstr(start, ", ") && !strstr(start, ",\t");
    return (scanner){file, start, start, commas_join, false};
}

// A spreadsheet's errors, such as #N/A and #DIV/0!, start as comments do.
static bool is_comment(const char *at) {
    if (*at != '#') {
        return false;
    }
    const char last = at[strcspn(at, BLANKS DELIMITERS) - 1];
    return last != '!' && last != '?' && strncmp(at, "#N/A", strlen("#N/A")) != 0;
}

static bool next_word(scanner *from) {
    int delimiters = from->word == from->end; // the start of a line counts as one
    const char *at = from->end;
    for (; *at && (strchr(BLANKS DELIMITERS, *at) || is_comment(at)); at++) {
        at += *at == '#' ? strcspn(at, "\r\n") - 1 : 0;
        delimiters = *at == '\n' || *at == '\r' ? 1 : delimiters + (*at == ',' || *at == ';');
    }
    const bool is_quoted = at > from->end && at[-1] == '"'; // as in "4,000.5"
    from->follows_empty_cell = delimiters > 1;
    from->word = at;
    from->end = at + strcspn(at, from->commas_join || is_quoted ? BLANKS ";:" : BLANKS DELIMITERS);
    return *at != '\0';
}

static ulna_status fail_at(const scanner *from, const char *problem, ulna_error *error) {
    size_t line = 1;
    for (const char *at = from->file->bytes; at < from->word; at++) {
        line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    }
    const ptrdiff_t length = from->end - from->word;
    return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s', line %zu: '%.*s' %s", from->file->path, line,
                     length < MOST_QUOTED ? (int)length : MOST_QUOTED, from->word, problem);
}

typedef struct survey {
    size_t count;
    double low, high;
    bool has_fractions;
    bool has_points; // or exponents
} survey;

static ulna_status survey_numbers(const file_content *file, survey *found, ulna_error *error) {
    *found = (survey){.low = INFINITY, .high = -INFINITY};
    for (scanner from = scanner_of(file); next_word(&from); found->count++) {
        char *end = NULL;
        const double number = strtod(from.word, &end);
        if (end != from.end) {
            return fail_at(
                &from,
                *end == ','
                    ? "is not a number; write decimals with a point, and no mark for thousands"
                    : "is not a number; start a heading with '# '",
                error);
        }
        if (from.follows_empty_cell) {
            return fail_at(&from, "follows an empty cell", error);
        }
        found->low = fmin(found->low, number);
        found->high = fmax(found->high, number);
        found->has_fractions |= number != floor(number);
        found->has_points |= from.word + strspn(from.word, "+-0123456789") < from.end;
    }
    return ULNA_OK;
}

// Integers are stored values, as in ExecuteNetwork. So are whole numbers that were written with a
// point, as by numpy.savetxt, if they would be out of range as real values.
static bool are_real_values(const survey *found, const ulna_tensor *input) {
    const double scale = ulna_scale_at(&input->quantization, 0);
    const double zero = ulna_zero_point_at(&input->quantization, 0);
    const double low = type_lowest(input->type);
    const double high = type_highest(input->type);
    const bool fit_as_real =
        found->low >= scale * (low - 1 - zero) && found->high <= scale * (high + 1 - zero);
    const bool fit_as_stored = !found->has_fractions && found->low >= low && found->high <= high;
    return found->has_points && (fit_as_real || !fit_as_stored);
}

static ulna_status store_integer(const scanner *from, array *values, size_t index,
                                 ulna_error *error) {
    char *end = NULL;
    errno = 0;
    if (values->type == ULNA_INT64) { // a double would round it
        ((int64_t *)values->data)[index] = strtoll(from->word, &end, 10);
    } else if (values->type == ULNA_UINT64 && *from->word != '-') {
        ((uint64_t *)values->data)[index] = strtoull(from->word, &end, 10);
    }
    if (end == from->end && errno == 0) {
        return ULNA_OK;
    }
    const bool overflowed = end == from->end;
    const double number = strtod(from->word, NULL);
    if (overflowed || number != floor(number) || number < type_lowest(values->type) ||
        number > type_highest(values->type)) {
        char problem[64];
        (void)snprintf(problem, sizeof problem, "is not a value of %s",
                       ulna_type_name(values->type));
        return fail_at(from, problem, error);
    }
    array_store(values, index, number);
    return ULNA_OK;
}

ulna_status text_to_input(const file_content *file, const ulna_port *port, array *values,
                          ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    *values = (array){input->type, input->shape, input->quantization, NULL};
    if (file->size > MOST_TEXT_BYTES) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "'%s' is text past the limit of %d MiB; save it as a .npy file",
                         file->path, MOST_TEXT_BYTES >> 20);
    }
    survey found;
    ULNA_TRY(survey_numbers(file, &found, error));
    const size_t parts = input->type == ULNA_COMPLEX64 ? 2 : 1;
    if (found.count % parts != 0 || !fit_count(&values->shape, found.count / parts)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' has %zu numbers, but input '%s' wants %s%s%s", file->path,
                         found.count, port->name, ulna_type_name(input->type),
                         ulna_shape_text(&input->shape).text, shape_advice(input));
    }
    ULNA_TRY(array_allocate(values, error));
    const bool is_quantized = ulna_is_quantized(input);
    const bool are_real = is_quantized
                              ? are_real_values(&found, input)
                              : !ulna_type_is_integer(input->type) && input->type != ULNA_BOOL;
    size_t index = 0;
    for (scanner from = scanner_of(file); next_word(&from); index++) {
        if (are_real) {
            array_store_real(values, index, strtod(from.word, NULL));
        } else {
            ULNA_TRY(store_integer(&from, values, index, error));
        }
    }
    const char *treatment = are_real ? ", quantised" : ", as stored values";
    print_note("input '%s': %zu numbers taken as %s%s%s", port->name, found.count,
               ulna_type_name(input->type), ulna_shape_text(&values->shape).text,
               is_quantized ? treatment : "");
    return ULNA_OK;
}

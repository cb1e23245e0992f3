// The lists of operators. With --list this prints them, for scripts/operator_table.py.
#include "base/memory.h"
#include "formats/format.h"
#include "ops/ops.h"
#include "support/fixture.h"

#include <string.h>

static const ulna_format *const formats[] = {&ulna_tflite_format, &ulna_onnx_format,
                                             &ulna_armnn_format};

typedef struct names {
    const char *items[512];
    size_t count;
} names;

static void add_new_name(void *user, const char *name) {
    names *seen = user;
    for (size_t i = 0; i < seen->count; i++) {
        assert_string_not_equal(seen->items[i], name);
    }
    assert_true(seen->count < ULNA_COUNT_OF(seen->items));
    seen->items[seen->count++] = name;
}

static void no_format_maps_an_operator_twice(void **state) {
    (void)state;
    for (size_t i = 0; i < ULNA_COUNT_OF(formats); i++) {
        names seen = {0};
        formats[i]->list_operators(add_new_name, &seen);
        assert_true(seen.count > 0);
    }
}

static void print_name(void *list, const char *name) {
    printf("%s %s\n", (const char *)list, name);
}

// Who carries out an operator's layers.
static const char *list_of(const ulna_op_def *def) {
    if (def->expand) {
        return "expanded";
    }
    if (def->flags & ULNA_VIEW) {
        return "view";
    }
    if (def->flags & (ULNA_ENGINE_OP | ULNA_READS_SHAPES)) {
        return "engine";
    }
    return def->run ? "kernel" : "custom";
}

static void print_lists(void) {
    for (int op = 0; op <= UINT8_MAX; op++) {
        const ulna_op_def *def = ulna_op_lookup((ulna_op)op);
        if (def) {
            print_name((void *)list_of(def), ulna_op_name((ulna_op)op));
        }
    }
    for (size_t i = 0; i < ULNA_COUNT_OF(formats); i++) {
        formats[i]->list_operators(print_name, (void *)formats[i]->name);
    }
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "--list") == 0) {
        print_lists();
        return 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_format_maps_an_operator_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// What the optimiser takes for granted about every operator's record.
#include "graph/fields.h"
#include "ops/ops.h"
#include "support/layers.h"

#include <string.h>

static void check_axes(const ulna_op_def *def) {
    bool has_field = false;
    ULNA_EACH_FIELD(field, def) {
        if (def->axes_field && strcmp(field->name, def->axes_field) == 0) {
            has_field = field->kind == ULNA_FIELD_AXES ||
                        (field->kind == ULNA_FIELD_INT32 && field->size == sizeof(int32_t));
        }
    }
    assert_true(has_field || !def->axes_field);
    assert_true(!def->axes_input || ulna_has_bit(def->parameter_inputs, def->axes_input));
    if (def->flags & (ULNA_KEEPS_OTHER_AXES | ULNA_ALIGNS_INPUTS | ULNA_PREFERS_LAST_AXIS)) {
        assert_true(def->axes_field || def->axes_input);
    }
}

static void traits_agree_with_their_records(void **state) {
    (void)state;
    for (int op = 0; op <= UINT8_MAX; op++) {
        const ulna_op_def *def = ulna_op_lookup((ulna_op)op);
        if (def) {
            assert_true(def->run || !(def->flags & ULNA_PURE));
            check_axes(def);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(traits_agree_with_their_records)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

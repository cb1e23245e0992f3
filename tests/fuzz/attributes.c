#include "fuzz/attributes.h"

#include "graph/fields.h"

#include <math.h>
#include <string.h>

static int32_t odd_int32(choices *c) {
    return one_in(c, 4) ? (int32_t)ulna_clamp_int(choose_integer(c), INT32_MIN, INT32_MAX)
                        : (int32_t)choose(c, 5) - 1;
}

static void change_axes(choices *c, ulna_axes *axes) {
    axes->count = (int32_t)choose(c, 4);
    for (int32_t i = 0; i < axes->count; i++) {
        axes->values[i] = odd_int32(c);
    }
}

// Returns false if a float became extreme.
static bool change(choices *c, const ulna_field *field, void *value) {
    switch (field->kind) {
    case ULNA_FIELD_BOOL:
        *(bool *)value = !*(bool *)value;
        break;
    case ULNA_FIELD_INT32:
        ((int32_t *)value)[choose(c, field->size / sizeof(int32_t))] = odd_int32(c);
        break;
    case ULNA_FIELD_FLOAT:
        ((float *)value)[choose(c, field->size / sizeof(float))] = choose_float(c);
        return false;
    case ULNA_FIELD_ENUM:
        *(int32_t *)value = (int32_t)choose(c, field->name_count);
        break;
    case ULNA_FIELD_TYPE:
        *(ulna_type *)value = (ulna_type)(ULNA_FLOAT32 + choose(c, ULNA_COMPLEX64));
        break;
    case ULNA_FIELD_AXES:
        change_axes(c, value);
        break;
    default:
        break;
    }
    return true;
}

static bool is_lacking(const ulna_field *field, const void *value) {
    const bool needs_one =
        field->kind == ULNA_FIELD_TYPE || (field->kind == ULNA_FIELD_ENUM && !field->names[0]);
    return needs_one && !field->zero_means && !*(const int32_t *)value;
}

bool make_odd(choices *c, const ulna_op_def *def, void *desc, bool keeps_numbers) {
    bool is_tame = true;
    ULNA_EACH_FIELD(field, def) {
        void *value = (char *)desc + field->offset;
        const bool is_kept = keeps_numbers && (field->kind == ULNA_FIELD_FLOAT ||
                                               strcmp(field->name, "function") == 0);
        if (is_lacking(field, value) || (!is_kept && one_in(c, 6))) {
            is_tame &= change(c, field, value);
        }
    }
    return is_tame;
}

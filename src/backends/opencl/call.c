#include "backends/opencl/call.h"

#include <inttypes.h>
#include <string.h>

void ulna_opencl_write(opencl_call *call, const char *format, ...) {
    const size_t room = sizeof call->defines - call->defines_length;
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(call->defines + call->defines_length, room, format, arguments);
    va_end(arguments);
    call->defines_length += ulna_min_size((size_t)length, room - 1);
}

void ulna_opencl_define(opencl_call *call, const char *name, int64_t value) {
    ulna_opencl_write(call, "#define %s %" PRId64 "\n", name, value);
}

void ulna_opencl_define_type(opencl_call *call, const char *name, ulna_type type) {
    ulna_opencl_write(call, "#define %s %s\n", name, ulna_opencl_type_name(type));
}

const char *ulna_opencl_type_name(ulna_type type) {
    static const char *const names[] = {
        [ULNA_FLOAT32] = "float", [ULNA_FLOAT16] = "half", [ULNA_BOOL] = "bool",
        [ULNA_INT8] = "char",     [ULNA_UINT8] = "uchar",  [ULNA_INT32] = "int",
        [ULNA_INT64] = "long",
    };
    return (size_t)type < ULNA_COUNT_OF(names) ? names[type] : NULL;
}

void ulna_opencl_set_parameters(opencl_call *call, const void *parameters, size_t size) {
    memcpy(call->parameters, parameters, size);
    call->parameters_size = size;
}

// The round-up method of Granlund and Montgomery, with the multiplier's top bit left implicit.
fast_divisor ulna_opencl_divisor(size_t value) {
    const uint64_t by = ulna_max_size(value, 1);
    uint32_t shift = 0;
    while (((uint64_t)1 << shift) < by) {
        shift++;
    }
    const uint64_t multiplier = (((((uint64_t)1 << shift) - by) << 32) / by) + 1;
    return (fast_divisor){(int)by, (unsigned)multiplier, shift};
}

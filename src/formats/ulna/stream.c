#include "formats/ulna/stream.h"

#include <string.h>

bool ulna_stream_need(ulna_stream *in, bool condition, const char *what) {
    if (!condition) {
        ulna_graph_fail(in->root, ULNA_INVALID_MODEL, "the file is damaged: %s", what);
    }
    return condition && ulna_graph_ok(in->root);
}

static const unsigned char *take(ulna_stream *in, size_t size) {
    if (!ulna_stream_need(in, size <= (size_t)(in->end - in->at), "its graph ends too soon")) {
        return NULL;
    }
    in->at += size;
    return in->at - size;
}

int64_t ulna_stream_integer(ulna_stream *in) {
    uint64_t bits = 0;
    for (unsigned shift = 0; ulna_stream_need(in, shift < 64, "a number is too long"); shift += 7) {
        const unsigned char *byte = take(in, 1);
        bits |= byte ? (uint64_t)(*byte & 0x7F) << shift : 0;
        if (byte && *byte < 0x80) {
            return (int64_t)((bits >> 1) ^ (bits & 1 ? UINT64_MAX : 0));
        }
    }
    return 0;
}

int32_t ulna_stream_int32(ulna_stream *in) {
    const int64_t value = ulna_stream_integer(in);
    return ulna_stream_need(in, value >= INT32_MIN && value <= INT32_MAX, "a number is too large")
               ? (int32_t)value
               : 0;
}

size_t ulna_stream_count(ulna_stream *in) {
    const int64_t count = ulna_stream_integer(in);
    return ulna_stream_need(in, count >= 0 && count <= in->end - in->at, "a count is past its end")
               ? (size_t)count
               : 0;
}

ulna_bytes ulna_stream_bytes(ulna_stream *in) {
    const size_t size = ulna_stream_count(in);
    const unsigned char *bytes = take(in, size + 1);
    return bytes && ulna_stream_need(in, !bytes[size], "a string does not end")
               ? (ulna_bytes){bytes, size}
               : (ulna_bytes){"", 0};
}

ulna_bytes ulna_stream_part(ulna_stream *in) {
    uint64_t size = 0;
    const unsigned char *stored = take(in, sizeof size);
    if (stored) {
        memcpy(&size, stored, sizeof size);
    }
    const unsigned char *bytes = take(in, size > PTRDIFF_MAX ? PTRDIFF_MAX : (size_t)size);
    return bytes ? (ulna_bytes){bytes, (size_t)size} : (ulna_bytes){"", 0};
}

ulna_shape ulna_stream_shape(ulna_stream *in) {
    ulna_shape shape = {ulna_stream_int32(in)};
    for (int32_t axis = 0; axis < shape.rank && axis < ULNA_MAX_RANK; axis++) {
        shape.dims[axis] = ulna_stream_integer(in);
    }
    return shape;
}

static const void *aligned(ulna_stream *in, ulna_bytes bytes) {
    return bytes.size
               ? ulna_graph_check(in->root, ulna_arena_copy(&in->arena, bytes.data, bytes.size))
               : NULL;
}

ulna_tensor_info ulna_stream_info(ulna_stream *in) {
    ulna_tensor_info info = {(ulna_type)ulna_stream_int32(in)};
    info.shape = ulna_stream_shape(in);
    ulna_quantization *quantization = &info.quantization;
    const unsigned char *scale = take(in, sizeof(float));
    if (scale) {
        memcpy(&quantization->scale, scale, sizeof(float));
    }
    quantization->zero_point = ulna_stream_int32(in);
    const ulna_bytes scales = ulna_stream_bytes(in);
    if (scales.size) {
        const ulna_bytes zero_points = ulna_stream_bytes(in);
        ulna_stream_need(in, !zero_points.size || zero_points.size == scales.size,
                         "scales and zero points differ in number");
        quantization->count = scales.size / sizeof(float);
        quantization->scales = aligned(in, scales);
        quantization->zero_points = aligned(in, zero_points);
        quantization->axis = ulna_stream_int32(in);
        quantization->block_size = ulna_stream_int32(in);
    }
    return info;
}

// Stands in for each reader that was left out at build time, so that its files get a clear error.
#include "formats/armnn/recognize.h"
#include "formats/format.h"

#include <string.h>

#if defined(ULNA_WITHOUT_TFLITE) || defined(ULNA_WITHOUT_ONNX) || defined(ULNA_WITHOUT_ARMNN)
static ulna_status refuse(ulna_network *network, ulna_bytes bytes, const ulna_read_options *options,
                          ulna_error *error) {
    (void)bytes;
    (void)options;
    return ULNA_FAIL(error, ULNA_UNSUPPORTED, "this build of Ulna leaves out the %s reader",
                     ulna_network_format(network));
}

static void list_nothing(void (*each)(void *user, const char *name), void *user) {
    (void)each;
    (void)user;
}
#endif

#ifdef ULNA_WITHOUT_TFLITE
static bool has_tflite_identifier(ulna_bytes bytes) {
    return bytes.size >= 8 && memcmp((const char *)bytes.data + 4, "TFL3", 4) == 0;
}

const ulna_format ulna_tflite_format = {.name = "tflite",
                                        .recognize = has_tflite_identifier,
                                        .read = refuse,
                                        .list_operators = list_nothing};
#endif

#ifdef ULNA_WITHOUT_ARMNN
const ulna_format ulna_armnn_format = {.name = "armnn",
                                       .recognize = ulna_armnn_recognize,
                                       .read = refuse,
                                       .list_operators = list_nothing};
#endif

#ifdef ULNA_WITHOUT_ONNX
// Writers put the field ir_version first.
static bool starts_like_onnx(ulna_bytes bytes) {
    return bytes.size > 0 && *(const uint8_t *)bytes.data == 0x08;
}

const ulna_format ulna_onnx_format = {
    .name = "onnx", .recognize = starts_like_onnx, .read = refuse, .list_operators = list_nothing};
#endif

// What a reader of model files provides. Each has a row in the table of read.c.
#ifndef ULNA_FORMATS_FORMAT_H
#define ULNA_FORMATS_FORMAT_H

#include <ulna/formats.h>

typedef struct ulna_format {
    const char *name;
    // The first bytes should be enough, so that `read` gets to explain a damaged or cut-off file.
    bool (*recognize)(ulna_bytes bytes);
    // Fills an empty network, which may borrow `bytes`. An error may also be left on the network.
    // `options` is never NULL; its `data_folder` is NULL only if its `origin` is.
    ulna_status (*read)(ulna_network *network, ulna_bytes bytes, const ulna_read_options *options,
                        ulna_error *error);
    // Names each operator that the reader maps, in the format's own words.
    void (*list_operators)(void (*each)(void *user, const char *name), void *user);
} ulna_format;

extern const ulna_format ulna_saved_format;
extern const ulna_format ulna_tflite_format;
extern const ulna_format ulna_armnn_format;
extern const ulna_format ulna_onnx_format;

#endif

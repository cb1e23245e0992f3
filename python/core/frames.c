// Inputs that take a camera's frames. _frames.py has the order of each tuple.
#include "core.h"

#include <string.h>

int to_frame_request(PyObject *fields, void *result) {
    frame_request *wanted = result;
    ulna_frame_options *options = &wanted->options;
    PyObject *name = NULL;
    int format = 0;
    int fit = 0;
    long long stride = 0;
    long long chroma_offset = 0;
    int bt709 = 0;
    int full_range = 0;
    int bgr_input = 0;
    if (!PyArg_ParseTuple(fields, "OiiiiLLpppb(fff)(fff)(ii)", &name, &options->width,
                          &options->height, &format, &fit, &stride, &chroma_offset, &bt709,
                          &full_range, &bgr_input, &options->fill, &options->mean[0],
                          &options->mean[1], &options->mean[2], &options->std[0], &options->std[1],
                          &options->std[2], &options->input_width, &options->input_height)) {
        return 0;
    }
    options->format = (ulna_pixel_format)format;
    options->fit = (ulna_fit)fit;
    options->stride = stride;
    options->chroma_offset = chroma_offset;
    options->bt709 = bt709;
    options->full_range = full_range;
    options->bgr_input = bgr_input;
    return name == Py_None || PyArg_Parse(name, "y", &wanted->input);
}

ulna_status add_frame(ulna_network *network, const frame_request *wanted, ulna_error *error) {
    size_t index = 0;
    for (const ulna_port *port = NULL; wanted->input; index++) {
        port = ulna_network_input(network, index);
        if (!port) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the model has no input '%s'",
                             wanted->input);
        }
        if (strcmp(port->name, wanted->input) == 0) {
            break;
        }
    }
    return ulna_add_preprocessing(network, index, &wanted->options, error);
}

PyObject *describe_frames(PyObject *module, PyObject *capsule) {
    (void)module;
    const ulna_model *model = model_of(capsule);
    PyObject *frames = model ? PyList_New(0) : NULL;
    for (size_t i = 0; frames && i < ulna_model_input_count(model); i++) {
        ulna_frame_info info;
        if (ulna_model_frame(model, i, &info)) {
            frames =
                list_adding(frames, Py_BuildValue("ns(ii)(ii)(ff)(ff)", (Py_ssize_t)i,
                                                  ulna_pixel_format_name(info.format), info.width,
                                                  info.height, info.input_width, info.input_height,
                                                  (double)info.left, (double)info.top,
                                                  (double)info.scale_x, (double)info.scale_y));
        }
    }
    return frames;
}

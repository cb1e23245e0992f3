// Inputs that take a camera's frames. _frames.py has the order of each tuple.
#include "core.h"

#include <string.h>

int to_frame_request(PyObject *fields, void *result) {
    frame_request *wanted = result;
    ulna_frame_options *options = &wanted->options;
    PyObject *name = NULL;
    int choices[2];
    int flags[3];
    long long bytes[2];
    if (!PyArg_ParseTuple(fields, "OiiiiLLpppb(fff)(fff)(ii)", &name, &options->width,
                          &options->height, &choices[0], &choices[1], &bytes[0], &bytes[1],
                          &flags[0], &flags[1], &flags[2], &options->fill, &options->mean[0],
                          &options->mean[1], &options->mean[2], &options->std[0], &options->std[1],
                          &options->std[2], &options->input_width, &options->input_height)) {
        return 0;
    }
    options->format = (ulna_pixel_format)choices[0];
    options->fit = (ulna_fit)choices[1];
    options->stride = bytes[0];
    options->chroma_offset = bytes[1];
    options->bt709 = flags[0];
    options->full_range = flags[1];
    options->bgr_input = flags[2];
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

// The library's records as tuples, in the field order of the classes in _records.py.
#include "core.h"

static PyObject *describe_dim_names(const ulna_tensor *tensor) {
    PyObject *names = PyList_New(0);
    for (int32_t axis = 0; names && axis < tensor->shape.rank; axis++) {
        names = list_adding(names, text_object(tensor->dim_names ? tensor->dim_names[axis] : NULL));
    }
    return names;
}

typedef const ulna_port *port_list(const ulna_model *model, size_t index);

static PyObject *describe_port_list(const ulna_model *model, port_list *port_at) {
    PyObject *ports = PyList_New(0);
    const ulna_port *port = NULL;
    for (size_t i = 0; ports && (port = port_at(model, i)); i++) {
        const ulna_tensor *tensor = port->tensor;
        const bool one_scale = tensor->quantization.count <= 1;
        ports = list_adding(
            ports, Py_BuildValue("NsNNdiN", text_object(port->name), ulna_type_name(tensor->type),
                                 shape_object(&tensor->shape), shape_object(&tensor->typical_shape),
                                 one_scale ? ulna_scale_at(&tensor->quantization, 0) : 0,
                                 one_scale ? ulna_zero_point_at(&tensor->quantization, 0) : 0,
                                 describe_dim_names(tensor)));
    }
    return ports;
}

PyObject *describe_ports(PyObject *module, PyObject *model) {
    (void)module;
    const ulna_model *found = model_of(model);
    return found ? Py_BuildValue("NNN", describe_port_list(found, ulna_model_input),
                                 describe_port_list(found, ulna_model_output),
                                 describe_port_list(found, ulna_model_state))
                 : NULL;
}

PyObject *describe_signatures(PyObject *module, PyObject *model) {
    (void)module;
    PyObject *names = model_of(model) ? PyList_New(0) : NULL;
    const char *name = NULL;
    for (size_t i = 0; names && (name = ulna_model_signature_name(model_of(model), i)); i++) {
        names = list_adding(names, text_object(name));
    }
    return names;
}

PyObject *describe_data_files(PyObject *module, PyObject *model) {
    (void)module;
    PyObject *paths = model_of(model) ? PyList_New(0) : NULL;
    const char *path = NULL;
    for (size_t i = 0; paths && (path = ulna_model_data_file(model_of(model), i)); i++) {
        paths = list_adding(paths, PyBytes_FromString(path));
    }
    return paths;
}

PyObject *describe_metadata(PyObject *module, PyObject *model) {
    (void)module;
    PyObject *pairs = model_of(model) ? PyList_New(0) : NULL;
    const ulna_metadata *entry = NULL;
    for (size_t i = 0; pairs && (entry = ulna_model_metadata(model_of(model), i)); i++) {
        pairs = list_adding(pairs, Py_BuildValue("Ny#", text_object(entry->key), entry->value.data,
                                                 (Py_ssize_t)entry->value.size));
    }
    return pairs;
}

static PyObject *describe_placement(const ulna_placement *placement, const char *kernel) {
    const ulna_layer *layer = placement->layer;
    PyObject *origins = PyList_New(0);
    for (size_t i = 0; origins && i < layer->origin_count; i++) {
        const ulna_origin *origin = &layer->origins[i];
        origins =
            list_adding(origins, Py_BuildValue("NNn", text_object(origin->name),
                                               text_object(origin->op), (Py_ssize_t)origin->index));
    }
    PyObject *refusals = origins ? PyList_New(0) : NULL;
    for (size_t i = 0; refusals && i < placement->refusal_count; i++) {
        const ulna_refusal *refusal = placement->refusals[i];
        refusals = list_adding(refusals, Py_BuildValue("NN", text_object(refusal->backend),
                                                       text_object(refusal->reason)));
    }
    return Py_BuildValue("NNNNNN", text_object(layer->name), text_object(placement->kind),
                         text_object(placement->backend),
                         text_object(kernel ? kernel : placement->kernel), origins, refusals);
}

PyObject *describe_report(PyObject *module, PyObject *model) {
    (void)module;
    if (!model_of(model)) {
        return NULL;
    }
    const ulna_report *report = ulna_model_report(model_of(model));
    PyObject *layers = PyList_New(0);
    for (size_t i = 0; layers && i < report->placement_count; i++) {
        layers = list_adding(layers, describe_placement(report->placements[i], NULL));
    }
    return Py_BuildValue("Nnnn", layers, (Py_ssize_t)report->partition_count,
                         (Py_ssize_t)report->copy_count, (Py_ssize_t)report->weight_bytes);
}

PyObject *describe_warnings(PyObject *module, PyObject *model) {
    (void)module;
    const ulna_report *report = model_of(model) ? ulna_model_report(model_of(model)) : NULL;
    PyObject *warnings = report ? PyList_New(0) : NULL;
    for (size_t i = 0; warnings && i < report->warning_count; i++) {
        const char *text = report->warnings[i];
        PyObject *is_slow_path = text == report->slow_path ? Py_True : Py_False;
        warnings = list_adding(warnings, Py_BuildValue("NO", text_object(text), is_slow_path));
    }
    return warnings;
}

PyObject *describe_events(PyObject *module, PyObject *session) {
    (void)module;
    PyObject *events = session_of(session) ? PyList_New(0) : NULL;
    const ulna_event *event = NULL;
    for (size_t i = 0; events && (event = ulna_session_event(session_of(session), i)); i++) {
        events = list_adding(
            events,
            Py_BuildValue("NdKKK", describe_placement(event->placement, event->kernel),
                          (double)event->nanoseconds / 1e9, (unsigned long long)event->calls,
                          (unsigned long long)event->macs, (unsigned long long)event->bytes));
    }
    return events;
}

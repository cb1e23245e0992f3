// The module's table of functions, its exception, and small conversions.
#include "core.h"

static PyObject *error_type;

PyObject *raise_error(const ulna_error *error) {
    static const char *const names[] = {
        "ok",        "invalid_argument", "invalid_model", "unsupported",  "out_of_memory",
        "io_error",  "limit_exceeded",   "backend_error", "invalid_data", "cancelled",
        "timed_out", "buffer_too_small",
    };
    const size_t status = error->status;
    PyObject *message = PyUnicode_DecodeUTF8(error->message, (Py_ssize_t)strlen(error->message),
                                             "backslashreplace");
    PyObject *exception = PyObject_CallFunction(error_type, "N", message);
    PyObject *name =
        exception ? text_object(status < sizeof names / sizeof *names ? names[status] : "unknown")
                  : NULL;
    if (name && PyObject_SetAttrString(exception, "status", name) == 0) {
        PyErr_SetObject(error_type, exception);
    }
    Py_XDECREF(name);
    Py_XDECREF(exception);
    return NULL;
}

PyObject *text_object(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape")
                : Py_NewRef(Py_None);
}

PyObject *shape_object(const ulna_shape *shape) {
    PyObject *sizes = shape->rank < 0 ? Py_NewRef(Py_None) : PyTuple_New(shape->rank);
    for (int32_t axis = 0; sizes && axis < shape->rank; axis++) {
        PyObject *size =
            shape->dims[axis] < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(shape->dims[axis]);
        if (!size || PyTuple_SetItem(sizes, axis, size) != 0) {
            Py_CLEAR(sizes);
        }
    }
    return sizes;
}

PyObject *list_adding(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) != 0) {
        Py_CLEAR(list);
    }
    Py_XDECREF(item);
    return list;
}

// Python calls each function as the type that its flags name.
#define ANY_FUNCTION(function) ((PyCFunction)(void (*)(void))(function))

static PyMethodDef functions[] = {
    {"use_numpy", use_numpy, METH_VARARGS, NULL},
    {"set_main_thread", set_main_thread, METH_O, NULL},
    {"load", ANY_FUNCTION(load_model), METH_VARARGS | METH_KEYWORDS, NULL},
    {"ports", describe_ports, METH_O, NULL},
    {"metadata", describe_metadata, METH_O, NULL},
    {"frames", describe_frames, METH_O, NULL},
    {"signatures", describe_signatures, METH_O, NULL},
    {"signature", find_signature, METH_VARARGS, NULL},
    {"data_files", describe_data_files, METH_O, NULL},
    {"report", describe_report, METH_O, NULL},
    {"warnings", describe_warnings, METH_O, NULL},
    {"events", describe_events, METH_O, NULL},
    {"create_session", create_session, METH_VARARGS, NULL},
    {"run", ANY_FUNCTION(run_session), METH_FASTCALL, NULL},
    {"reset", reset_session, METH_O, NULL},
    {"cancel", cancel_session, METH_O, NULL},
    {"set_seed", set_seed, METH_VARARGS, NULL},
    {"set_time_limit", set_time_limit, METH_VARARGS, NULL},
    {"truncate", truncate_states, METH_VARARGS, NULL},
    {"copy_state", copy_state, METH_VARARGS, NULL},
    {"states", get_states, METH_O, NULL},
    {"set_state", set_state, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ulna._core", NULL, -1, functions};
    error_type = PyErr_NewExceptionWithDoc(
        "ulna.Error", "A failure in the library. `status` names its kind, such as 'unsupported'.",
        PyExc_RuntimeError, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_type) != 0 ||
                   PyModule_AddStringConstant(module, "version", ulna_version()) != 0)) {
        Py_CLEAR(module);
    }
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) != 0) {
        Py_CLEAR(module);
    }
#endif
    return module;
}

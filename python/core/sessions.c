// Sessions: runs in the caller's arrays, and state.
#include "core.h"

#define SESSION "ulna.session"

ulna_session *session_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, SESSION);
}

// A session's capsule has its model's as its context, and keeps that alive.
static const ulna_model *model_behind(PyObject *session) {
    return model_of(PyCapsule_GetContext(session));
}

static void free_session(PyObject *capsule) {
    ulna_session_free(session_of(capsule));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *outcome(ulna_status status, const ulna_error *error) {
    return status == ULNA_OK ? Py_NewRef(Py_None) : raise_error(error);
}

PyObject *create_session(PyObject *module, PyObject *model) {
    (void)module;
    ulna_session *session = NULL;
    ulna_error error;
    if (!model_of(model)) {
        return NULL;
    }
    if (ulna_session_create(model_of(model), &session, &error) != ULNA_OK) {
        return raise_error(&error);
    }
    PyObject *capsule = PyCapsule_New(session, SESSION, free_session);
    if (capsule) {
        PyCapsule_SetContext(capsule, Py_NewRef(model));
    } else {
        ulna_session_free(session);
    }
    return capsule;
}

typedef ulna_status tensor_setter(ulna_session *session, size_t index, const void *data,
                                  size_t size, const ulna_shape *shape, ulna_error *error);

// `set` must copy if the type has 4 bits.
static bool give_array(ulna_session *session, tensor_setter *set, size_t index, ulna_type type,
                       array_view view) {
    const bool nibbles = ulna_type_bits(type) == 4;
    if (nibbles && !pack_nibbles(&view, type)) {
        return false;
    }
    ulna_error error;
    const ulna_status status = set(session, index, view.data, view.size, &view.shape, &error);
    if (nibbles) {
        PyMem_Free(view.data);
    }
    return status == ULNA_OK || raise_error(&error);
}

// False with no exception if the arrays are not just what the model takes.
static bool bind_inputs(ulna_session *session, const ulna_model *model, PyObject *arrays) {
    const Py_ssize_t count = PyTuple_Size(arrays);
    bool bound = (size_t)count == ulna_model_input_count(model);
    for (Py_ssize_t i = 0; bound && i < count; i++) {
        const ulna_type type = ulna_model_input(model, (size_t)i)->tensor->type;
        tensor_setter *set =
            ulna_type_bits(type) == 4 ? ulna_session_set_input : ulna_session_bind_input;
        array_view view;
        bound = view_array(PyTuple_GetItem(arrays, i), type, &view) &&
                give_array(session, set, (size_t)i, type, view);
    }
    return bound;
}

// An output whose size is known is written straight into a new array. The others get None for now.
static PyObject *bind_output(ulna_session *session, size_t index, const ulna_tensor *output) {
    if (ulna_tensor_count(output) == 0 || ulna_type_bits(output->type) == 4) {
        return Py_NewRef(Py_None);
    }
    array_view view;
    ulna_error error;
    PyObject *array = new_array(output->type, &output->shape, &view);
    if (array &&
        ulna_session_bind_output(session, index, view.data, view.size, &error) != ULNA_OK) {
        Py_DECREF(array);
        return raise_error(&error);
    }
    return array;
}

static PyObject *bind_outputs(ulna_session *session, const ulna_model *model) {
    const size_t count = ulna_model_output_count(model);
    PyObject *arrays = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; arrays && i < count; i++) {
        PyObject *array = bind_output(session, i, ulna_model_output(model, i)->tensor);
        if (!array || PyTuple_SetItem(arrays, (Py_ssize_t)i, array) != 0) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

static bool collect_outputs(const ulna_session *session, PyObject *arrays) {
    const ulna_tensor *output = NULL;
    for (Py_ssize_t i = 0; (output = ulna_session_output(session, (size_t)i)); i++) {
        if (PyTuple_GetItem(arrays, i) == Py_None || !output->data) {
            PyObject *array = array_from_tensor(output);
            if (!array || PyTuple_SetItem(arrays, i, array) != 0) {
                return false;
            }
        }
    }
    return true;
}

// A lone list's items, or a lone dict's in the model's order, if it has one for each input.
// Otherwise `given` itself. The tuple keeps the arrays alive, whatever other threads do meanwhile.
static PyObject *unwrap_inputs(const ulna_model *model, PyObject *given) {
    PyObject *lone = PyTuple_Size(given) == 1 ? PyTuple_GetItem(given, 0) : Py_None;
    const Py_ssize_t count = (Py_ssize_t)ulna_model_input_count(model);
    if (PyList_CheckExact(lone) && PyList_Size(lone) == count) {
        return PyList_AsTuple(lone);
    }
    if (!PyDict_CheckExact(lone) || PyDict_Size(lone) != count) {
        return Py_NewRef(given);
    }
    PyObject *arrays = PyTuple_New(count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        const char *name = ulna_model_input(model, (size_t)i)->name;
        PyObject *array = name ? PyDict_GetItemString(lone, name) : NULL;
        PyTuple_SetItem(arrays, i, Py_NewRef(array ? array : Py_None));
    }
    return arrays;
}

// Gives the arrays that it has bound. `convert` is called only if those given will not do.
static PyObject *take_inputs(ulna_session *session, const ulna_model *model, PyObject *given,
                             PyObject *convert) {
    PyObject *arrays = unwrap_inputs(model, given);
    if (!arrays || bind_inputs(session, model, arrays)) {
        return arrays;
    }
    Py_DECREF(arrays);
    arrays = PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(convert, given, NULL);
    if (arrays && !bind_inputs(session, model, arrays)) {
        Py_CLEAR(arrays);
    }
    return arrays || PyErr_Occurred() ? arrays : PyErr_NoMemory();
}

// The session is left pointing at arrays that may be freed, so every run binds all of them anew.
PyObject *run_session(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 3 || !PyTuple_Check(arguments[1])) {
        return PyErr_Format(PyExc_TypeError, "run() takes a session, a tuple and a function");
    }
    ulna_session *session = session_of(arguments[0]);
    const ulna_model *model = session ? model_behind(arguments[0]) : NULL;
    PyObject *inputs = model ? take_inputs(session, model, arguments[1], arguments[2]) : NULL;
    PyObject *outputs = inputs ? bind_outputs(session, model) : NULL;
    if (outputs) {
        ulna_error error;
        PyThreadState *thread = PyEval_SaveThread();
        const ulna_status status = ulna_session_run(session, &error);
        PyEval_RestoreThread(thread);
        if (status != ULNA_OK) {
            raise_error(&error);
        }
        if (status != ULNA_OK || !collect_outputs(session, outputs)) {
            Py_CLEAR(outputs);
        }
    }
    Py_XDECREF(inputs);
    return outputs;
}

PyObject *reset_session(PyObject *module, PyObject *session) {
    (void)module;
    ulna_error error;
    return session_of(session) ? outcome(ulna_session_reset(session_of(session), &error), &error)
                               : NULL;
}

PyObject *cancel_session(PyObject *module, PyObject *session) {
    (void)module;
    if (!session_of(session)) {
        return NULL;
    }
    ulna_session_cancel(session_of(session));
    return Py_NewRef(Py_None);
}

PyObject *set_time_limit(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session = NULL;
    long long nanoseconds = 0;
    if (!PyArg_ParseTuple(arguments, "OL", &session, &nanoseconds) || !session_of(session)) {
        return NULL;
    }
    ulna_session_set_time_limit(session_of(session), (uint64_t)nanoseconds);
    return Py_NewRef(Py_None);
}

PyObject *get_states(PyObject *module, PyObject *session) {
    (void)module;
    PyObject *arrays = session_of(session) ? PyList_New(0) : NULL;
    const ulna_tensor *state = NULL;
    for (size_t i = 0; arrays && (state = ulna_session_state(session_of(session), i)); i++) {
        arrays = list_adding(arrays, array_from_tensor(state));
    }
    return arrays;
}

PyObject *set_state(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session = NULL;
    PyObject *array = NULL;
    Py_ssize_t index = 0;
    if (!PyArg_ParseTuple(arguments, "OnO", &session, &index, &array) || !session_of(session)) {
        return NULL;
    }
    const ulna_port *port = ulna_model_state(model_behind(session), (size_t)index);
    array_view view;
    if (!port || !view_array(array, port->tensor->type, &view)) {
        return PyErr_Format(PyExc_ValueError, "state %zd cannot take this array", index);
    }
    return give_array(session_of(session), ulna_session_set_state, (size_t)index,
                      port->tensor->type, view)
               ? Py_NewRef(Py_None)
               : NULL;
}

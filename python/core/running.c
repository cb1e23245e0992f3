// One run, in the caller's arrays. All of a call's usual work is here, since Python is slow at it.
#include "core.h"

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

// The caller's array for an output, or None. `given` is a tuple of those, or None.
static PyObject *given_for(PyObject *given, size_t index) {
    return given == Py_None ? Py_None : PyTuple_GetItem(given, (Py_ssize_t)index);
}

typedef const ulna_port *port_getter(const ulna_model *model, size_t index);

// Whether one of the first `count` arrays, which are for those ports, shares memory with `view`.
static bool overlaps_any(array_view view, PyObject *arrays, size_t count, const ulna_model *model,
                         port_getter *port) {
    bool does = false;
    for (size_t i = 0; !does && i < count; i++) {
        array_view other;
        does = view_array(PyTuple_GetItem(arrays, (Py_ssize_t)i), port(model, i)->tensor->type,
                          &other) &&
               (uintptr_t)view.data < (uintptr_t)other.data + other.size &&
               (uintptr_t)other.data < (uintptr_t)view.data + view.size;
    }
    return does;
}

static PyObject *take_given(const ulna_model *model, PyObject *inputs, PyObject *given,
                            size_t index, array_view *view) {
    const ulna_port *port = ulna_model_output(model, index);
    PyObject *array = given_for(given, index);
    if (ulna_type_bits(port->tensor->type) == 4 || !view_array(array, port->tensor->type, view)) {
        return PyErr_Format(PyExc_TypeError, "output '%s' needs a dense NumPy array of %s",
                            port->name, ulna_type_name(port->tensor->type));
    }
    if (overlaps_any(*view, inputs, ulna_model_input_count(model), model, ulna_model_input) ||
        overlaps_any(*view, given, index, model, ulna_model_output)) {
        return PyErr_Format(
            PyExc_ValueError,
            "the array for output '%s' shares memory with an input or another output", port->name);
    }
    return Py_NewRef(array);
}

// An output is written straight into the caller's array, or if its size is known into a new one.
// The others get None for now.
static PyObject *bind_output(const runner *self, PyObject *inputs, PyObject *given, size_t index) {
    PyObject *recipe = PyList_GetItem(self->recipes, (Py_ssize_t)index);
    array_view view = {0};
    PyObject *array = NULL;
    if (given_for(given, index) != Py_None) {
        array = take_given(self->model, inputs, given, index, &view);
    } else if (recipe != Py_None) {
        array = new_array(recipe, ulna_model_output(self->model, index)->tensor->type, &view);
    } else {
        array = Py_NewRef(Py_None);
    }
    ulna_error error;
    if (array &&
        ulna_session_bind_output(self->session, index, view.data, view.size, &error) != ULNA_OK) {
        Py_DECREF(array);
        return raise_error(&error);
    }
    return array;
}

static PyObject *bind_outputs(const runner *self, PyObject *inputs, PyObject *given) {
    const Py_ssize_t count = PyList_Size(self->recipes);
    PyObject *arrays = PyType_GenericAlloc((PyTypeObject *)self->outputs_class, count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *array = bind_output(self, inputs, given, (size_t)i);
        if (!array || PyTuple_SetItem(arrays, i, array) != 0) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

static bool collect_outputs(const ulna_session *session, PyObject *arrays, PyObject *given) {
    const ulna_tensor *output = NULL;
    for (Py_ssize_t i = 0; (output = ulna_session_output(session, (size_t)i)); i++) {
        PyObject *bound = PyTuple_GetItem(arrays, i);
        const bool is_in_place = bound != Py_None && output->data;
        if (is_in_place && given_for(given, (size_t)i) == Py_None) {
            continue;
        }
        PyObject *array = is_in_place ? array_shaped_as(bound, output) : array_from_tensor(output);
        if (!array || PyTuple_SetItem(arrays, i, array) != 0) {
            return false;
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

// Gives the arrays that it has bound. If those given will not do, the Model converts them.
static PyObject *take_inputs(ulna_session *session, const ulna_model *model, PyObject *given,
                             PyObject *owner) {
    PyObject *arrays = unwrap_inputs(model, given);
    if (!arrays || bind_inputs(session, model, arrays)) {
        return arrays;
    }
    Py_DECREF(arrays);
    arrays = PyErr_Occurred() ? NULL : PyObject_CallMethod(owner, "_arrange", "(O)", given);
    if (arrays && !bind_inputs(session, model, arrays)) {
        Py_CLEAR(arrays);
    }
    return arrays || PyErr_Occurred() ? arrays : PyErr_NoMemory();
}

// The session is left pointing at arrays that may be freed, so every run binds all of them anew.
PyObject *run_session(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4 || !PyTuple_Check(arguments[1])) {
        return PyErr_Format(PyExc_TypeError, "run() takes a session, inputs, a Model and outputs");
    }
    runner *self = runner_of(arguments[0]);
    if (!self) {
        return NULL;
    }
    ulna_session *session = self->session;
    PyObject *inputs = take_inputs(session, self->model, arguments[1], arguments[2]);
    PyObject *outputs = inputs ? bind_outputs(self, inputs, arguments[3]) : NULL;
    if (outputs && !(run_until_stopped(session, self->stop) &&
                     collect_outputs(session, outputs, arguments[3]))) {
        Py_CLEAR(outputs);
    }
    Py_XDECREF(inputs);
    return outputs;
}

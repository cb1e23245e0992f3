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

// An output whose size is known is written straight into a new array. The others get None for now.
static PyObject *bind_output(const runner *self, size_t index) {
    PyObject *recipe = PyList_GetItem(self->recipes, (Py_ssize_t)index);
    if (recipe == Py_None) {
        return Py_NewRef(Py_None);
    }
    array_view view;
    ulna_error error;
    PyObject *array = new_array(recipe, ulna_model_output(self->model, index)->tensor->type, &view);
    if (array &&
        ulna_session_bind_output(self->session, index, view.data, view.size, &error) != ULNA_OK) {
        Py_DECREF(array);
        return raise_error(&error);
    }
    return array;
}

static PyObject *bind_outputs(const runner *self) {
    const Py_ssize_t count = PyList_Size(self->recipes);
    PyObject *arrays = PyType_GenericAlloc((PyTypeObject *)self->outputs_class, count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *array = bind_output(self, (size_t)i);
        if (!array || PyTuple_SetItem(arrays, i, array) != 0) {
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
    if (count != 3 || !PyTuple_Check(arguments[1])) {
        return PyErr_Format(PyExc_TypeError, "run() takes a session, a tuple and a Model");
    }
    runner *self = runner_of(arguments[0]);
    if (!self) {
        return NULL;
    }
    ulna_session *session = self->session;
    PyObject *inputs = take_inputs(session, self->model, arguments[1], arguments[2]);
    PyObject *outputs = inputs ? bind_outputs(self) : NULL;
    if (outputs &&
        !(run_until_stopped(session, &self->stop) && collect_outputs(session, outputs))) {
        Py_CLEAR(outputs);
    }
    Py_XDECREF(inputs);
    return outputs;
}

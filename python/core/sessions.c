// Sessions, and their state.
#include "core.h"

#define SESSION "ulna.session"

runner *runner_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, SESSION);
}

ulna_session *session_of(PyObject *capsule) {
    const runner *self = runner_of(capsule);
    return self ? self->session : NULL;
}

static void free_runner(runner *self) {
    if (self->whole_capsule) {
        Py_DECREF(self->whole_capsule);
    } else {
        ulna_session_free(self->session);
    }
    Py_DECREF(self->model_capsule);
    Py_DECREF(self->outputs_class);
    Py_XDECREF(self->recipes);
    Py_XDECREF(self->guess.recipes);
    PyMem_Free(self);
}

static void free_capsule(PyObject *capsule) {
    free_runner(runner_of(capsule));
}

static PyObject *outcome(ulna_status status, const ulna_error *error) {
    return status == ULNA_OK ? Py_NewRef(Py_None) : raise_error(error);
}

static PyObject *output_recipes(const ulna_model *model) {
    PyObject *recipes = PyList_New(0);
    const ulna_port *port = NULL;
    for (size_t i = 0; recipes && (port = ulna_model_output(model, i)); i++) {
        const ulna_tensor *output = port->tensor;
        const bool can_bind = ulna_tensor_count(output) > 0 && ulna_type_bits(output->type) != 4;
        recipes = list_adding(recipes, can_bind ? array_recipe(output) : Py_NewRef(Py_None));
    }
    return recipes;
}

PyObject *create_session(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *model = NULL;
    PyObject *outputs_class = NULL;
    PyObject *whole = NULL;
    const char *signature = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!|Oy", &model, &PyType_Type, &outputs_class, &whole,
                          &signature) ||
        !model_of(model) || (whole && !runner_of(whole))) {
        return NULL;
    }
    runner *self = PyMem_Malloc(sizeof *self);
    if (!self) {
        return PyErr_NoMemory();
    }
    *self = (runner){.model = model_of(model),
                     .model_capsule = Py_NewRef(model),
                     .outputs_class = Py_NewRef(outputs_class),
                     .recipes = output_recipes(model_of(model)),
                     .whole_capsule = Py_XNewRef(whole)};
    self->stop = whole ? runner_of(whole)->stop : &self->own_stop;
    self->guess.recipes = self->recipes ? PySequence_List(self->recipes) : NULL;
    ulna_error error;
    if (self->guess.recipes &&
        (whole ? ulna_session_signature(session_of(whole), signature, &self->session, &error)
               : ulna_session_create(self->model, &self->session, &error)) != ULNA_OK) {
        raise_error(&error);
    }
    PyObject *capsule = self->session ? PyCapsule_New(self, SESSION, free_capsule) : NULL;
    if (!capsule) {
        free_runner(self);
    }
    return capsule;
}

bool give_array(ulna_session *session, tensor_setter *set, size_t index, ulna_type type,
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
    atomic_store(&runner_of(session)->stop->is_cancelled, true);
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

PyObject *set_seed(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session = NULL;
    unsigned long long seed = 0;
    if (!PyArg_ParseTuple(arguments, "OK", &session, &seed) || !session_of(session)) {
        return NULL;
    }
    ulna_session_set_seed(session_of(session), seed);
    return Py_NewRef(Py_None);
}

PyObject *truncate_states(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *session = NULL;
    Py_ssize_t length = 0;
    if (!PyArg_ParseTuple(arguments, "On", &session, &length) || !session_of(session)) {
        return NULL;
    }
    ulna_error error;
    return outcome(ulna_session_truncate(session_of(session), (size_t)length, &error), &error);
}

PyObject *copy_state(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *to = NULL;
    PyObject *from = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &to, &from) || !session_of(to) || !session_of(from)) {
        return NULL;
    }
    ulna_error error;
    return outcome(ulna_session_copy_state(session_of(to), session_of(from), &error), &error);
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
    const ulna_port *port = ulna_model_state(runner_of(session)->model, (size_t)index);
    array_view view;
    if (!port || !view_array(array, port->tensor->type, &view)) {
        return PyErr_Format(PyExc_ValueError, "state %zd cannot take this array", index);
    }
    return give_array(session_of(session), ulna_session_set_state, (size_t)index,
                      port->tensor->type, view)
               ? Py_NewRef(Py_None)
               : NULL;
}

// One run, in the caller's arrays. All of a call's usual work is here, since Python is slow at it.
#include "core.h"

enum { LEAST_GUESSED = 65536 }; // bytes of an output: a smaller one is as quick to copy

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
static PyObject *bind_output(const runner *self, PyObject *recipes, PyObject *inputs,
                             PyObject *given, size_t index) {
    PyObject *recipe = PyList_GetItem(recipes, (Py_ssize_t)index);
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

static PyObject *bind_outputs(const runner *self, PyObject *recipes, PyObject *inputs,
                              PyObject *given) {
    const Py_ssize_t count = PyList_Size(recipes);
    PyObject *arrays = PyType_GenericAlloc((PyTypeObject *)self->outputs_class, count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *array = bind_output(self, recipes, inputs, given, (size_t)i);
        if (!array || PyTuple_SetItem(arrays, i, array) != 0) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

static bool has_shape_of(PyObject *array, const ulna_tensor *output) {
    array_view view;
    return view_array(array, output->type, &view) && ulna_shape_equal(&view.shape, &output->shape);
}

// Of an output that has no recipe of its own. `bound` is the array that was guessed, or None.
static PyObject *collect_unsized(size_guess *guess, const ulna_tensor *output, PyObject *bound,
                                 Py_ssize_t index) {
    if (output->data && has_shape_of(bound, output)) {
        return Py_NewRef(bound);
    }
    guess->has_missed |= bound != Py_None;
    const bool is_worth_guessing = output->data && ulna_type_bits(output->type) != 4 &&
                                   ulna_tensor_bytes(output) >= LEAST_GUESSED;
    PyObject *recipe = is_worth_guessing ? array_recipe(output) : Py_NewRef(Py_None);
    return recipe && PyList_SetItem(guess->recipes, index, recipe) == 0 ? array_from_tensor(output)
                                                                        : NULL;
}

static bool collect_outputs(runner *self, PyObject *arrays, PyObject *given) {
    const ulna_tensor *output = NULL;
    for (Py_ssize_t i = 0; (output = ulna_session_output(self->session, (size_t)i)); i++) {
        PyObject *bound = PyTuple_GetItem(arrays, i);
        PyObject *array = NULL;
        if (given_for(given, (size_t)i) != Py_None && output->data) {
            array = array_shaped_as(bound, output);
        } else if (given == Py_None && PyList_GetItem(self->recipes, i) == Py_None) {
            array = collect_unsized(&self->guess, output, bound, i);
        } else {
            array = bound != Py_None && output->data ? Py_NewRef(bound) : array_from_tensor(output);
        }
        if (!array || PyTuple_SetItem(arrays, i, array) != 0) {
            return false;
        }
    }
    return true;
}

// A guess that is too small fails the run, which changes nothing, and so it is run again.
static PyObject *run_into_arrays(runner *self, PyObject *inputs, PyObject *given) {
    size_guess *guess = &self->guess;
    const uint64_t input_shapes = given == Py_None ? hash_shapes(inputs) : 0;
    const bool guesses = input_shapes && input_shapes == guess->input_shapes && !guess->has_missed;
    PyObject *outputs = bind_outputs(self, guesses ? guess->recipes : self->recipes, inputs, given);
    if (!outputs) {
        return NULL;
    }
    const ulna_status status = run_until_stopped(self->session, self->stop);
    if (status == ULNA_OK && collect_outputs(self, outputs, given)) {
        guess->input_shapes = input_shapes;
        return outputs;
    }
    Py_DECREF(outputs);
    if (!guesses || status != ULNA_BUFFER_TOO_SMALL) {
        return NULL;
    }
    PyErr_Clear();
    guess->has_missed = true;
    return run_into_arrays(self, inputs, given);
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
        PyObject *array = name ? PyMapping_GetItemString(lone, name) : NULL;
        if (!array) {
            PyErr_Clear(); // the Model will say which are missing
        }
        PyTuple_SetItem(arrays, i, array ? array : Py_NewRef(Py_None));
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
    PyObject *inputs = take_inputs(self->session, self->model, arguments[1], arguments[2]);
    PyObject *outputs = inputs ? run_into_arrays(self, inputs, arguments[3]) : NULL;
    Py_XDECREF(inputs);
    return outputs;
}

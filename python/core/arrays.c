// NumPy arrays in and out. Python 3.10's stable ABI has no buffer protocol, and NumPy's array
// interface allocates at each use. So this reads an array's first fields, which NumPy's ABI fixes.
#include "core.h"

typedef struct ndarray {
    PyObject head;
    void *data;
    int rank;
    const Py_intptr_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} ndarray;

enum { DENSE = 0x1, ALIGNED = 0x100, USABLE = DENSE | ALIGNED };

static PyObject *array_type, *make_array, *dtypes;

static PyObject *check_layout(void) {
    PyObject *dtype = PyTuple_GetItem(dtypes, ULNA_FLOAT32);
    PyObject *array = dtype ? PyObject_CallFunction(make_array, "(ii)O", 2, 3, dtype) : NULL;
    if (!array) {
        return NULL;
    }
    const ndarray *fields = (const ndarray *)array;
    const bool is_known = fields->dtype == dtype && fields->rank == 2 && fields->shape[1] == 3 &&
                          (fields->flags & USABLE) == USABLE;
    Py_DECREF(array);
    return is_known ? Py_NewRef(Py_None)
                    : PyErr_Format(PyExc_ImportError, "this NumPy needs a newer release of ulna");
}

PyObject *use_numpy(PyObject *module, PyObject *arguments) {
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OOO!", &array_type, &make_array, &PyTuple_Type, &dtypes)) {
        return NULL;
    }
    Py_INCREF(array_type);
    Py_INCREF(make_array);
    Py_INCREF(dtypes);
    return check_layout();
}

bool view_array(PyObject *array, ulna_type type, array_view *view) {
    const ndarray *found = (const ndarray *)array;
    if ((PyObject *)Py_TYPE(array) != array_type || (found->flags & USABLE) != USABLE ||
        found->rank > ULNA_MAX_RANK) {
        return false;
    }
    PyObject *dtype = PyTuple_GetItem(dtypes, type);
    if (!dtype || PyObject_RichCompareBool(found->dtype, dtype, Py_EQ) != 1) {
        return false;
    }
    *view = (array_view){found->data, (ulna_type_bits(type) + 7) / 8, {.rank = found->rank}};
    for (int axis = 0; axis < found->rank; axis++) {
        view->shape.dims[axis] = found->shape[axis];
        view->size *= (size_t)found->shape[axis];
    }
    return true;
}

uint64_t hash_shapes(PyObject *arrays) {
    const uint64_t odd = 0x9E3779B97F4A7C15;
    uint64_t hash = 1;
    for (Py_ssize_t i = 0, count = PyTuple_Size(arrays); i < count; i++) {
        const ndarray *array = (const ndarray *)PyTuple_GetItem(arrays, i);
        for (int axis = 0; axis < array->rank; axis++) {
            hash = (hash + (uint64_t)array->shape[axis]) * odd;
        }
    }
    return hash;
}

PyObject *array_recipe(const ulna_tensor *tensor) {
    PyObject *dtype = PyTuple_GetItem(dtypes, tensor->type);
    return dtype ? Py_BuildValue("NO", shape_object(&tensor->shape), dtype) : NULL;
}

PyObject *new_array(PyObject *recipe, ulna_type type, array_view *view) {
    PyObject *array = PyObject_Call(make_array, recipe, NULL);
    if (array && !view_array(array, type, view)) {
        Py_DECREF(array);
        return PyErr_NoMemory();
    }
    return array;
}

PyObject *array_shaped_as(PyObject *array, const ulna_tensor *tensor) {
    array_view view;
    if (view_array(array, tensor->type, &view) && ulna_shape_equal(&view.shape, &tensor->shape)) {
        return Py_NewRef(array);
    }
    return PyObject_CallFunction(array_type, "NOO", shape_object(&tensor->shape),
                                 ((const ndarray *)array)->dtype, array);
}

static void unpack_nibbles(const ulna_tensor *tensor, const array_view *view) {
    const uint8_t *pairs = tensor->data;
    for (size_t i = 0; i < view->size; i++) {
        const int nibble = (pairs[i / 2] >> (i % 2 * 4)) & 15;
        ((int8_t *)view->data)[i] =
            (int8_t)(tensor->type == ULNA_INT4 && nibble > 7 ? nibble - 16 : nibble);
    }
}

PyObject *array_from_tensor(const ulna_tensor *tensor) {
    if (!tensor->data && ulna_shape_count(&tensor->shape) != 0) {
        return Py_NewRef(Py_None);
    }
    array_view view;
    PyObject *recipe = array_recipe(tensor);
    PyObject *array = recipe ? new_array(recipe, tensor->type, &view) : NULL;
    Py_XDECREF(recipe);
    if (array && tensor->data && ulna_type_bits(tensor->type) == 4) {
        unpack_nibbles(tensor, &view);
    } else if (array && tensor->data) {
        memcpy(view.data, tensor->data, view.size);
    }
    return array;
}

bool pack_nibbles(array_view *view, ulna_type type) {
    const uint8_t *bytes = view->data;
    const int least = type == ULNA_INT4 ? -8 : 0;
    for (size_t i = 0; i < view->size; i++) {
        if ((uint8_t)(bytes[i] - least) > 15) {
            PyErr_Format(PyExc_ValueError, "%s holds %d to %d, but element %zu is outside that",
                         ulna_type_name(type), least, least + 15, i);
            return false;
        }
    }
    uint8_t *pairs = PyMem_Calloc((view->size / 2) + 1, 1);
    if (!pairs) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t i = 0; i < view->size; i++) {
        pairs[i / 2] |= (uint8_t)((bytes[i] & 15) << (i % 2 * 4));
    }
    view->data = pairs;
    view->size = (view->size + 1) / 2;
    return true;
}

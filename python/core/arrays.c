// NumPy arrays in and out. Python 3.10's stable ABI has no buffer protocol, so this reads the
// capsule `__array_struct__`, which is the C side of NumPy's array interface.
#include "core.h"

typedef struct array_interface {
    int two, rank;
    char kind;
    int item_size, flags;
    const Py_intptr_t *shape, *strides;
    void *data;
} array_interface;

enum {
    DENSE = 0x1,
    ALIGNED = 0x100,
    NATIVE_ORDER = 0x200,
    USABLE = DENSE | ALIGNED | NATIVE_ORDER
};

static PyObject *array_type, *make_array, *dtypes, *interface_name;

PyObject *use_numpy(PyObject *module, PyObject *arguments) {
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OOO!", &array_type, &make_array, &PyTuple_Type, &dtypes)) {
        return NULL;
    }
    Py_INCREF(array_type);
    Py_INCREF(make_array);
    Py_INCREF(dtypes);
    interface_name = PyUnicode_InternFromString("__array_struct__");
    return interface_name ? Py_NewRef(Py_None) : NULL;
}

static bool holds(const array_interface *array, ulna_type type) {
    // NumPy's letter for a kind is the first of its name.
    const int kind = type == ULNA_BFLOAT16 ? 'u' : ulna_type_name(type)[0];
    return array->kind == kind && (size_t)array->item_size == (ulna_type_bits(type) + 7) / 8;
}

bool view_array(PyObject *array, ulna_type type, array_view *view) {
    if ((PyObject *)Py_TYPE(array) != array_type) {
        return false;
    }
    PyObject *capsule = PyObject_GetAttr(array, interface_name);
    const array_interface *found = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    const bool usable = found && (found->flags & USABLE) == USABLE &&
                        found->rank <= ULNA_MAX_RANK && holds(found, type);
    if (usable) {
        *view = (array_view){found->data, (size_t)found->item_size, {.rank = found->rank}};
        for (int axis = 0; axis < found->rank; axis++) {
            view->shape.dims[axis] = found->shape[axis];
            view->size *= (size_t)found->shape[axis];
        }
    } else {
        PyErr_Clear();
    }
    Py_XDECREF(capsule);
    return usable;
}

PyObject *new_array(ulna_type type, const ulna_shape *shape, array_view *view) {
    PyObject *dtype = PyTuple_GetItem(dtypes, type);
    PyObject *sizes = dtype ? shape_object(shape) : NULL;
    PyObject *array = sizes ? PyObject_CallFunctionObjArgs(make_array, sizes, dtype, NULL) : NULL;
    Py_XDECREF(sizes);
    if (array && !view_array(array, type, view)) {
        Py_DECREF(array);
        return PyErr_NoMemory();
    }
    return array;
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
    PyObject *array = new_array(tensor->type, &tensor->shape, &view);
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

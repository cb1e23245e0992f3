// An array in host memory, whose elements are read and written as doubles whatever their type.
#ifndef CLI_DATA_ARRAY_H
#define CLI_DATA_ARRAY_H

#include <ulna/tensor.h>

typedef struct array {
    ulna_type type;
    ulna_shape shape;
    ulna_quantization quantization; // its lists are borrowed
    void *data;
} array;

// Gives zeroed `data`, to be freed with free(), to an array whose other fields are set.
ulna_status array_allocate(array *values, ulna_error *error);

// Borrows the tensor's data. An output on the dead side of a Switch gives an empty list.
array array_of(const ulna_tensor *tensor);

// Like array_bytes(), for a shape that has not been checked and may overflow it.
double array_unchecked_bytes(const array *values);

size_t array_count(const array *values);
size_t array_bytes(const array *values);

// The count of numbers, which the functions below index: a complex element is two.
size_t array_numbers(const array *values);

// The number as it is stored. Storing rounds ties to even and stops at an integer type's range.
double array_stored(const array *values, size_t index);
void array_store(array *values, size_t index, double number);

// The number that it stands for, which differs if the array is quantised.
double array_real(const array *values, size_t index);
void array_store_real(array *values, size_t index, double number);

// The range of an integer type, or of bool.
double type_lowest(ulna_type type);
double type_highest(ulna_type type);

#endif

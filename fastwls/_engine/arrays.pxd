# NumPy arrays of doubles, without the cost of a memoryview.

cimport numpy as cnp


cdef inline double* data_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray contiguous(object array, int axes):
    """The array itself if it is float64 and lies by rows, else a copy. 0 axes stands for any number."""
    return cnp.PyArray_FROMANY(array, cnp.NPY_DOUBLE, axes, axes, cnp.NPY_ARRAY_CARRAY_RO)


cdef inline cnp.ndarray new_array(int axes, Py_ssize_t size):
    """A vector or a square."""
    cdef cnp.npy_intp shape[2]
    shape[0] = shape[1] = size
    return cnp.PyArray_EMPTY(axes, shape, cnp.NPY_DOUBLE, 0)

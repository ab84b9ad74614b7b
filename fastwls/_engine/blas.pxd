cdef void add_gram(const double* panel, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns,
                   double* gram, Py_ssize_t gram_pitch) noexcept nogil
cdef void times_triangle(double* panel, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns,
                         const double* triangle, Py_ssize_t triangle_pitch) noexcept nogil
cdef bint invert_cholesky(double* gram, Py_ssize_t pitch, Py_ssize_t size, bint threaded) noexcept nogil
cdef void multiply(const double* left, const double* right, bint turned, Py_ssize_t rows, Py_ssize_t depth,
                   Py_ssize_t columns, double* out) noexcept nogil

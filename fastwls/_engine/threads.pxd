ctypedef void (*Job)(void* context, Py_ssize_t item, int seat) noexcept nogil

cdef void run_parallel(Job job, void* context, Py_ssize_t items, int threads) noexcept nogil
cdef bint is_in_demand() noexcept nogil
cdef bint interrupted() noexcept nogil
cdef void lock_blas() noexcept nogil
cdef void unlock_blas() noexcept nogil
cdef int thread_count(object threads) except -1

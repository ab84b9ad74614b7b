"""Worker threads that never touch Python, and the lock around BLAS. Both survive a fork."""

from libc.stdint cimport int64_t
from libc.stdlib cimport atexit
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

import operator
import os

# Loaded first for the order of the fork handlers: the last registered runs first, and ours must
# wait for a running BLAS call before OpenBLAS's stops its threads.
import scipy.linalg.cython_blas  # no-cython-lint

from fastwls._engine.cores import permitted_cores


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_trylock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)
    int pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil)
    int sched_yield()

cdef extern from "cpu.h" nogil:
    void spin_hint()

cdef extern from * nogil:
    enum: ORDERED "__ATOMIC_SEQ_CST"
    int64_t atomic_load "__atomic_load_n"(int64_t*, int)
    int64_t atomic_swap "__atomic_exchange_n"(int64_t*, int64_t, int)
    int64_t atomic_add "__atomic_fetch_add"(int64_t*, int64_t, int)
    bint atomic_replace "__sync_bool_compare_and_swap"(int64_t*, int64_t, int64_t)

cdef extern from "Python.h" nogil:
    # Declared bare, so that the exception stays set for the caller that holds the GIL.
    ctypedef int PyGILState_STATE
    PyGILState_STATE PyGILState_Ensure()
    void PyGILState_Release(PyGILState_STATE)
    int PyErr_CheckSignals()


cdef enum:
    MOST_THREADS = 256
    # Long enough to bridge the sweeps of one fit; waking a sleeper costs about as much.
    SPIN_NANOSECONDS = 100_000
    # A worker that takes longer than these over its last item may be waiting for this core.
    SPINS_BEFORE_YIELD = 1000


cdef struct Pool:
    pthread_mutex_t owner       # held by the one caller that the workers serve
    pthread_mutex_t bed
    pthread_cond_t alarm
    pthread_t workers[MOST_THREADS]
    int started
    Job job
    void* context
    int64_t items
    int64_t next_item
    int64_t seats               # workers still welcome; negative tells them to quit
    int64_t finished
    int64_t sleepers
    int64_t last_brief          # when the last brief job came, and the first of its run
    int64_t first_brief


cdef Pool pool
cdef pthread_mutex_t blas_lock
cdef int64_t default_threads = 0


cdef int64_t nanoseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec


cdef void take_items(int seat) noexcept nogil:
    cdef int64_t item = atomic_add(&pool.next_item, 1, ORDERED)
    while item < pool.items:
        pool.job(pool.context, item, seat)
        item = atomic_add(&pool.next_item, 1, ORDERED)


cdef void wait_for_seats() noexcept nogil:
    cdef int64_t deadline = nanoseconds() + SPIN_NANOSECONDS
    while nanoseconds() < deadline:
        if atomic_load(&pool.seats, ORDERED) != 0:
            return
        spin_hint()
    pthread_mutex_lock(&pool.bed)
    atomic_add(&pool.sleepers, 1, ORDERED)
    if atomic_load(&pool.seats, ORDERED) == 0:
        pthread_cond_wait(&pool.alarm, &pool.bed)
    atomic_add(&pool.sleepers, -1, ORDERED)
    pthread_mutex_unlock(&pool.bed)


cdef void* serve(void* _unused) noexcept nogil:
    cdef int64_t seat
    while True:
        seat = atomic_load(&pool.seats, ORDERED)
        if seat < 0:
            return NULL
        if seat == 0:
            wait_for_seats()
        elif atomic_replace(&pool.seats, seat, seat - 1):
            take_items(<int>seat)
            atomic_add(&pool.finished, 1, ORDERED)


cdef void offer_seats(int64_t seats) noexcept nogil:
    atomic_swap(&pool.seats, seats, ORDERED)
    if atomic_load(&pool.sleepers, ORDERED):
        pthread_mutex_lock(&pool.bed)
        pthread_cond_broadcast(&pool.alarm)
        pthread_mutex_unlock(&pool.bed)


cdef void run_parallel(Job job, void* context, Py_ssize_t items, int threads) noexcept nogil:
    """Run job(context, item, seat) for every item. Concurrent jobs have distinct seats below `threads`.

    The caller works too, and waits only for workers that have begun. If another caller
    has the pool, this one works alone.
    """
    cdef int64_t helpers = min(threads, items) - 1, item, patience = 0
    if helpers < 1 or pthread_mutex_trylock(&pool.owner) != 0:
        for item in range(items):
            job(context, item, 0)
        return
    while pool.started < helpers and pthread_create(&pool.workers[pool.started], NULL, serve, NULL) == 0:
        pool.started += 1
    pool.job, pool.context, pool.items = job, context, items
    pool.next_item = pool.finished = 0
    offer_seats(helpers)
    take_items(0)
    helpers -= atomic_swap(&pool.seats, 0, ORDERED)
    while atomic_load(&pool.finished, ORDERED) < helpers:
        patience += 1
        if patience < SPINS_BEFORE_YIELD:
            spin_hint()
        else:
            sched_yield()
    pthread_mutex_unlock(&pool.owner)


cdef bint is_in_demand() noexcept nogil:
    """Should a job that ends before a sleeping worker arrives be shared? Only if such jobs keep coming."""
    cdef int64_t now = nanoseconds()
    if now - atomic_swap(&pool.last_brief, now, ORDERED) > SPIN_NANOSECONDS:
        atomic_swap(&pool.first_brief, now, ORDERED)
    return now - atomic_load(&pool.first_brief, ORDERED) > SPIN_NANOSECONDS


cdef bint interrupted() noexcept nogil:
    """Run Python's signal handlers. If one raises, its exception is left set."""
    cdef PyGILState_STATE state = PyGILState_Ensure()
    cdef bint raised = PyErr_CheckSignals() != 0
    PyGILState_Release(state)
    return raised


cdef void lock_blas() noexcept nogil:
    pthread_mutex_lock(&blas_lock)


cdef void unlock_blas() noexcept nogil:
    pthread_mutex_unlock(&blas_lock)


cdef void before_fork() noexcept nogil:
    """Let running work end and stop the workers, so that the child inherits no held lock."""
    pthread_mutex_lock(&pool.owner)
    offer_seats(-1)
    while pool.started:
        pool.started -= 1
        pthread_join(pool.workers[pool.started], NULL)
    pool.seats = 0
    lock_blas()


cdef void after_fork() noexcept nogil:
    unlock_blas()
    pthread_mutex_unlock(&pool.owner)


cdef int thread_count(object threads) except -1:
    if threads is None:
        if atomic_load(&default_threads, ORDERED) == 0:
            atomic_swap(&default_threads, min(permitted_cores(), MOST_THREADS), ORDERED)
        return <int>atomic_load(&default_threads, ORDERED)
    if isinstance(threads, bool) or not hasattr(threads, "__index__") or threads < 1:
        raise ValueError(f"threads must be a positive integer or None, not {threads!r}")
    return min(operator.index(threads), MOST_THREADS)


def default_thread_count():
    return thread_count(None)


def _forget_default():
    atomic_swap(&default_threads, 0, ORDERED)


pthread_mutex_init(&pool.owner, NULL)
pthread_mutex_init(&pool.bed, NULL)
pthread_cond_init(&pool.alarm, NULL)
pthread_mutex_init(&blas_lock, NULL)
pthread_atfork(before_fork, after_fork, after_fork)
# OpenBLAS's own exit handler, which runs later, hangs if a daemon thread is still inside a call.
atexit(lock_blas)
os.register_at_fork(after_in_child=_forget_default)

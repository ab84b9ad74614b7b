"""Group labels as codes 0, 1, 2, ..., and rows in the order of their codes, in linear time."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

from fastwls._engine.threads cimport run_parallel, thread_count


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*, int for_writing)


cdef enum:
    # A thread's part of a sort must outweigh waking it, and its own table of counts.
    FEWEST_PART_ROWS = 1 << 15
    FEWEST_PER_CODE = 4
    # Far enough for a line to arrive from memory before its row is placed.
    ROWS_AHEAD = 32


cdef struct Coding:
    const int64_t* labels
    Py_ssize_t rows
    int64_t* extremes           # each part's least, then its most
    int64_t least
    uint64_t span
    int32_t* codes
    int32_t* table


cdef void find_extremes(void* context, Py_ssize_t part, int _seat) noexcept nogil:
    cdef const Coding* job = <const Coding*>context
    cdef const int64_t* labels = job.labels + part * FEWEST_PART_ROWS
    cdef Py_ssize_t count = min(<Py_ssize_t>FEWEST_PART_ROWS, job.rows - part * FEWEST_PART_ROWS), half = count // 2, i
    cdef int64_t least = labels[count - 1], most = least
    # Two labels at a time halve the chain of comparisons.
    for i in range(half):
        least, most = min(least, min(labels[i], labels[half + i])), max(most, max(labels[i], labels[half + i]))
    job.extremes[2 * part], job.extremes[2 * part + 1] = least, most


cdef void mark_offsets(void* context, Py_ssize_t part, int _seat) noexcept nogil:
    cdef Coding job = (<const Coding*>context)[0]
    cdef Py_ssize_t i
    cdef uint64_t offset
    for i in range(part * FEWEST_PART_ROWS, min((part + 1) * FEWEST_PART_ROWS, job.rows)):
        # The clamp keeps a label that another thread has just changed in bounds.
        job.codes[i] = offset = min(<uint64_t>job.labels[i] - <uint64_t>job.least, job.span - 1)
        # Writing only once leaves the table's lines shared between the cores.
        if not job.table[offset]:
            job.table[offset] = 1


def code_range(const int64_t[::1] labels, Py_ssize_t longest_span, threads):
    """Codes in sorted order and their keys; None if the labels' range is longer than this."""
    cdef Py_ssize_t parts = (labels.shape[0] - 1) // FEWEST_PART_ROWS + 1, k
    cdef int count = thread_count(threads)
    cdef int64_t[::1] extremes = np.empty(2 * parts, np.int64)
    cdef Coding job = Coding(&labels[0], labels.shape[0], &extremes[0], 0, 0, NULL, NULL)
    with nogil:
        run_parallel(find_extremes, &job, parts, count)
    least, most = min([extremes[2 * k] for k in range(parts)]), max([extremes[2 * k + 1] for k in range(parts)])
    if most - least >= longest_span:
        return None
    codes, table = np.empty(job.rows, np.int32), np.zeros(most - least + 1, np.int32)
    cdef int32_t[::1] out = codes, marks = table
    job.least, job.span, job.codes, job.table = least, len(table), &out[0], &marks[0]
    with nogil:
        run_parallel(mark_offsets, &job, parts, count)
    offsets = table.nonzero()[0]
    if len(offsets) < len(table):
        table[offsets] = np.arange(len(offsets))
        codes = table.take(codes)
    return codes, offsets + least


def code_pairs(const int32_t[::1] first, const int32_t[::1] second, Py_ssize_t firsts, Py_ssize_t seconds):
    """Codes for the pairs of two codes, and each pair as first * seconds + second.

    They are in order of appearance, so that sums over many small groups fill their table from the front.
    """
    cdef Py_ssize_t rows = first.shape[0], count = 0, i, at
    codes, keys = np.empty(rows, np.int32), np.empty(min(rows, firsts * seconds) + 1, np.int64)
    cdef int32_t[::1] out = codes, table = np.zeros(firsts * seconds, np.int32)
    cdef int64_t[::1] pairs = keys
    cdef int32_t known
    with nogil:
        for i in range(rows):
            if i + ROWS_AHEAD < rows:
                prefetch(&table[first[i + ROWS_AHEAD] * seconds + second[i + ROWS_AHEAD]], 1)
            # Whether a pair is new cannot be predicted, so this has no branch on it.
            pairs[count] = at = first[i] * seconds + second[i]
            known = table[at]
            count += known == 0
            table[at] = known = known + (known == 0) * count
            out[i] = known - 1
    return codes, keys[:count]


cdef inline uint64_t hash_of(const uint8_t* key, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = 0, word
    cdef Py_ssize_t i
    for i in range(size // 8 + 1):
        word = 0
        if 8 * i + 8 <= size:
            memcpy(&word, key + 8 * i, 8)
        elif size % 8:
            memcpy(&word, key + 8 * i, size % 8)
        state = (state ^ word) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
    return state


def code_bytes(const uint8_t[:, ::1] labels):
    """Codes in order of appearance for fixed-width keys, and the first row of each."""
    cdef Py_ssize_t rows = labels.shape[0], size = labels.shape[1], count = 0, i = 0, slots = 256, at, known
    codes, firsts = np.empty(rows, np.int32), np.empty(rows, np.intp)
    cdef int32_t[::1] out = codes, table
    cdef Py_ssize_t[::1] first = firsts
    cdef uint8_t[:, ::1] keys = np.empty((0, size), np.uint8)
    while i < rows:
        # Open addressing, in a table that is rebuilt larger when a quarter full.
        slots *= 8
        table = np.full(slots, -1, np.int32)
        keys = np.concatenate([keys, np.empty((min(slots // 4, rows) - count, size), np.uint8)])
        with nogil:
            for known in range(count):
                at = hash_of(&keys[known, 0], size) & (slots - 1)
                while table[at] >= 0:
                    at = (at + 1) & (slots - 1)
                table[at] = <int32_t>known
            while i < rows and count < slots // 4:
                at = hash_of(&labels[i, 0], size) & (slots - 1)
                while table[at] >= 0 and memcmp(&keys[table[at], 0], &labels[i, 0], size):
                    at = (at + 1) & (slots - 1)
                if table[at] < 0:
                    memcpy(&keys[count, 0], &labels[i, 0], size)
                    table[at], first[count] = <int32_t>count, i
                    count += 1
                out[i] = table[at]
                i += 1
    return codes, firsts[:count]


def code_objects(labels):
    """As code_bytes, for hashable objects."""
    cdef dict seen = {}
    cdef list firsts = []
    codes = np.empty(len(labels), np.int32)
    cdef int32_t[::1] out = codes
    cdef Py_ssize_t i
    for i, label in enumerate(labels.tolist()):
        code = seen.get(label)
        if code is None:
            code = seen[label] = len(firsts)
            firsts.append(i)
        out[i] = code
    return codes, np.array(firsts, np.intp)


def ascends(const int32_t[::1] codes):
    cdef Py_ssize_t i = 1
    with nogil:
        while i < codes.shape[0] and codes[i - 1] <= codes[i]:
            i += 1
    return i >= codes.shape[0]


cdef struct Sorting:
    # Each part of the rows has its own count of every code, which then becomes its next place in `out`.
    const int32_t* codes
    Py_ssize_t rows
    Py_ssize_t part_rows
    Py_ssize_t groups
    Py_ssize_t* places
    Py_ssize_t* out


cdef void count_part(void* context, Py_ssize_t part, int _seat) noexcept nogil:
    cdef Sorting job = (<Sorting*>context)[0]
    cdef Py_ssize_t* counts = job.places + part * job.groups
    cdef Py_ssize_t i
    for i in range(part * job.part_rows, min(job.rows, (part + 1) * job.part_rows)):
        counts[job.codes[i]] += 1


cdef void place_part(void* context, Py_ssize_t part, int _seat) noexcept nogil:
    cdef Sorting job = (<Sorting*>context)[0]
    cdef Py_ssize_t* places = job.places + part * job.groups
    cdef Py_ssize_t stop = min(job.rows, (part + 1) * job.part_rows), i, at
    for i in range(part * job.part_rows, stop):
        if i + ROWS_AHEAD < stop:
            prefetch(job.out + places[job.codes[i + ROWS_AHEAD]], 1)
        at = places[job.codes[i]]
        job.out[at], places[job.codes[i]] = i, at + 1


def sort_codes(const int32_t[::1] codes, Py_ssize_t groups, threads):
    """The stable order of the rows by code, and the groups' bounds in that order."""
    cdef Py_ssize_t rows = codes.shape[0], total = 0, group, part, count
    cdef int parts = max(1, min(thread_count(threads), rows // max(FEWEST_PART_ROWS, FEWEST_PER_CODE * groups)))
    order, bounds = np.empty(rows, np.intp), np.zeros(groups + 1, np.intp)
    if rows == 0:
        return order, bounds
    cdef Py_ssize_t[::1] out = order, bound = bounds, places = np.zeros(parts * groups, np.intp)
    cdef Sorting job = Sorting(&codes[0], rows, (rows + parts - 1) // parts, groups, &places[0], &out[0])
    with nogil:
        run_parallel(count_part, &job, parts, parts)
        for group in range(groups):
            for part in range(parts):
                count = places[part * groups + group]
                places[part * groups + group] = total
                total += count
            bound[group + 1] = total
        run_parallel(place_part, &job, parts, parts)
    return order, bounds

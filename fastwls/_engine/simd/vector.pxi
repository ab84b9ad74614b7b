# Vectors, and elementary functions on them.
#
# Cython is told that `vec` is a floating type other than double, so that operators pass
# through to C and a fused type can tell the two apart. Compare with the functions below.

cdef extern from "vector.h" nogil:
    enum:
        LANES
        REGISTERS
        HAS_FMA
    ctypedef long double vec
    ctypedef unsigned long long bits
    vec splat(double)
    bits splat_bits(uint64_t)
    bits lane_numbers()
    bits as_bits(vec)
    vec as_vec(bits)
    bits less(vec, vec)
    bits at_most(vec, vec)
    bits differs(vec, vec)
    bits unequal(bits, bits)
    bits before(bits, bits)
    bint any_lane(bits mask)
    void prefetch(const char*)
    vec load(const char*, bint single)
    vec vec_sqrt(vec)
    bits low_product(bits, bits)
    vec held(vec)
    vec vec_mul_add(vec, vec, vec)
    vec weigh(vec, vec)
    vec slide(vec, int)
    vec last_lane(vec)
    double total(vec)
    vec fold(vec, vec, int)
    double number_at(const char*, bint single)
    vec gather(const char*, const int64_t*, bint single)
    void gather2(const char*, const int64_t*, bint single, vec*)
    void gather4(const char*, const int64_t*, bint single, vec*)


# One fit, or one fit in each lane.
ctypedef fused real:
    double
    vec


cdef inline double lane(vec v, Py_ssize_t which) noexcept nogil:
    return (<double*>&v)[which]


cdef inline vec keep(bits mask, vec v) noexcept nogil:
    return as_vec(as_bits(v) & mask)


cdef inline vec choose(bits mask, vec yes, vec no) noexcept nogil:
    return as_vec((as_bits(yes) & mask) | (as_bits(no) & ~mask))


cdef inline vec smaller(vec a, vec b) noexcept nogil:
    return choose(less(b, a), b, a)


cdef inline vec larger(vec a, vec b) noexcept nogil:
    return choose(less(a, b), b, a)


cdef inline real absolute(real a) noexcept nogil:
    if real is vec:
        return keep(splat_bits(0x7FFFFFFFFFFFFFFFULL), a)
    else:
        return fabs(a)


cdef inline uint64_t bits_total(bits b) noexcept nogil:
    cdef uint64_t result = 0
    cdef int which
    for which in range(LANES):
        result += (<uint64_t*>&b)[which]
    return result


cdef inline real like(real _model, double value) noexcept nogil:
    if real is vec:
        return splat(value)
    else:
        return value


cdef inline vec as_lanes(real value) noexcept nogil:
    if real is vec:
        return value
    else:
        return splat(value)


cdef inline real mul_add(real a, real b, real c) noexcept nogil:
    if real is vec:
        return vec_mul_add(a, b, c)
    else:
        return fma(a, b, c) if HAS_FMA else a * b + c


cdef inline real square_root(real a) noexcept nogil:
    if real is vec:
        return vec_sqrt(a)
    else:
        return sqrt(a)


cdef inline real exceeds(real a, real limit) noexcept nogil:
    """1 if a is above the limit or either is NaN, else 0."""
    if real is vec:
        return keep(~at_most(a, limit), splat(1))
    else:
        return not a <= limit


cdef inline vec running_total(vec v) noexcept nogil:
    v = v + slide(v, 1)
    if LANES > 2:
        v = v + slide(v, 2)
    if LANES > 4:
        v = v + slide(v, 4)
    return v


cdef inline vec totals(const vec* v, int count) noexcept nogil:
    """Lane i gets the total of v[i], for i below `count`, which is a constant."""
    cdef vec pairs[4]
    cdef vec fours[2]
    cdef int i
    for i in range(4):
        pairs[i] = fold(v[2 * i], v[min(2 * i + 1, count - 1)], 1) if 2 * i < count else v[0]
    for i in range(2):
        fours[i] = fold(pairs[2 * i], pairs[2 * i + 1], 2) if 4 * i < count else v[0]
    return pairs[0] if LANES == 2 else fours[0] if LANES == 4 else fold(fours[0], fours[1], 4)


cdef inline vec mantissa_of(vec v) noexcept nogil:
    return as_vec((as_bits(v) & splat_bits(0x000FFFFFFFFFFFFFULL)) | as_bits(splat(1)))


cdef inline bits exponent_of(vec v) noexcept nogil:
    return (as_bits(v) >> 52) - splat_bits(1023)


cdef inline vec integer_as_vec(bits b) noexcept nogil:
    """Below 2^51, integers are the low bits of 1.5 * 2^52 plus themselves."""
    cdef vec magic = splat(6755399441055744.0)
    return as_vec(as_bits(magic) + b) - magic


cdef inline vec log_of_parts(vec mantissa, bits exponent) noexcept nogil:
    """log(mantissa * 2^exponent) for a mantissa in [1, 2), by the series of 2 atanh."""
    cdef bits high = less(splat(1.4142135623730951), mantissa)
    cdef vec m = choose(high, mantissa * splat(0.5), mantissa)
    cdef vec s = (m - splat(1)) / (m + splat(1)), square = s * s, series = splat(0)
    cdef int k
    for k in range(11):
        series = vec_mul_add(series, square, splat(2.0 / (21 - 2 * k)))
    return vec_mul_add(integer_as_vec(exponent - high), splat(0.6931471805599453), series * s)


cdef inline vec logarithm(vec v) noexcept nogil:
    """For positive, normal numbers."""
    return log_of_parts(mantissa_of(v), exponent_of(v))


cdef inline vec exp_minus(vec x, double subtracted) noexcept nogil:
    """exp(x) - subtracted, accurate near 0 when that is 1. x is clamped to [-700, 700]."""
    cdef vec magic = splat(6755399441055744.0), even = splat(0), odd = even, rounded, k, r, square, power
    cdef double coefficient = 1.0 / 6227020800.0    # 1 / 13!
    cdef int n
    x = smaller(larger(x, splat(-700)), splat(700))
    rounded = vec_mul_add(x, splat(1.4426950408889634), magic)
    k = rounded - magic
    # log 2 in two parts, the first short enough for an exact product.
    r = vec_mul_add(k, splat(-1.9082149292705877e-10), vec_mul_add(k, splat(-0.6931471803691238), x))
    square = r * r
    # Two chains of half the length let the processor overlap more vectors.
    for n in range(13, 1, -2):
        odd = vec_mul_add(odd, square, splat(coefficient)) if n < 13 else splat(coefficient)
        even = vec_mul_add(even, square, splat(coefficient * n)) if n < 13 else splat(coefficient * n)
        coefficient *= n * (n - 1)
    power = as_vec((as_bits(rounded) + splat_bits(1023)) << 52)
    return vec_mul_add(power, vec_mul_add(vec_mul_add(odd, r, even), square, r), power - splat(subtracted))

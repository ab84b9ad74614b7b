/* The vector type, and the few operations on it that C has no operator for.
 *
 * `vec` holds LANES doubles and `bits` as many 64-bit integers. Comparisons give
 * a `bits` whose lanes are all ones or all zeros. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Tiles stay in registers only if `cdef inline` functions really are inlined. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define OP static CYTHON_INLINE

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 8
#define EACH(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define X86(name) _mm512_##name
typedef __m512i native_bits;
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 4
#define EACH(f) f(0), f(1), f(2), f(3)
#define X86(name) _mm256_##name
typedef __m256i native_bits;
#else
#define LANES 2
#define EACH(f) f(0), f(1)
#if defined(__SSE2__)
#include <emmintrin.h>
#define X86(name) _mm_##name
typedef __m128i native_bits;
#endif
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef int64_t signed_bits __attribute__((vector_size(8 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));

#if defined(__clang__)
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, EACH(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (bits){EACH(f)})
#endif

#define SAME(l) x
#define INDEX(l) l
OP vec splat(double x) { return (vec){EACH(SAME)}; }
OP bits splat_bits(uint64_t x) { return (bits){EACH(SAME)}; }
OP bits lane_numbers(void) { return (bits){EACH(INDEX)}; }
OP bits as_bits(vec v) { return (bits)v; }
OP vec as_vec(bits b) { return (vec)b; }
OP bits less(vec a, vec b) { return (bits)(a < b); }
OP bits at_most(vec a, vec b) { return (bits)(a <= b); }
OP bits differs(vec a, vec b) { return (bits)(a != b); }
OP bits unequal(bits a, bits b) { return (bits)(a != b); }
OP bits before(bits a, bits b) { return (bits)((signed_bits)a < (signed_bits)b); }
OP void prefetch(const char *at) { __builtin_prefetch(at); }

OP vec load(const char *at, int single) {
    vec v;
    floats f;
    if (single) {
        memcpy(&f, at, sizeof f);
        return __builtin_convertvector(f, vec);
    }
    memcpy(&v, at, sizeof v);
    return v;
}

#if defined(X86)
OP vec vec_sqrt(vec v) { return X86(sqrt_pd)(v); }
OP bits low_product(bits a, bits b) { return (bits)X86(mul_epu32)((native_bits)a, (native_bits)b); }
#else
OP vec vec_sqrt(vec v) { return (vec){sqrt(v[0]), sqrt(v[1])}; }
OP bits low_product(bits a, bits b) { return (a & 0xffffffffu) * (b & 0xffffffffu); }
#endif

#if LANES == 8
OP int any_lane(bits mask) { return _mm512_test_epi64_mask((__m512i)mask, (__m512i)mask) != 0; }
#elif defined(X86)
OP int any_lane(bits mask) { return X86(movemask_pd)((vec)mask) != 0; }
#else
OP int any_lane(bits mask) { return (mask[0] | mask[1]) != 0; }
#endif

/* Keeps an operand in a register. x86 compilers would load it again in each of its multiply-adds. */
OP vec held(vec v) {
#if defined(X86)
    __asm__("" : "+v"(v));
#endif
    return v;
}

#if !HAS_FMA
OP vec vec_mul_add(vec a, vec b, vec c) { return a * b + c; }
#elif defined(X86)
OP vec vec_mul_add(vec a, vec b, vec c) { return X86(fmadd_pd)(a, b, c); }
#else
#include <arm_neon.h>
OP vec vec_mul_add(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
#endif

/* a * b, but 0 where b is 0, whatever a holds. */
#if LANES == 8
OP vec weigh(vec a, vec b) { return _mm512_maskz_mul_pd(_mm512_cmp_pd_mask(b, splat(0), _CMP_NEQ_UQ), a, b); }
#else
OP vec weigh(vec a, vec b) { return (vec)((bits)(a * b) & differs(b, splat(0))); }
#endif

/* Lanes move up by 1, 2 or 4 and zeros come in; or trade places at that distance. */
#define UP1(l) (l < 1 ? LANES : l - 1)
#define UP2(l) (l < 2 ? LANES : l - 2)
#define UP4(l) (l < 4 ? LANES : l - 4)
#define SWAP1(l) (l ^ 1)
#define SWAP2(l) ((l ^ 2) % LANES)
#define SWAP4(l) ((l ^ 4) % LANES)
#define LAST(l) (LANES - 1)
OP vec slide(vec v, int by) {
    vec zero = splat(0);
    return by == 1 ? SHUFFLE(v, zero, UP1) : by == 2 ? SHUFFLE(v, zero, UP2) : SHUFFLE(v, zero, UP4);
}
OP vec last_lane(vec v) { return SHUFFLE(v, v, LAST); }
OP double total(vec v) {
    if (LANES > 4) v += SHUFFLE(v, v, SWAP4);
    if (LANES > 2) v += SHUFFLE(v, v, SWAP2);
    return (v + SHUFFLE(v, v, SWAP1))[0];
}

/* One level of summing several vectors at once: lanes with bit `d` set take b's pairs, the others a's. */
#define OWN(l, d) (l & d ? LANES + l : l)
#define OTHER(l, d) ((l & d ? LANES : 0) + (l ^ d) % LANES)
#define OWN1(l) OWN(l, 1)
#define OWN2(l) OWN(l, 2)
#define OWN4(l) OWN(l, 4)
#define OTHER1(l) OTHER(l, 1)
#define OTHER2(l) OTHER(l, 2)
#define OTHER4(l) OTHER(l, 4)
OP vec fold(vec a, vec b, int d) {
    if (d == 1) return SHUFFLE(a, b, OWN1) + SHUFFLE(a, b, OTHER1);
    return d == 2 ? SHUFFLE(a, b, OWN2) + SHUFFLE(a, b, OTHER2) : SHUFFLE(a, b, OWN4) + SHUFFLE(a, b, OTHER4);
}

/* Transposing loads: lane l of out[j] is the j-th number at base + offset[l]. */
OP double number_at(const char *at, int single) {
    double d;
    float f;
    return single ? (memcpy(&f, at, 4), f) : (memcpy(&d, at, 8), d);
}
#define ROW(l) (base + offset[l])
#define NUMBER(l) number_at(ROW(l), single)
OP vec gather(const char *base, const int64_t *offset, int single) { return (vec){EACH(NUMBER)}; }

#if LANES > 2
OP __m128d pair_at(const char *at, int single) {
    return single ? _mm_cvtps_pd((__m128)_mm_loadl_epi64((const __m128i *)at)) : _mm_loadu_pd((const double *)at);
}
#define PAIRS(l) _mm256_set_m128d(pair_at(ROW(l + 2), single), pair_at(ROW(l), single))
#define JOIN(low, high) _mm512_insertf64x4(_mm512_castpd256_pd512(low), high, 1)
#endif

OP void gather2(const char *base, const int64_t *offset, int single, vec *out) {
#if LANES == 8
    vec even = JOIN(PAIRS(0), PAIRS(4)), odd = JOIN(PAIRS(1), PAIRS(5));
#elif LANES == 4
    vec even = PAIRS(0), odd = PAIRS(1);
#else
    vec even = load(ROW(0), single), odd = load(ROW(1), single);
#endif
#define FIRSTS(l) (l & 1 ? LANES + l - 1 : l)
#define SECONDS(l) (l & 1 ? LANES + l : l + 1)
    out[0] = SHUFFLE(even, odd, FIRSTS);
    out[1] = SHUFFLE(even, odd, SECONDS);
}

OP void gather4(const char *base, const int64_t *offset, int single, vec *out) {
#if LANES == 8
#define QUADS(l) (single ? (vec)_mm512_cvtps_pd(_mm256_loadu2_m128((const float *)ROW(l + 2), (const float *)ROW(l))) \
                         : (vec)JOIN(_mm256_loadu_pd((const double *)ROW(l)), _mm256_loadu_pd((const double *)ROW(l + 2))))
    vec a = QUADS(0), b = QUADS(1), c = QUADS(4), d = QUADS(5);
    vec e = SHUFFLE(a, b, FIRSTS), f = SHUFFLE(a, b, SECONDS), g = SHUFFLE(c, d, FIRSTS), h = SHUFFLE(c, d, SECONDS);
    out[0] = _mm512_shuffle_f64x2(e, g, 0x88);
    out[1] = _mm512_shuffle_f64x2(f, h, 0x88);
    out[2] = _mm512_shuffle_f64x2(e, g, 0xdd);
    out[3] = _mm512_shuffle_f64x2(f, h, 0xdd);
#else
    gather2(base, offset, single, out);
    gather2(base + (single ? 8 : 16), offset, single, out + 2);
#endif
}

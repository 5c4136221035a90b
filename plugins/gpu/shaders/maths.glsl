/* The parts of C's library that GLSL lacks, or for which Vulkan promises too little. */

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)
#define as_float(bits) uintBitsToFloat(bits)
#define as_uint(value) floatBitsToUint(value)
#define fabs abs
#define fmax max
#define fmin min

float half_to_float(uint bits) {
    return unpackHalf2x16(bits).x;
}

/* Shifts right by 1 to 31 places, rounding to the nearest and ties to even. */
uint shift_rounding(uint bits, uint places) {
    return (bits + (1u << places - 1) - 1 + (bits >> places & 1)) >> places;
}

/* packHalf2x16() may round towards zero. */
uint float_to_half(float value) {
    uint bits = as_uint(value) & 0x7fffffffu, exponent = bits >> 23;
    uint narrow = bits > 0x7f800000u ? 0x7e00u
                  : exponent > 112   ? min(shift_rounding(bits - (112u << 23), 13), 0x7c00u)
                                     : shift_rounding(bits & 0x7fffffu | 0x800000u, min(126 - exponent, 25u));
    return narrow | as_uint(value) >> 16 & 0x8000u;
}

/* Correctly rounded among normal numbers, by long division. The device's own may be off by 2.5 of the last place. */
float quotient(float dividend, float divisor) {
    uint a = as_uint(dividend), b = as_uint(divisor), above = a >> 23 & 255, below = b >> 23 & 255;
    uint rest = a & 0x7fffffu | 0x800000u, whole = b & 0x7fffffu | 0x800000u, digits = 0;
    uint exponent = above - below + 127 - uint(rest < whole);
    if (above - 1 > 253 || below - 1 > 253 || exponent - 1 > 253)
        return dividend / divisor;
    rest <<= uint(rest < whole);
    ROLLED for (uint i = 0; i < 25; i++) {
        digits = 2 * digits + uint(rest >= whole);
        rest = 2 * (rest >= whole ? rest - whole : rest);
    }
    /* No quotient lies halfway between two floats. */
    return as_float(((exponent - 1 << 23) + (digits + 1 >> 1)) | (a ^ b) & 0x80000000u);
}

float round_away(float x) {
    precise float whole = trunc(x), rest = x - whole;
    return abs(rest) >= 0.5 ? whole + sign(x) : whole;
}

/* What an angle below 2^32 has beyond its whole turns, in 2^32ths of a turn. The factor is 2^64 / 2pi. */
uint turn_of(float angle) {
    uint bits = as_uint(angle);
    ulong mantissa = bits & 0x7fffffu | 0x800000u;
    ulong turns = mantissa * 0x28be60dbul + (mantissa * 0x9391054aul >> 32);
    int exponent = int(bits >> 23 & 255) - 150;
    uint turn = uint(exponent > 0 ? turns << min(exponent, 63) : turns >> min(-exponent, 63));
    return angle < 0 ? 0 - turn : turn;
}

/* sin() is defined only up to pi, and there to 11 bits. This is Taylor's series over a quarter turn each way. */
float sine_of(uint turn) {
    float x = float(int(turn + 0x40000000u > 0x80000000u ? 0x80000000u - turn : turn)) * 1.46291808e-9, s = x * x;
    return x * (1 - s * (1. / 6 - s * (1. / 120 - s * (1. / 5040 - s * (1. / 362880 - s * (1. / 39916800))))));
}

/* tanh() is often a ratio of exponentials, which overflows for large numbers and cancels for small ones. */
float hyperbolic_tangent(float x) {
    float s = x * x;
    return s < 0.0625 ? x * (1 - s * (1. / 3 - s * (2. / 15 - s * (17. / 315 - s * (62. / 2835)))))
                      : sign(x) * (1 - 2 / (exp(min(2 * abs(x), 80.)) + 1));
}

/* For 0 to 1, as twice the inverse hyperbolic tangent of x / (2 + x). */
float log1p(float x) {
    float y = x / (2 + x), s = y * y;
    return 2 * y * (1 + s * (1. / 3 + s * (1. / 5 + s * (1. / 7 + s * (1. / 9 + s * (1. / 11 + s * (1. / 13)))))));
}

/* Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7. */
float erf(float x) {
    float t = 1 / (1 + 0.3275911 * abs(x));
    float series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return sign(x) * (1 - series * exp(-x * x));
}

#define round round_away
#define tanh hyperbolic_tangent
#define sin(angle) sine_of(turn_of(angle))
#define cos(angle) sine_of(turn_of(angle) + 0x40000000u)

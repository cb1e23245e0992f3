// Sines, cosines and tangents that are right for large angles too.
#ifndef ULNA_OS_TRIGONOMETRY_H
#define ULNA_OS_TRIGONOMETRY_H

#include <math.h>

#ifdef _WIN32

// mingw-w64's own reduce an angle by the x87's short value of pi. So these call the system's C
// library, through the program's table of imports.
#define ULNA_IMPORTED(type, name)                                                                  \
    extern type (*ulna_imported_##name)(type) __asm__("__imp_" #name);                             \
    static inline type ulna_##name(type angle) {                                                   \
        return ulna_imported_##name(angle);                                                        \
    }

ULNA_IMPORTED(double, sin)
ULNA_IMPORTED(double, cos)
ULNA_IMPORTED(double, tan)
ULNA_IMPORTED(float, sinf)
ULNA_IMPORTED(float, cosf)
ULNA_IMPORTED(float, tanf)

#else

#define ulna_sin sin
#define ulna_cos cos
#define ulna_tan tan
#define ulna_sinf sinf
#define ulna_cosf cosf
#define ulna_tanf tanf

#endif

#endif

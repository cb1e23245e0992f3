# Cross-compiles with Debian's compiler for `triplet`, and runs tests under `emulator`. Libraries for
# the target come from multiarch packages such as libcmocka-dev:arm64.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${triplet}-gcc)
set(CMAKE_LIBRARY_ARCHITECTURE ${triplet})
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/${triplet}/pkgconfig:/usr/share/pkgconfig)

set(CMAKE_CROSSCOMPILING_EMULATOR ${emulator})
# The loader must match the C library, which is multiarch's whenever that is installed.
if(NOT EXISTS /lib/${triplet}/libc.so.6)
  list(APPEND CMAKE_CROSSCOMPILING_EMULATOR -L /usr/${triplet})
endif()

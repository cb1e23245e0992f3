# A toolchain file for 64-bit Arm Linux.
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(triplet aarch64-linux-gnu)
set(emulator qemu-aarch64 -cpu max,sve=off) # Ulna has no SVE kernels, and the C library's are slow
include(${CMAKE_CURRENT_LIST_DIR}/debian-cross.cmake)

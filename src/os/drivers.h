// Where each system has OpenCL, in the order to try: names for ulna_library_search().
#ifndef ULNA_OS_DRIVERS_H
#define ULNA_OS_DRIVERS_H

#if defined(_WIN32)

#define ULNA_OPENCL_LIBRARIES "OpenCL.dll"

#elif defined(__APPLE__)

// No such file is there, but the loader has it in its cache.
#define ULNA_OPENCL_LIBRARIES "/System/Library/Frameworks/OpenCL.framework/OpenCL"

#elif defined(__ANDROID__)

#ifdef __LP64__
#define ULNA_VENDOR_FOLDER "/vendor/lib64/"
#else
#define ULNA_VENDOR_FOLDER "/vendor/lib/"
#endif

// An app may open what the vendor lists as public, by name. A program in a shell needs the path.
#define ULNA_OPENCL_LIBRARIES                                                                      \
    "libOpenCL.so", "libGLES_mali.so", "libmali.so", "libPVROCL.so",                               \
        (ULNA_VENDOR_FOLDER "libOpenCL.so"), (ULNA_VENDOR_FOLDER "egl/libGLES_mali.so"),           \
        (ULNA_VENDOR_FOLDER "libPVROCL.so")

#else

// Khronos's loader, then the names under which boards with a Mali have their driver.
#define ULNA_OPENCL_LIBRARIES "libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so"

#endif

#endif

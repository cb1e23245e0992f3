# find_package(ulna) gives the targets ulna::ulna, which is shared, and ulna::ulna_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/ulna-targets.cmake)

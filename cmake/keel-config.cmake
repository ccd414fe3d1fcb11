# find_package(keel) gives the shared libraries keel::keel and keel::app, and the static ones
# keel::static and keel::app_static; and keel::mpi if it was built.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(ZLIB)
list(PREPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_dependency(Jansson)
find_dependency(PCRE2)
find_dependency(Utf8proc)
list(POP_FRONT CMAKE_MODULE_PATH)
include(${CMAKE_CURRENT_LIST_DIR}/keel-targets.cmake)

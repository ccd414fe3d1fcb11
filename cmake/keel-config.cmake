# find_package(keel) gives the shared libraries keel::keel and keel::app, and the static ones
# keel::static and keel::app_static; and keel::data, keel::data_static and keel::mpi if they were built.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(ZLIB)
include(${CMAKE_CURRENT_LIST_DIR}/keel-dependencies.cmake)
if(keel_missing)
  set(keel_FOUND FALSE)
  set(keel_NOT_FOUND_MESSAGE "keel needs the development files of ${keel_missing}")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/keel-targets.cmake)

# Only a program that links keel::data_static needs these to be found.
find_package(PkgConfig QUIET)
if(TARGET keel::data_static AND PKG_CONFIG_FOUND)
  pkg_check_modules(keel_data QUIET IMPORTED_TARGET ${keel_data_packages})
endif()

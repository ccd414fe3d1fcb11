# libkeel-mpi, as keel::mpi, where MPI is installed. It is the only code that links MPI, and needs
# no libkeel, so that a program with the static library can load it.
find_package(MPI COMPONENTS C)
if(NOT MPI_FOUND)
  message(STATUS "keel: libkeel-mpi is left out, so keel will not run under mpirun")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/mpi/*.c)
add_library(keel_mpi SHARED ${sources})
keel_configure(keel_mpi)
target_link_libraries(keel_mpi PRIVATE MPI::MPI_C keel_base_archive)
set_target_properties(keel_mpi PROPERTIES OUTPUT_NAME keel-mpi EXPORT_NAME mpi
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH_USE_LINK_PATH ON)
add_library(keel::mpi ALIAS keel_mpi)

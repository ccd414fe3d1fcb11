# libkeel-data, shared as keel::data and static as keel::data_static.
find_package(PkgConfig REQUIRED)
pkg_check_modules(keel_data REQUIRED IMPORTED_TARGET GLOBAL ${keel_data_packages})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/data/*.c)
keel_add_client_library(data SOURCES ${sources} LINKS PkgConfig::keel_data)

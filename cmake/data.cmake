# libkeel-data, as keel::data_static.
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(NETTLE REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(UCHARDET REQUIRED IMPORTED_TARGET uchardet)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/data/*.c)
add_library(keel_data_static STATIC ${sources})
keel_configure(keel_data_static)
target_link_libraries(keel_data_static PUBLIC keel::app_static Jansson::Jansson PNG::PNG JPEG::JPEG
  PkgConfig::ZIP PkgConfig::UCHARDET PkgConfig::NETTLE PkgConfig::CURL)
add_library(keel::data_static ALIAS keel_data_static)

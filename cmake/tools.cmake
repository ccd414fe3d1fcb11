# The programs. keel and keel-bench link the static library, so they run from any folder.
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(NETTLE REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(UCHARDET REQUIRED IMPORTED_TARGET uchardet)
pkg_check_modules(CURL REQUIRED libcurl)

# Both programs fetch from the hub. Of libcurl they take only the header, and load it when they need it.
file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/cli/hub/*.c)
add_library(keel_hub OBJECT ${sources})
keel_configure(keel_hub)
target_include_directories(keel_hub PUBLIC ${keel_SOURCE_DIR}/cli)
target_include_directories(keel_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_link_libraries(keel_hub PUBLIC Jansson::Jansson PkgConfig::NETTLE ${CMAKE_DL_LIBS})

# All of the command but its main function, which lets the fuzz targets call its parsers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/cli/*.c)
list(FILTER sources EXCLUDE REGEX "/cli/(hub/[^/]*|main[.]c)$")
add_library(keel_commands OBJECT ${sources})
keel_configure(keel_commands)
target_link_libraries(keel_commands PUBLIC keel::app_static keel_hub PNG::PNG JPEG::JPEG
  PkgConfig::ZIP PkgConfig::UCHARDET SQLite::SQLite3 PCRE2::8BIT)

add_executable(keel_cli ${keel_SOURCE_DIR}/cli/main.c)
keel_configure(keel_cli)
# Under a launcher they load libkeel-mpi, which these paths lead to.
file(RELATIVE_PATH bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(keel_cli PROPERTIES
  OUTPUT_NAME keel BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN/${bindir_to_libdir})
target_link_libraries(keel_cli PRIVATE keel_commands keel_hub)

file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/bench/*.c)
add_executable(keel-bench ${sources})
keel_configure(keel-bench)
set_target_properties(keel-bench PROPERTIES BUILD_RPATH $ORIGIN)
target_link_libraries(keel-bench PRIVATE keel::app_static keel_hub)

file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/examples/*.c)
if(NOT TARGET keel_mpi)
  list(FILTER sources EXCLUDE REGEX "/ranks.c$")
endif()
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  keel_configure(example_${name})
  target_link_libraries(example_${name} PRIVATE keel::app $<TARGET_NAME_IF_EXISTS:keel_mpi> m)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${keel_BINARY_DIR}/examples)
endforeach()

# libkeel, shared as keel::keel and static as keel::static, from one set of objects.
set(kernels ${keel_SOURCE_DIR}/src/devices/cpu/kernels)
include(${keel_SOURCE_DIR}/cmake/templates.cmake)
set(sources ${kernels}/integer.c ${kernels}/f64.c ${kernels}/scalar.c
  ${kernels}/quantized/scalar.c ${template_source})
foreach(folder tensor graph graph/passes ops autograd devices devices/cpu devices/gpu devices/cuda
               devices/opencl nn formats features loaders text text/jinja text/schema models
               encoders observe runs train generate)
  file(GLOB found CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/${folder}/*.c)
  list(APPEND sources ${found})
endforeach()

# Only these files get an instruction set's flags, and the choice between them is made at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  set(avx512bf16 ${avx512} -mavx512bf16)
  foreach(isa avx2 avx512 avx512bf16)
    list(PREPEND sources ${kernels}/${isa}.c)
    set_source_files_properties(${kernels}/${isa}.c PROPERTIES COMPILE_OPTIONS "${${isa}}")
  endforeach()
  set(vnni ${avx512} -mavx512vnni)
  foreach(isa avx2 vnni)
    list(PREPEND sources ${kernels}/quantized/${isa}.c)
    set_source_files_properties(${kernels}/quantized/${isa}.c PROPERTIES COMPILE_OPTIONS "${${isa}}")
  endforeach()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(PREPEND sources ${kernels}/neon.c ${kernels}/quantized/neon.c ${kernels}/quantized/neon_dot.c)
  set_source_files_properties(${kernels}/quantized/neon_dot.c PROPERTIES
    COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  # gcc would move a tile's loads to its start, and spill its sums.
  set_property(SOURCE ${kernels}/quantized/neon.c ${kernels}/quantized/neon_dot.c
    APPEND PROPERTY COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

# With every check inline, the unrolled kernels take minutes to compile. UBSan still sees their
# source, in the scalar build.
if(KEEL_SANITIZE MATCHES address AND CMAKE_C_COMPILER_ID STREQUAL Clang)
  foreach(isa avx2 avx512 avx512bf16 neon f64 quantized/avx2 quantized/vnni quantized/neon
              quantized/neon_dot)
    set_property(SOURCE ${kernels}/${isa}.c APPEND PROPERTY COMPILE_OPTIONS
      -fno-sanitize=undefined -fno-sanitize-address-use-after-scope)
  endforeach()
  set_property(SOURCE ${kernels}/avx512.c ${kernels}/avx512bf16.c ${kernels}/quantized/vnni.c
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize-address-outline-instrumentation)
endif()

# A sanitized build is for this machine's tests, so kernels that it cannot run get empty tables.
if(KEEL_SANITIZE AND DEFINED avx512 AND NOT CMAKE_CROSSCOMPILING)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX " avx512f" LIMIT_COUNT 1)
  if(NOT has_avx512)
    list(REMOVE_ITEM sources ${kernels}/avx512.c ${kernels}/avx512bf16.c ${kernels}/quantized/vnni.c)
    file(CONFIGURE OUTPUT ${keel_BINARY_DIR}/no_avx512.c CONTENT [[
#include "devices/cpu/kernels.h"
#include "devices/cpu/quantized.h"
const keel_kernels keel_kernels_avx512 = {0}, keel_kernels_avx512bf16 = {0};
const keel_quantized_loops keel_quantized_vnni[KEEL_BLOCK_FORMATS] = {0};
]])
    list(APPEND sources ${keel_BINARY_DIR}/no_avx512.c)
  endif()
endif()

# What needs no context. The shared libkeel hides it, so each other library takes what it uses of
# keel_base_archive as a hidden copy.
file(GLOB base CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/base/*.c ${keel_SOURCE_DIR}/src/os/*.c)
file(GLOB dates CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/features/date*.c)
list(APPEND base ${dates})
foreach(name features/categories features/cell features/ngrams features/picture features/resize features/spelling
             formats/npy_header formats/run_files)
  list(APPEND base ${keel_SOURCE_DIR}/src/${name}.c)
endforeach()
list(REMOVE_ITEM sources ${base})
add_library(keel_base OBJECT ${base})
add_library(keel_base_archive STATIC $<TARGET_OBJECTS:keel_base>)
target_link_libraries(keel_base_archive INTERFACE ZLIB::ZLIB Jansson::Jansson Utf8proc::Utf8proc
  Threads::Threads m ${CMAKE_DL_LIBS})
add_library(keel_objects OBJECT ${sources})
foreach(target keel_base keel_objects)
  keel_configure(${target})
  target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  target_include_directories(${target} SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ZLIB::ZLIB Jansson::Jansson PCRE2::8BIT Utf8proc::Utf8proc)
endforeach()

add_library(keel_shared SHARED $<TARGET_OBJECTS:keel_objects> $<TARGET_OBJECTS:keel_base>)
add_library(keel_static STATIC $<TARGET_OBJECTS:keel_objects> $<TARGET_OBJECTS:keel_base>)
foreach(target keel_shared keel_static)
  keel_configure(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME keel)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${keel_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE ZLIB::ZLIB Jansson::Jansson PCRE2::8BIT Utf8proc::Utf8proc
    Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(keel_shared PROPERTIES
  EXPORT_NAME keel VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(keel_static PROPERTIES EXPORT_NAME static)
configure_file(${keel_SOURCE_DIR}/cmake/private.map.in private.map @ONLY)
target_link_options(keel_shared PRIVATE
  LINKER:-Bsymbolic-functions LINKER:--version-script=${keel_BINARY_DIR}/private.map)
# Packed relocations need binutils 2.38 to link, and glibc 2.36 to load.
if(NOT CMAKE_CROSSCOMPILING)
  include(CheckCSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -pie LINKER:--fatal-warnings,-z,pack-relative-relocs)
  set(CMAKE_REQUIRED_FLAGS -fPIE)
  check_c_source_runs("int one, *volatile p = &one; int main(void) { return p != &one; }" KEEL_PACKS_RELOCATIONS)
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
  unset(CMAKE_REQUIRED_FLAGS)
endif()
if(KEEL_PACKS_RELOCATIONS)
  target_link_options(keel_shared PRIVATE LINKER:-z,pack-relative-relocs)
endif()
add_library(keel::keel ALIAS keel_shared)
add_library(keel::static ALIAS keel_static)

# Each FOLDER/NAME_test.c is one program, and one test named FOLDER/NAME.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_path(CMOCKA_INCLUDE_FOLDER cmocka.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${sources})
keel_configure(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_FOLDER} ${DLPACK_INCLUDE_DIR})
target_compile_definitions(test_support PUBLIC
  KEEL_SOURCE_FOLDER="${keel_SOURCE_DIR}" KEEL_BUILD_FOLDER="${keel_BINARY_DIR}")
string(REPLACE "," "+" sanitizers "${KEEL_SANITIZE}") # a comma would split the expression below
target_compile_definitions(test_support PUBLIC SANITIZED=$<BOOL:${sanitizers}>)
target_link_libraries(test_support PUBLIC keel::static ${CMOCKA_LIBRARY} ZLIB::ZLIB Jansson::Jansson
  PCRE2::8BIT Threads::Threads m)

# These also run under ThreadSanitizer.
set(threaded encoders/sharing base/pool devices/threads ops/search reliability/contexts runs/sharing train/ranks
  train/shards)
add_custom_target(threaded_tests)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
if(NOT KEEL_BUILD_TOOLS)
  list(FILTER sources EXCLUDE REGEX "^(cli|data|gpu)/")
endif()
# The drivers leak, and are not built for the sanitizers; one test is enough to check keel's side.
if(KEEL_SANITIZE)
  list(FILTER sources EXCLUDE REGEX "^gpu/[^d]")
endif()
# MPI is not built for them either; train/ranks checks keel's side, over threads.
if(KEEL_SANITIZE OR NOT TARGET keel_mpi)
  list(FILTER sources EXCLUDE REGEX "^(mpi/|gpu/ranks)")
endif()
if(KEEL_SANITIZE)
  list(FILTER sources EXCLUDE REGEX "^cli/examples")
endif()
# Emulation is slow, and these hold nothing that depends on the processor.
if(CMAKE_CROSSCOMPILING)
  list(FILTER sources EXCLUDE REGEX "^(graph/passes|reliability/|train/(ranks|shards))")
endif()
foreach(source ${sources})
  string(REPLACE "_test.c" "" name ${source})
  string(REPLACE "/" "_" target "test_${name}")
  add_executable(${target} ${source})
  keel_configure(${target})
  target_link_libraries(${target} PRIVATE test_support)
  if(name MATCHES "^data/")
    target_link_libraries(${target} PRIVATE keel::data_static)
  endif()
  # Only the tests of arithmetic spend time in loops of their own.
  if(NOT name MATCHES "^(devices|nn|ops)/")
    target_compile_options(${target} PRIVATE $<IF:$<BOOL:${sanitizers}>,-O0,$<${keel_is_release}:-O2>>)
  endif()
  add_test(NAME ${name} COMMAND ${target})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  if(name IN_LIST threaded)
    set_tests_properties(${name} PROPERTIES LABELS threads)
    add_dependencies(threaded_tests ${target})
  endif()
endforeach()

foreach(name pwrite fsync rename renameat linkat unlinkat stat)
  target_link_options(test_io_saving PRIVATE LINKER:--wrap=${name})
endforeach()

if(TARGET test_mpi_link)
  target_link_libraries(test_mpi_link PRIVATE keel::mpi MPI::MPI_C)
  set_tests_properties(mpi/link mpi/train mpi/faults PROPERTIES LABELS mpi)
endif()

if(KEEL_BUILD_TOOLS)
  include(cli/tests.cmake)
  include(fuzz/tests.cmake)
  include(gpu/tests.cmake)

  add_library(failing_writes MODULE support/failing_writes/shim.c)
  target_compile_definitions(failing_writes PRIVATE _GNU_SOURCE)

  file(GLOB scripts CONFIGURE_DEPENDS peers/*_test.py)
  # Python cannot load a sanitized library, and tests/fuzz has the readers that the others use.
  if(KEEL_SANITIZE)
    list(FILTER scripts INCLUDE REGEX "/(hub|images|pixels|viewers)_test.py$")
  endif()
  # Importing PyTorch and transformers takes longer than most of the tests that use them.
  if(KEEL_SHARE_IMPORTS)
    foreach(script ${scripts})
      file(STRINGS ${script} imports REGEX "^(import torch|from (library|models) import)")
      if(imports)
        list(APPEND sharing ${script})
      endif()
    endforeach()
    list(REMOVE_ITEM scripts ${sharing})
    add_test(NAME peers/together
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/peers/run ${keel_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/peers/together.py ${sharing})
    set_tests_properties(peers/together PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 COST 2000)
  endif()
  foreach(script ${scripts})
    string(REGEX REPLACE ".*/(.*)_test.py" "peers/\\1" name ${script})
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/peers/run ${keel_BINARY_DIR} ${script})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
  endforeach()
endif()

include(project/tests.cmake)

if(KEEL_NO_SKIPS)
  get_directory_property(names TESTS)
  set_tests_properties(${names} PROPERTIES
    FAIL_REGULAR_EXPRESSION "skipped for want of" SKIP_RETURN_CODE -1)
  if(KEEL_BUILD_TOOLS AND NOT KEEL_SANITIZE AND NOT TEST gpu/mock-nccl)
    message(FATAL_ERROR "KEEL_NO_SKIPS: the tests of ranks and of CUDA need MPI and OpenCL's headers")
  endif()
endif()

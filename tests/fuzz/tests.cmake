# The fuzz targets, in two programs: keel-fuzz under libFuzzer, and the test that replays their inputs.
file(GLOB sources CONFIGURE_DEPENDS fuzz/targets/*.c)
add_library(fuzz_targets OBJECT fuzz/files.c fuzz/harness.c fuzz/loaders.c fuzz/reports.c
  fuzz/system.c ${sources} ${keel_SOURCE_DIR}/cli/main.c)
set_source_files_properties(${keel_SOURCE_DIR}/cli/main.c PROPERTIES
  COMPILE_OPTIONS "-Dmain=fuzz_keel_main;-Wno-missing-prototypes")
keel_configure(fuzz_targets)
target_include_directories(fuzz_targets PUBLIC fuzz)
target_link_libraries(fuzz_targets PUBLIC keel_commands ZLIB::ZLIB)
foreach(name keel_system_allocate keel_system_release keel_usable_cores
             keel_read_process keel_list_processes keel_read_owner usleep)
  target_link_options(fuzz_targets INTERFACE LINKER:--wrap=${name})
endforeach()

function(add_fuzz_program name source)
  add_executable(${name} ${source})
  keel_configure(${name})
  target_link_libraries(${name} PRIVATE fuzz_targets keel_commands)
endfunction()

add_fuzz_program(test_fuzz_replay fuzz/replay.c)
add_test(NAME fuzz/replay COMMAND test_fuzz_replay WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR})

foreach(name limits unpacking)
  add_executable(test_fuzz_${name} fuzz/${name}.c fuzz/capped.c)
  keel_configure(test_fuzz_${name})
  target_link_libraries(test_fuzz_${name} PRIVATE test_support PkgConfig::keel_data)
  add_dependencies(test_fuzz_${name} keel_cli)
  add_test(NAME fuzz/${name} COMMAND test_fuzz_${name})
endforeach()
set_tests_properties(fuzz/replay fuzz/limits fuzz/unpacking PROPERTIES TIMEOUT 600)

if(KEEL_SANITIZE MATCHES fuzzer)
  add_fuzz_program(keel-fuzz fuzz/fuzzer.c)
  target_link_options(keel-fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(keel-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${keel_BINARY_DIR})
else()
  # Nothing links it here, but the compiler's warnings and clang-tidy still see it.
  add_library(fuzz_entry_points OBJECT fuzz/fuzzer.c)
  keel_configure(fuzz_entry_points)
endif()

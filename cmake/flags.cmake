# The settings that every target of keel's own gets.
function(keel_configure target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
    C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${keel_SOURCE_DIR}/include ${keel_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  # The compiler may not fuse a * b + c on its own: the bits would then depend on it.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-math-errno
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wvla -Wundef
    -Wstrict-prototypes -Wmissing-prototypes
    -Wno-unused-parameter -Wno-format-nonliteral -Wno-missing-field-initializers
    $<$<BOOL:${KEEL_WARNINGS_AS_ERRORS}>:-Werror>
    # A parent project that sets no build type should still get fast kernels.
    $<$<CONFIG:>:-O3>)
  if(KEEL_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${KEEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${KEEL_SANITIZE})
  endif()
endfunction()

# The fuzzers learn nothing from the paths through a kernel, and counting them takes minutes to compile.
if(KEEL_SANITIZE MATCHES fuzzer)
  file(GLOB_RECURSE kernel_sources ${keel_SOURCE_DIR}/src/devices/cpu/kernels/*.c)
  set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_FLAGS -fno-sanitize=fuzzer-no-link)
endif()

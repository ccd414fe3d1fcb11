# How hard each file is optimized. Release's -O3 is kept for the loops over elements; elsewhere it
# only makes the library larger and the build longer.

# Sets a level for the files that match patterns, where a condition holds.
function(keel_optimize level condition)
  list(TRANSFORM ARGN PREPEND ${keel_SOURCE_DIR}/)
  file(GLOB_RECURSE files ${ARGN})
  set_property(SOURCE ${files} APPEND PROPERTY COMPILE_OPTIONS $<${condition}:${level}>)
endfunction()

set(keel_is_release $<OR:$<CONFIG:Release>,$<CONFIG:>>)

# What runs for each op, token or cell, with no loop that vectors would speed up.
set(keel_warm src/tensor/*.c src/graph/*.c src/ops/*.c src/autograd/*.c src/nn/*.c src/os/*.c
  src/devices/gpu/*.c src/devices/cuda/*.c src/devices/opencl/*.c src/text/*.c src/formats/*.c
  src/data/workbook/*.c
  src/features/date*.c src/train/*.c src/generate/*.c src/app/*.c src/data/hub/*.c cli/*.c)

# What runs once for a model, a pattern, a file or a report.
set(keel_cold src/models/*.c src/encoders/*.c src/observe/*.c src/runs/*.c src/text/jinja/*.c
  src/data/judging/*.c)
foreach(name
    text/chat_template text/conversation text/format_1 text/frames text/pipeline
    text/gguf_* text/oniguruma text/pattern
    text/tokenizer_* text/usual_steps
    text/schema/compile text/schema/disjoint text/schema/document text/schema/expand
    text/schema/formats text/schema/keywords text/schema/forms text/schema/local
    formats/dictionary formats/dlpack formats/gguf_* formats/npy_header formats/run_files
    formats/safetensors_* formats/shards_write formats/state
    generate/adapter generate/chat generate/folder generate/generation_config generate/gguf_file
    features/picture_tensor features/preprocessor features/read_features
    train/linear_fit nn/folding
    graph/diagnose graph/inspect graph/report graph/summary os/cgroup os/hub_cache)
  list(APPEND keel_cold src/${name}.c)
endforeach()

# The last level on a command line holds.
keel_optimize(-O2 ${keel_is_release} ${keel_warm})
keel_optimize(-Os ${keel_is_release} ${keel_cold})
keel_optimize(-O3 ${keel_is_release} src/train/lbfgs.c src/tensor/dtype.c src/tensor/blocks.c src/generate/sampling.c
  src/generate/logits_processors.c src/text/constraint.c src/text/token_index.c src/text/dfa.c
  src/text/schema/machine.c src/text/schema/reading.c src/text/schema/spelling.c)

# Optimizing is most of a sanitized build's time, and little of its tests' time is spent in these.
if(KEEL_SANITIZE AND NOT KEEL_SANITIZE MATCHES fuzzer)
  keel_optimize(-O0 1 ${keel_cold} src/devices/gpu/*.c src/devices/cuda/*.c src/devices/opencl/*.c
    src/generate/*.c src/train/*.c src/app/*.c src/data/hub/*.c cli/*.c bench/*.c examples/*.c)
endif()
if(KEEL_SANITIZE STREQUAL thread)
  keel_optimize(-O0 1 src/text/*.c src/formats/*.c src/features/*.c src/ops/*.c src/nn/*.c)
endif()

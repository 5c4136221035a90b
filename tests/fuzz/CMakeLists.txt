option(TENON_FUZZ "Build the fuzzer, which takes clang, and a runtime with low limits that is of no other use" OFF)

# The targets reach inside the runtime and the server, so they take their objects.
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
get_target_property(parts tenon LINK_LIBRARIES)
add_library(fuzz-targets OBJECT
    checks.c files.c fixtures.c input.c target_grammars.c target_models.c target_replies.c target_requests.c
    target_state.c target_templates.c target_tokenizers.c targets.c walk.c)
target_sources(fuzz-targets INTERFACE "$<FILTER:$<TARGET_OBJECTS:tenon-command>,EXCLUDE,/main\\.c\\.o$>")
target_link_libraries(fuzz-targets PUBLIC ${parts} PkgConfig::EDIT PkgConfig::MICROHTTPD)
target_link_options(fuzz-targets INTERFACE LINKER:--wrap=mmap,--wrap=munmap)

tenon_test_program(fuzz-replay replay.c fuzz-targets)

# Without TENON_FUZZ it is not built, but the linters learn its flags.
tenon_test_program(fuzzer mutator.c fuzz-targets)
set_target_properties(fuzzer PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(fuzzer tenon-reference)

if(TENON_FUZZ)
    target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
    foreach(part chat engine formats grammar jinja memory models sampling tokenizer command)
        target_compile_options(tenon-${part} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
    target_compile_definitions(tenon-grammar PRIVATE TN__FUZZING)
    target_compile_definitions(tenon-jinja PRIVATE TN__FUZZING)
endif()

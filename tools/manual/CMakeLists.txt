option(TENON_MANUAL "Write the man pages and shell completions, which runs a program that the build compiles" ON)
if(NOT TENON_MANUAL)
    return()
endif()

set(sources completions.c main.c pages.c ../option_names.c ../option_table.c ../server_variables.c)
if(CMAKE_CROSSCOMPILING)
    find_program(TENON_CC_FOR_BUILD NAMES $ENV{CC_FOR_BUILD} cc gcc clang NO_CMAKE_FIND_ROOT_PATH
        DOC "In a cross build, a C compiler for the building machine")
    if(NOT TENON_CC_FOR_BUILD)
        message(FATAL_ERROR "The man pages need a C compiler for the building machine; set TENON_CC_FOR_BUILD, or "
            "leave them out with -DTENON_MANUAL=OFF")
    endif()
    set(writer ${CMAKE_CURRENT_BINARY_DIR}/write-manual)
    add_custom_command(OUTPUT ${writer} DEPENDS ${sources} manual.h ../commands.h ../options.h VERBATIM
        COMMAND ${TENON_CC_FOR_BUILD} -std=c11 -I${PROJECT_SOURCE_DIR}/abi/include ${sources} -o ${writer}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
else()
    set(writer write-manual)
    add_executable(write-manual ${sources})
    set_target_properties(write-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(write-manual PRIVATE Tenon::abi)
    # Some sanitizers start only under a launcher, which the build does not have.
    target_compile_options(write-manual PRIVATE -fno-sanitize=all)
    target_link_options(write-manual PRIVATE -fno-sanitize=all)
endif()

# SOURCE_DATE_EPOCH sets the date, in a reproducible build.
string(TIMESTAMP date %Y-%m-%d UTC)
set(folder ${PROJECT_BINARY_DIR}/manual)
add_custom_command(OUTPUT ${folder}/tenon.bash ${folder}/tenon.zsh ${folder}/tenon.fish ${folder}/man1/tenon.1
    DEPENDS ${writer} VERBATIM COMMENT "Writing the man pages and completions"
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}/man1
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}/man1
    COMMAND ${writer} ${folder} ${PROJECT_VERSION} ${date})
add_custom_target(tenon-manual ALL DEPENDS ${folder}/tenon.bash)

set(data ${CMAKE_INSTALL_DATAROOTDIR})
install(DIRECTORY ${folder}/man1 TYPE MAN COMPONENT tools)
install(FILES ${folder}/tenon.bash RENAME tenon DESTINATION ${data}/bash-completion/completions COMPONENT tools)
install(FILES ${folder}/tenon.zsh RENAME _tenon DESTINATION ${data}/zsh/site-functions COMPONENT tools)
install(FILES ${folder}/tenon.fish DESTINATION ${data}/fish/vendor_completions.d COMPONENT tools)

cmake_minimum_required(VERSION 3.20)
if(NOT TARGET Tenon::sdk)
    project(TenonReference LANGUAGES C)
    find_package(Tenon REQUIRED)
    include(TenonBuild)
endif()

tenon_add_plugin(reference experts.c ops.c plugin.c recurrent.c)

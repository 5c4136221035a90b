cmake_minimum_required(VERSION 3.20)
project(TenonTutorial LANGUAGES C)

find_package(Tenon REQUIRED)
tenon_add_plugin(tutorial tutorial.c)

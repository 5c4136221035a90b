pkg_check_modules(PCRE2_8 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
tenon_runtime_part(placement assignment.c constraints.c fit.c report.c spread.c trial.c)
target_link_libraries(tenon-placement PUBLIC tenon-core tenon-conformance PRIVATE PkgConfig::PCRE2_8)

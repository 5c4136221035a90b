tenon_test_program(hub-pull pull.c tenon-hub)
# The program stands in for these calls, to fail them as a full disk or a plainer file system does.
target_link_options(hub-pull PRIVATE
    LINKER:--wrap=write,--wrap=flock,--wrap=symlink,--wrap=mkdir,--wrap=rename,--wrap=fsync,--wrap=fputs)

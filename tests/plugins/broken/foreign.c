/* A shared library that is no plugin. */
__attribute__((visibility("default"))) int foreign_answer(void) {
    return 42;
}

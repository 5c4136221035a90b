/* The system's, with flags in a socket's type. */
#ifndef TENON_MACOS_SYS_SOCKET_H
#define TENON_MACOS_SYS_SOCKET_H

#include_next <sys/socket.h>

#include <glibc.h>

#ifndef SOCK_CLOEXEC
#define SOCK_CLOEXEC O_CLOEXEC
#define SOCK_NONBLOCK (O_NONBLOCK << 16) /* clear of the types */
static inline int tn__socket(int family, int type, int protocol) {
    int made = socket(family, type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol);
    if (made >= 0)
        tn__set_flags(made, (type & SOCK_CLOEXEC) | (type & SOCK_NONBLOCK ? O_NONBLOCK : 0));
    return made;
}
#define socket(...) tn__socket(__VA_ARGS__)
#endif

#endif

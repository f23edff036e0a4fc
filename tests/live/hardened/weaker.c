// Preloaded, this takes from the kernel's Landlock the feature that FAULT names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum { FILES, NETWORK, SCOPES };

static int is(const char *fault) {
    const char *named = getenv("FAULT");
    return named && !strcmp(named, fault);
}

long syscall(long number, ...) {
    long arg[6];
    va_list given;
    va_start(given, number);
    for (int i = 0; i < 6; i++) arg[i] = va_arg(given, long);
    va_end(given);

    if (number == SYS_landlock_restrict_self && is("ignores everything")) return 0;
    uint64_t handled[16];
    if (number == SYS_landlock_create_ruleset && arg[0]) {
        memcpy(handled, (void *)arg[0], arg[1]);
        arg[0] = (long)handled;
        if (is("rejects scopes") && handled[SCOPES]) {
            errno = EINVAL;
            return -1;
        }
        if (is("ignores scopes")) handled[SCOPES] = 0;
        if (is("ignores tcp")) handled[NETWORK] = 0;
        if (is("ignores truncate")) handled[FILES] &= ~(1 << 14);
        if (is("ignores ioctl")) handled[FILES] &= ~(1 << 15);
        if (is("ignores sockets")) handled[FILES] &= ~(1 << 16);
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

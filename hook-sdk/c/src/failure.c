// The last failure.

#include "../internal.h"

#include <stdarg.h>

static const char *last_message = "";
static int last_status = 1;

static char *formatted(const char *format, va_list arguments) {
    hs_bytes text;
    FILE *out = hs__collect(&text);
    vfprintf(out, format, arguments);
    hs__close(out);
    return text.data;
}

char *hs_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = formatted(format, arguments);
    va_end(arguments);
    return text;
}

bool hs_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    last_message = formatted(format, arguments);
    va_end(arguments);
    last_status = 1;
    return false;
}

bool hs_fail_with(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    last_message = formatted(format, arguments);
    va_end(arguments);
    last_status = status;
    return false;
}

const char *hs_error(void) { return last_message; }

int hs_status(void) { return last_status; }

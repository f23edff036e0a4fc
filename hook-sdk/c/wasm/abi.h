// The types of wit/hook.wit, as the component model lays them out in memory.

#ifndef HEATSHIELD_ABI_H
#define HEATSHIELD_ABI_H

#include "../internal.h"

#define IMPORT(interface, name)                                                                    \
    __attribute__((import_module("heatshield:hook/" interface "@1.1.0"), import_name(name)))
#define EXPORT(interface, name)                                                                    \
    __attribute__((export_name("heatshield:hook/" interface "@1.1.0#" name)))

// A string or a list.
typedef struct {
    const void *start;
    size_t length;
} span;

typedef struct {
    span name;
    span value;
} pair;

// A result whose error is a string.
typedef struct {
    bool failed;
    union {
        span text;
        bool flag;
    };
} verdict;

// As a parameter, a string is its start and length.
#define STRING const void *, size_t
#define AS_STRING(text) (text), span_of(text).length

IMPORT("files", "set-mode") void hs__import_set_mode(STRING, uint32_t, verdict *);

// NULL is empty.
static inline span span_of(const char *text) { return (span){text, text ? strlen(text) : 0}; }

static inline char *text_of(span text) { return hs__copy(text.start, text.length); }

static inline bool succeeded(verdict result) {
    return !result.failed || hs_fail("%s", text_of(result.text));
}

// The host traps on a string that is not UTF-8. A name is checked, and a message is repaired.
bool hs__is_text(const char *text);
span hs__repaired(const char *text);

// Takes what the host has allocated, and ends it with a NUL.
hs_bytes hs__bytes_of(span bytes);

#endif

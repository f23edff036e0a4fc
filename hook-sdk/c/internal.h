// What the SDK's files share. It comes first in each, since it chooses the C library's features.

#ifndef HEATSHIELD_INTERNAL_H
#define HEATSHIELD_INTERNAL_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE
#endif

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heatshield.h"

// These end the hook when there is no memory.
void *hs__resize(void *memory, size_t count, size_t size);
char *hs__copy(const char *bytes, size_t length);
// A stream that fills `bytes`, which are complete once it is closed.
FILE *hs__collect(hs_bytes *bytes);
void hs__close(FILE *stream);

bool hs__read_all(FILE *file, hs_bytes *content);

// Takes one character from `*at`. For a byte that is not UTF-8 it takes that, and gives -1.
int32_t hs__take_character(const char **at, const char *end);
void hs__put_character(FILE *out, int32_t character);

// Adds to a list or, with a name, to an object. It searches nothing, so a large object reads fast.
void hs__append(hs_value *parent, const char *name, const hs_value *item);

// Null, a boolean or a number with this spelling.
const hs_value *hs__spelt(hs_kind kind, const char *spelling);

// The host's side, which wasm/ and native/ each have. Paths are absolute.
bool hs__write(const char *path, const void *content, size_t length, unsigned mode, hs_owner owner);
bool hs__set_mode(const char *path, unsigned mode);
bool hs__set_owner(const char *path, hs_owner owner);
bool hs__symlink(const char *target, const char *path);
bool hs__run(hs_command command, hs_finished *finished);

#endif

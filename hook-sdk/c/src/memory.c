// Memory that is always there, so that no caller has to check.

#include "../internal.h"

static _Noreturn void exhausted(void) {
    fputs("the hook is out of memory\n", stderr);
    abort();
}

void *hs__resize(void *memory, size_t count, size_t size) {
    if (size != 0 && count >= SIZE_MAX / size) exhausted();
    // The spare byte keeps the size above 0, and has room for a NUL.
    void *resized = realloc(memory, count * size + 1);
    if (!resized) exhausted();
    return resized;
}

char *hs__copy(const char *bytes, size_t length) {
    char *copy = hs__resize(NULL, length, 1);
    if (length > 0) memcpy(copy, bytes, length);
    copy[length] = '\0';
    return copy;
}

FILE *hs__collect(hs_bytes *bytes) {
    FILE *stream = open_memstream(&bytes->data, &bytes->length);
    if (!stream) exhausted();
    return stream;
}

void hs__close(FILE *stream) {
    if (ferror(stream) || fclose(stream) != 0) exhausted();
}

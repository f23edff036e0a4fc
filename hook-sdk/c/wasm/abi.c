// Memory and strings that cross to the host and back.

#include "abi.h"

__attribute__((export_name("cabi_realloc"))) void *
heatshield_hook_realloc(void *old, size_t old_size, size_t alignment, size_t size) {
    // malloc aligns for every type that WIT has.
    (void)alignment;
    return hs__resize(old_size ? old : NULL, size, 1);
}

hs_bytes hs__bytes_of(span bytes) {
    if (bytes.length == 0) return (hs_bytes){hs__copy("", 0), 0};
    char *data = (char *)bytes.start;
    data[bytes.length] = '\0';
    return (hs_bytes){data, bytes.length};
}

bool hs__is_text(const char *text) {
    if (!text) return true;
    for (const char *end = text + strlen(text); text < end;) {
        if (hs__take_character(&text, end) < 0) return hs_fail("a name or argument is not UTF-8");
    }
    return true;
}

span hs__repaired(const char *text) {
    hs_bytes repaired;
    FILE *out = hs__collect(&repaired);
    for (const char *end = text + strlen(text); text < end;) {
        hs__put_character(out, hs__take_character(&text, end));
    }
    hs__close(out);
    return (span){repaired.data, repaired.length};
}

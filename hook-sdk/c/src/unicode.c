// UTF-8, whatever the locale.

#include "../internal.h"

int32_t hs__take_character(const char **at, const char *end) {
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char first = (unsigned char)*(*at)++;
    if (first < 0x80) return first;
    const int more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
    if (first < 0xc0 || first > 0xf4 || end - *at < more) return -1;

    int32_t character = first & (0x3f >> more);
    for (int index = 0; index < more; index++) {
        const unsigned char next = (unsigned char)(*at)[index];
        if ((next & 0xc0) != 0x80) return -1;
        character = character << 6 | (next & 0x3f);
    }
    const bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
    if (character < least[more] || character > 0x10ffff || is_surrogate) return -1;
    *at += more;
    return character;
}

void hs__put_character(FILE *out, int32_t character) {
    static const int marks[] = {0, 0xc0, 0xe0, 0xf0};
    if (character < 0 || (character >= 0xd800 && character <= 0xdfff)) character = 0xfffd;
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    fputc(marks[more] | character >> 6 * more, out);
    while (more-- > 0) fputc(0x80 | (character >> 6 * more & 0x3f), out);
}

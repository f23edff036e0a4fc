// From values to JSON text, spaced and escaped as the Python agent does it.

#include "../internal.h"

static void put_text(FILE *out, const char *at, size_t length) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    fputc('"', out);
    for (const char *end = at + length; at < end;) {
        const int32_t character = hs__take_character(&at, end);
        const char *found = character > 0 && character < 0x80 ? strchr(special, character) : NULL;
        if (found) {
            fprintf(out, "\\%c", letters[found - special]);
        } else if (character >= ' ' && character <= '~') {
            fputc(character, out);
        } else if (character >= 0x10000) {
            const unsigned beyond = (unsigned)character - 0x10000;
            fprintf(out, "\\u%04x\\u%04x", 0xd800 + (beyond >> 10), 0xdc00 + (beyond & 0x3ff));
        } else {
            fprintf(out, "\\u%04x", character < 0 ? 0xfffd : (unsigned)character);
        }
    }
    fputc('"', out);
}

static bool put(FILE *out, const hs_value *value, int depth) {
    if (value->kind == HS_TEXT) {
        put_text(out, value->text, value->length);
        return true;
    }
    const bool is_object = value->kind == HS_OBJECT;
    if (!is_object && value->kind != HS_LIST) {
        fputs(value->text, out);
        return value->length > 0;
    }
    if (depth >= HS_DEPTH_LIMIT) return false;
    fputc(is_object ? '{' : '[', out);
    for (size_t index = 0; index < value->count; index++) {
        if (index > 0) fputs(", ", out);
        if (is_object) {
            put_text(out, value->names[index], strlen(value->names[index]));
            fputs(": ", out);
        }
        if (!put(out, value->items[index], depth + 1)) return false;
    }
    fputc(is_object ? '}' : ']', out);
    return true;
}

char *hs_to_json(const hs_value *value) {
    hs_bytes json;
    FILE *out = hs__collect(&json);
    const bool is_whole = put(out, value ? value : hs_null(), 0);
    hs__close(out);
    if (is_whole) return json.data;
    free(json.data);
    return NULL;
}

// From JSON text to values. Each function gives NULL, or false, at the first fault.

#include "../internal.h"

#include <ctype.h>

typedef struct {
    const char *at;
    const char *end;
} cursor;

static bool take(cursor *in, const char *word) {
    const size_t length = strlen(word);
    if ((size_t)(in->end - in->at) < length || memcmp(in->at, word, length) != 0) return false;
    in->at += length;
    return true;
}

static void skip_space(cursor *in) {
    while (take(in, " ") || take(in, "\n") || take(in, "\r") || take(in, "\t")) continue;
}

static bool take_token(cursor *in, const char *token) {
    skip_space(in);
    return take(in, token);
}

static bool take_digits(cursor *in) {
    const char *start = in->at;
    while (in->at < in->end && isdigit((unsigned char)*in->at)) in->at++;
    return in->at > start;
}

static const hs_value *number(cursor *in) {
    const char *start = in->at;
    take(in, "-");
    if (!take(in, "0") && !take_digits(in)) return NULL;
    if (take(in, ".") && !take_digits(in)) return NULL;
    if (take(in, "e") || take(in, "E")) {
        if (!take(in, "+")) take(in, "-");
        if (!take_digits(in)) return NULL;
    }
    return hs__spelt(HS_NUMBER, hs__copy(start, (size_t)(in->at - start)));
}

// One unit of UTF-16, written as \uXXXX, or else -1.
static int32_t unit(cursor *in) {
    char digits[5] = {0};
    if (!take(in, "\\u") || in->end - in->at < 4) return -1;
    for (int index = 0; index < 4; index++) {
        digits[index] = *in->at++;
        if (!isxdigit((unsigned char)digits[index])) return -1;
    }
    return (int32_t)strtol(digits, NULL, 16);
}

static bool escape(cursor *in, FILE *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = in->end - in->at > 1 && in->at[1] ? strchr(letters, in->at[1]) : NULL;
    if (letter) {
        in->at += 2;
        fputc(meanings[letter - letters], out);
        return true;
    }
    int32_t character = unit(in);
    if (character < 0) return false;
    cursor ahead = *in;
    const int32_t low = unit(&ahead);
    if (character >= 0xd800 && character < 0xdc00 && low >= 0xdc00 && low < 0xe000) {
        character = 0x10000 + ((character - 0xd800) << 10) + (low - 0xdc00);
        *in = ahead;
    }
    hs__put_character(out, character);
    return true;
}

static const hs_value *text(cursor *in) {
    if (!take_token(in, "\"")) return NULL;
    hs_bytes bytes;
    FILE *out = hs__collect(&bytes);
    while (in->at < in->end && *in->at != '"' && (unsigned char)*in->at >= ' ') {
        if (*in->at != '\\') {
            fputc(*in->at++, out);
        } else if (!escape(in, out)) {
            in->at = in->end;
        }
    }
    hs__close(out);
    const hs_value *value = take(in, "\"") ? hs_sized_text(bytes.data, bytes.length) : NULL;
    free(bytes.data);
    return value;
}

static const hs_value *any(cursor *in, int depth);

static const hs_value *list(cursor *in, int depth) {
    hs_value *items = hs_list();
    if (take_token(in, "]")) return items;
    do {
        const hs_value *item = any(in, depth);
        if (!item) return NULL;
        hs_add(items, item);
    } while (take_token(in, ","));
    return take(in, "]") ? items : NULL;
}

static const hs_value *object(cursor *in, int depth) {
    hs_value *members = hs_object();
    if (take_token(in, "}")) return members;
    do {
        const hs_value *name = text(in);
        // Cut short at a NUL, one name could pass for another.
        if (!name || strlen(name->text) != name->length || !take_token(in, ":")) return NULL;
        const hs_value *member = any(in, depth);
        if (!member) return NULL;
        hs__append(members, name->text, member);
    } while (take_token(in, ","));
    return take(in, "}") ? members : NULL;
}

static const hs_value *any(cursor *in, int depth) {
    if (take_token(in, "null")) return hs_null();
    if (take(in, "true")) return hs_boolean(true);
    if (take(in, "false")) return hs_boolean(false);
    if (take(in, "[")) return depth < HS_DEPTH_LIMIT ? list(in, depth + 1) : NULL;
    if (take(in, "{")) return depth < HS_DEPTH_LIMIT ? object(in, depth + 1) : NULL;
    return in->at < in->end && *in->at == '"' ? text(in) : number(in);
}

const hs_value *hs_parse_json(const char *text, size_t length) {
    cursor in = {text, text + length};
    take(&in, "\xef\xbb\xbf");
    const hs_value *value = any(&in, 0);
    skip_space(&in);
    return in.at == in.end ? value : NULL;
}

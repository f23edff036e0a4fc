// Making values, and finding their members.

#include "../internal.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>

static hs_value *made(hs_kind kind, const char *text, size_t length) {
    hs_value *value = hs__resize(NULL, 1, sizeof *value);
    *value = (hs_value){.kind = kind, .text = text, .length = length};
    return value;
}

const hs_value *hs__spelt(hs_kind kind, const char *spelling) {
    return made(kind, spelling, strlen(spelling));
}

const hs_value *hs_null(void) { return hs__spelt(HS_NULL, "null"); }

const hs_value *hs_boolean(bool value) { return hs__spelt(HS_BOOLEAN, value ? "true" : "false"); }

const hs_value *hs_integer(int64_t value) {
    return hs__spelt(HS_NUMBER, hs_format("%" PRId64, value));
}

const hs_value *hs_number(double value) {
    // JSON has no spelling for it, which hs_to_json reports.
    if (!isfinite(value)) return hs__spelt(HS_NUMBER, "");
    char digits[32];
    for (int precision = DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value) break;
    }
    return hs__spelt(HS_NUMBER, hs__copy(digits, strlen(digits)));
}

const hs_value *hs_text(const char *text) { return hs_sized_text(text, text ? strlen(text) : 0); }

const hs_value *hs_sized_text(const char *text, size_t length) {
    return text ? made(HS_TEXT, hs__copy(text, length), length) : hs_null();
}

hs_value *hs_list(void) { return made(HS_LIST, "", 0); }

hs_value *hs_object(void) { return made(HS_OBJECT, "", 0); }

void hs__append(hs_value *parent, const char *name, const hs_value *item) {
    // The room doubles whenever the count reaches a power of two.
    if ((parent->count & (parent->count - 1)) == 0) {
        const size_t room = parent->count ? 2 * parent->count : 1;
        parent->items = hs__resize(parent->items, room, sizeof(const hs_value *));
        if (name) parent->names = hs__resize(parent->names, room, sizeof(const char *));
    }
    if (name) parent->names[parent->count] = hs__copy(name, strlen(name));
    parent->items[parent->count++] = item;
}

void hs_add(hs_value *list, const hs_value *item) {
    assert(list->kind == HS_LIST);
    hs__append(list, NULL, item ? item : hs_null());
}

// Of two members that JSON text gave one name, the last counts.
static const hs_value **find(const hs_value *object, const char *name) {
    for (size_t index = object->count; index-- > 0;) {
        if (strcmp(object->names[index], name) == 0) return &object->items[index];
    }
    return NULL;
}

void hs_set(hs_value *object, const char *name, const hs_value *value) {
    assert(object->kind == HS_OBJECT);
    if (!value) value = hs_null();
    const hs_value **present = find(object, name);
    if (present) {
        *present = value;
    } else {
        hs__append(object, name, value);
    }
}

const hs_value *hs_get(const hs_value *object, const char *name) {
    const hs_value **present = object && object->kind == HS_OBJECT ? find(object, name) : NULL;
    return present ? *present : NULL;
}

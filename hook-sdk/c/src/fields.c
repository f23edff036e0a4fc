// Reads values as the type that a hook asks for. Errors name the member and the type but never
// the value, which may be a password.

#include "../internal.h"

#include <ctype.h>
#include <math.h>

static hs_field member(const char *source, const hs_value *object, const char *name) {
    const char *label = hs_format("`%s`", name);
    return (hs_field){.value = hs_get(object, name), .source = source, .label = label};
}

hs_field hs_input(const hs_deployment *deployment, const char *name) {
    return member("input", deployment->inputs, name);
}

hs_field hs_option(const hs_deployment *deployment, const char *name) {
    return member("option", deployment->options, name);
}

hs_field hs_config(const hs_deployment *deployment) {
    return (hs_field){.value = deployment->config, .source = "config", .label = "it"};
}

hs_field hs_member(hs_field object, const char *name) {
    const hs_value *members = NULL;
    if (hs_read_object(object, &members)) return member(object.source, members, name);
    // The members of what is unset are unset. Those of a wrong value must not pass for that.
    hs_field missing = member(object.source, NULL, name);
    if (hs_is_set(object)) missing.problem = hs_error();
    return missing;
}

bool hs_is_set(hs_field field) {
    if (!field.value) return field.problem != NULL;
    return field.value->kind == HS_TEXT ? field.value->length > 0 : field.value->kind != HS_NULL;
}

static bool is_present(hs_field field) {
    if (field.value) return true;
    if (field.problem) return hs_fail("%s", field.problem);
    return hs_fail("bad %s: %s is missing", field.source, field.label);
}

static bool mismatch(hs_field field, const char *wanted) {
    return hs_fail("bad %s: %s must be %s", field.source, field.label, wanted);
}

static const hs_value *trimmed(const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start)) start++;
    while (start < end && isspace((unsigned char)end[-1])) end--;
    return hs_sized_text(start, (size_t)(end - start));
}

// Text that holds JSON becomes that JSON.
static const hs_value *decoded(const hs_value *value) {
    if (value->kind != HS_TEXT || strlen(value->text) != value->length) return value;
    const hs_value *bare = trimmed(value->text, value->text + value->length);
    if (strcmp(bare->text, "True") == 0) return hs_boolean(true);
    if (strcmp(bare->text, "False") == 0) return hs_boolean(false);
    const hs_value *parsed = hs_parse_json(bare->text, bare->length);
    return parsed ? parsed : value;
}

// NULL, with the failure noted, unless the field reads as this kind.
static const hs_value *of_kind(hs_field field, hs_kind kind, const char *wanted) {
    if (!is_present(field)) return NULL;
    const hs_value *value = decoded(field.value);
    if (value->kind == kind) return value;
    mismatch(field, wanted);
    return NULL;
}

bool hs_read_any(hs_field field, const hs_value **value) {
    if (!is_present(field)) return false;
    *value = field.value;
    return true;
}

bool hs_read_text(hs_field field, const char **text) {
    if (!is_present(field)) return false;
    const hs_value *value = field.value;
    if (strlen(value->text) != value->length) return mismatch(field, "text without a NUL");
    const char *spelt = value->kind == HS_NULL   ? ""
                        : value->kind == HS_TEXT ? value->text
                                                 : hs_to_json(value);
    if (!spelt) return mismatch(field, "text");
    *text = spelt;
    return true;
}

bool hs_read_integer(hs_field field, int64_t *integer) {
    const hs_value *value = of_kind(field, HS_NUMBER, "a whole number");
    if (!value) return false;
    char *end = NULL;
    errno = 0;
    const long long read = strtoll(value->text, &end, 10);
    if (errno == ERANGE) return mismatch(field, "a whole number that fits in 64 bits");
    if (*end != '\0' || end == value->text) return mismatch(field, "a whole number");
    *integer = read;
    return true;
}

bool hs_read_number(hs_field field, double *number) {
    const hs_value *value = of_kind(field, HS_NUMBER, "a number");
    if (!value) return false;
    const double read = strtod(value->text, NULL);
    if (!isfinite(read) || value->length == 0) return mismatch(field, "a number");
    *number = read;
    return true;
}

bool hs_read_boolean(hs_field field, bool *boolean) {
    const hs_value *value = of_kind(field, HS_BOOLEAN, "true or false");
    if (!value) return false;
    *boolean = strcmp(value->text, "true") == 0;
    return true;
}

bool hs_read_object(hs_field field, const hs_value **object) {
    const hs_value *value = of_kind(field, HS_OBJECT, "an object");
    if (!value) return false;
    *object = value;
    return true;
}

static const hs_value *split(const hs_value *text) {
    hs_value *items = hs_list();
    const char *end = text->text + text->length;
    for (const char *at = text->text; text->length > 0 && at <= end;) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        hs_add(items, trimmed(at, comma ? comma : end));
        at = (comma ? comma : end) + 1;
    }
    return items;
}

bool hs_read_list(hs_field field, const hs_field **items, size_t *count) {
    if (!is_present(field)) return false;
    const hs_value *list = field.value->text[0] == '[' ? decoded(field.value) : field.value;
    if (list->kind == HS_TEXT) list = split(list);
    if (list->kind != HS_LIST) return mismatch(field, "a list");

    hs_field *fields = hs__resize(NULL, list->count, sizeof *fields);
    field.label = hs_format("each item of %s", field.label);
    for (size_t index = 0; index < list->count; index++) {
        fields[index] = field;
        fields[index].value = list->items[index];
    }
    *items = fields;
    *count = list->count;
    return true;
}

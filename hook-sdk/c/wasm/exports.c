// The component's exports, which call the author's functions. A failure's place leaves out the
// functions whose names start with heatshield_hook.

#include "abi.h"

#include <unistd.h>

typedef struct {
    span name;
    bool error_output;
} declared_output;

typedef struct {
    span id, name, group, action, config, options, inputs, outputs, config_dir;
} deployment_record;

typedef struct {
    bool failed;
    union {
        span outputs;
        struct {
            span message;
            int32_t status;
            span outputs;
        } failure;
    };
} apply_result;

typedef struct {
    bool present;
    span text;
} optional_text;

IMPORT("host", "key-of") void hs__import_key_of(const void *, size_t, optional_text *);

static bool decode_json(span json, const char *what, const hs_value **value) {
    *value = hs_parse_json(json.start, json.length);
    return *value || hs_fail("`%s` nests too deeply, or has a key that holds a NUL", what);
}

static bool decode_entries(span list, hs_value *object) {
    const pair *entries = list.start;
    for (size_t index = 0; index < list.length; index++) {
        const char *name = text_of(entries[index].name);
        const hs_value *value = NULL;
        if (strlen(name) != entries[index].name.length) {
            return hs_fail("the name of an input or option holds a NUL");
        }
        if (!decode_json(entries[index].value, name, &value)) return false;
        hs_set(object, name, value);
    }
    return true;
}

static bool decode(const deployment_record *record, hs_deployment *deployment) {
    optional_text key;
    hs__import_key_of(record->id.start, record->id.length, &key);
    const declared_output *declared = record->outputs.start;
    hs_declared_output *outputs = hs__resize(NULL, record->outputs.length, sizeof *outputs);
    for (size_t index = 0; index < record->outputs.length; index++) {
        outputs[index].name = text_of(declared[index].name);
        outputs[index].error_output = declared[index].error_output;
    }
    *deployment = (hs_deployment){
        .id = text_of(record->id),
        .key = key.present ? text_of(key.text) : "",
        .name = text_of(record->name),
        .group = text_of(record->group),
        .action = text_of(record->action),
        .config_dir = text_of(record->config_dir),
        .options = hs_object(),
        .inputs = hs_object(),
        .outputs = outputs,
        .output_count = record->outputs.length,
    };
    return decode_json(record->config, "config", &deployment->config) &&
           decode_entries(record->options, deployment->options) &&
           decode_entries(record->inputs, deployment->inputs);
}

static bool enter(const char *config_dir) {
    // A crash must not lose the lines that were printed before it.
    setvbuf(stdout, NULL, _IOLBF, 0);
    return chdir(config_dir) == 0 ||
           hs_fail("failed to enter \"%s\": %s", config_dir, strerror(errno));
}

EXPORT("handler", "apply") apply_result *heatshield_hook_apply(const deployment_record *record) {
    hs_deployment deployment;
    hs_value *outputs = hs_object();
    bool done = decode(record, &deployment) && enter(deployment.config_dir) &&
                hook_apply(&deployment, outputs);
    fflush(NULL);

    pair *entries = hs__resize(NULL, outputs->count, sizeof *entries);
    span encoded = {entries, 0};
    for (size_t index = 0; index < outputs->count; index++) {
        const char *name = outputs->names[index], *json = hs_to_json(outputs->items[index]);
        if (json) {
            entries[encoded.length++] = (pair){hs__repaired(name), span_of(json)};
        } else if (done) {
            done = hs_fail("the output `%s` cannot be written as JSON", name);
        }
    }
    static apply_result result;
    result.failed = !done;
    if (done) {
        result.outputs = encoded;
    } else {
        result.failure.message = hs__repaired(hs_error());
        result.failure.status = hs_status();
        result.failure.outputs = encoded;
    }
    return &result;
}

#ifdef HEATSHIELD_PRUNE
EXPORT("pruner", "prune")
verdict *heatshield_hook_prune(const char *dir, size_t dir_length, const deployment_record *records,
                               size_t count) {
    const char *config_dir = hs__copy(dir, dir_length);
    hs_deployment *current = hs__resize(NULL, count, sizeof *current);
    bool done = enter(config_dir);
    for (size_t index = 0; done && index < count; index++) {
        done = decode(&records[index], &current[index]);
    }
    done = done && hook_prune(config_dir, current, count);
    fflush(NULL);

    static verdict result;
    result = (verdict){.failed = !done, .text = hs__repaired(hs_error())};
    return &result;
}
#endif

// What the conformance hook does not reach: bad JSON, edge values and the native host.
// It writes in the current directory.

#include <assert.h>
#include <heatshield.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool same(const char *found, const char *wanted) {
    return found && strcmp(found, wanted) == 0;
}

// The copy has no NUL after it, so that AddressSanitizer sees a read past its end.
static const hs_value *parsed_start(const char *json, size_t length) {
    char *copy = malloc(length ? length : 1);
    memcpy(copy, json, length);
    const hs_value *value = hs_parse_json(copy, length);
    free(copy);
    return value;
}

static const hs_value *parsed(const char *json) { return parsed_start(json, strlen(json)); }

static void json_survives_a_round_trip(void) {
    const char *json = "{\"a\": [1, -2.5e+3, null, true, {}], \"\\u00e9\": "
                       "\"\\ud83d\\ude00\\n\\u0000\\\"\", \"n\": 123456789012345678901234}";
    assert(same(hs_to_json(parsed(json)), json));
    for (size_t length = 0; length < strlen(json); length++) assert(!parsed_start(json, length));
    assert(same(hs_to_json(parsed("\xef\xbb\xbf [ 1 ,\r\n2 ] \n")), "[1, 2]"));
    assert(same(parsed("\"\\ud83dx\"")->text, "\xef\xbf\xbdx"));
    assert(same(hs_to_json(hs_text("\xc0\x80\xe2")), "\"\\ufffd\\ufffd\\ufffd\""));
    assert(same(hs_get(parsed("{\"a\": 1, \"a\": 2}"), "a")->text, "2"));
    assert(same(hs_number(0.1)->text, "0.1"));
    assert(same(hs_number(0.1 + 0.2)->text, "0.30000000000000004"));
}

static void what_is_not_json_is_refused(void) {
    const char *const *bad = HS_ARGS("01", "1.", "-", "1e", "[1,]", "{\"a\"}", "{1: 2}", "nul",
                                     "\"\\x\"", "\"\\u12g4\"", "\"\n\"", "1 2", "{\"\\u0000\": 1}");
    for (; *bad; bad++) assert(!parsed(*bad));

    char deep[2 * HS_DEPTH_LIMIT + 2];
    memset(deep, '[', sizeof deep / 2);
    memset(deep + sizeof deep / 2, ']', sizeof deep / 2);
    assert(!parsed_start(deep, sizeof deep));
    assert(hs_to_json(parsed_start(deep + 1, sizeof deep - 2)));

    hs_value *cycle = hs_list();
    hs_add(cycle, cycle);
    assert(!hs_to_json(cycle) && !hs_to_json(hs_number(NAN)));
}

static void errors_name_the_input_and_keep_its_value_secret(void) {
    hs_deployment deployment = hs_test_deployment();
    int64_t port = 0;
    const char *const *bad = HS_ARGS("\"hunter2\"", "2.5", "true", "null", "\"1\\u0000\"");
    for (; *bad; bad++) {
        hs_set(deployment.inputs, "port", parsed(*bad));
        assert(!hs_read_integer(hs_input(&deployment, "port"), &port));
        assert(same(hs_error(), "bad input: `port` must be a whole number"));
    }
    const char *text = NULL;
    assert(!hs_read_text(hs_input(&deployment, "port"), &text));
    assert(same(hs_error(), "bad input: `port` must be text without a NUL"));
    hs_set(deployment.inputs, "port", hs_text("9223372036854775808"));
    assert(!hs_read_integer(hs_input(&deployment, "port"), &port));

    assert(!hs_is_set(hs_member(hs_config(&deployment), "port")));
    deployment.config = hs_text("{\"port\": \"80\"}");
    assert(hs_read_integer(hs_member(hs_config(&deployment), "port"), &port) && port == 80);
    deployment.config = hs_text("port");
    const hs_field member = hs_member(hs_config(&deployment), "port");
    assert(hs_is_set(member) && !hs_read_integer(member, &port));
    assert(same(hs_error(), "bad config: it must be an object"));
}

static void write_replaces_content_and_mode(void) {
    hs_bytes content;
    struct stat found;
    assert(hs_create_dir("a/b/", 0700) && hs_create_dir("a/b", 0755));
    assert(stat("a/b", &found) == 0 && (found.st_mode & 0777) == 0700);
    assert(hs_write_text("a/b/secret", "old", 0644) && hs_write_text("a/b/secret", "new", 0400));
    assert(hs_symlink("gone", "a/link") && hs_symlink("b/secret", "a/link"));
    assert(hs_read_file("a/link", &content) && same(content.data, "new"));
    assert(stat("a/link", &found) == 0 && (found.st_mode & 0777) == 0400);
    assert(!hs_read_file("a/gone", &content) && strstr(hs_error(), "a/gone"));
}

static void programs_run_and_units_are_left_alone(void) {
    hs_finished done;
    const hs_command shell = {
        .argv = HS_ARGS("sh", "-c", "cat; echo $WORD $PWD >&2; kill $$"),
        .env = HS_ARGS("WORD=a=b"),
        .cwd = "/",
        .input = "in",
        .input_length = 2,
        .output = HS_CAPTURE,
    };
    assert(hs_run(shell, &done) && done.code == -15);
    assert(same(done.out.data, "in") && same(done.err.data, "a=b /\n"));
    assert(!hs_run((hs_command){.argv = HS_ARGS("no-such-program")}, &done));
    assert(done.ending == HS_NOT_FOUND);
    assert(!hs_run((hs_command){.argv = HS_ARGS("true"), .cwd = "no-such-dir"}, &done));
    assert(done.ending == HS_FAILED && strstr(hs_error(), "no-such-dir"));
    assert(hs_run((hs_command){.argv = HS_ARGS("echo")}, &done) && done.out.length == 0);
    assert(!hs_run((hs_command){.argv = HS_ARGS("sleep", "600"), .timeout_ms = 1}, &done));
    assert(done.ending == HS_TIMED_OUT && same(hs_error(), "sleep did not finish in time"));
    assert(!hs_run((hs_command){0}, &done) && done.ending == HS_FAILED);
    assert(!hs_control_unit(HS_RESTART, "app") && strstr(hs_error(), "hook run"));
}

int main(void) {
    json_survives_a_round_trip();
    what_is_not_json_is_refused();
    errors_name_the_input_and_keep_its_value_secret();
    write_replaces_content_and_mode();
    programs_run_and_units_are_left_alone();
    return 0;
}

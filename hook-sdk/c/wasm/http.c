// The interface `http`.

#include "abi.h"

typedef struct {
    bool failed;
    union {
        struct {
            uint16_t status;
            span headers;
            span body;
        } response;
        struct {
            uint8_t cause;
            span message;
        } error;
    };
} send_result;

IMPORT("http", "send")
void hs__import_send(const void *method, size_t, const void *url, size_t, const pair *headers,
                     size_t, const void *body, size_t, bool has_timeout, uint64_t timeout_ms,
                     send_result *);

static const char *const *lines_of(span list) {
    const pair *headers = list.start;
    const char **lines = hs__resize(NULL, list.length + 1, sizeof(const char *));
    for (size_t index = 0; index < list.length; index++) {
        const pair header = headers[index];
        lines[index] = hs_format("%s: %s", text_of(header.name), text_of(header.value));
    }
    lines[list.length] = NULL;
    return lines;
}

bool hs_send(hs_request request, hs_response *response) {
    const char *method = request.method ? request.method : "GET";
    if (!request.url) return hs_fail("the request has no URL");
    if (!hs__is_text(method) || !hs__is_text(request.url)) return false;

    size_t count = 0;
    while (request.headers && request.headers[count]) count++;
    pair *headers = hs__resize(NULL, count, sizeof *headers);
    for (size_t index = 0; index < count; index++) {
        const char *line = request.headers[index], *colon = strchr(line, ':');
        if (!colon) return hs_fail("each header must be \"Name: value\"");
        if (!hs__is_text(line)) return false;
        const char *value = colon + 1 + strspn(colon + 1, " \t");
        headers[index] = (pair){{line, (size_t)(colon - line)}, span_of(value)};
    }
    send_result result;
    hs__import_send(method, strlen(method), request.url, strlen(request.url), headers, count,
                    request.body, request.body_length, request.timeout_ms > 0, request.timeout_ms,
                    &result);
    free(headers);

    if (result.failed) return hs_fail("%s", text_of(result.error.message));
    *response = (hs_response){result.response.status, lines_of(result.response.headers),
                              hs__bytes_of(result.response.body)};
    return true;
}

// The headers of a response.

#include "../internal.h"

#include <strings.h>

const char *hs_header(const hs_response *response, const char *name) {
    const size_t length = strlen(name);
    for (const char *const *line = response->headers; line && *line; line++) {
        if (strncasecmp(*line, name, length) == 0 && (*line)[length] == ':') {
            const char *value = *line + length + 1;
            return value + strspn(value, " \t");
        }
    }
    return NULL;
}

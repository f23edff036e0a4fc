#include <heatshield.h>

bool hook_apply(const hs_deployment *deployment, hs_value *outputs) {
    const char *name = NULL;
    if (!hs_read_text(hs_input(deployment, "name"), &name)) return false;
    hs_set(outputs, "greeting", hs_text(hs_format("Hello, %s!", name)));
    return true;
}

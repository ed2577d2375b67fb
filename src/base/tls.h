#pragma once

/* For an HTTPS client. Each is NULL when absent. */
struct tls_config {
    const char *ca_file;
    const char *certificate_file;
    const char *key_file;
};

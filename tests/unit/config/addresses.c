#include "loading.h"

#define LISTEN OUTBOX "http: {listen: '%s'}\n"
#define ENDPOINT OUTBOX "tracing: {otlp_endpoint: '%s'}\n"

TEST(the_listening_address_is_a_host_and_a_port)
{
    static const char *const good[] = { "localhost:1", "127.0.0.1:65535", "[::1]:9464", ":9464" };
    static const char *const bad[] = {
        "9464",     "localhost", "a:",    ":0",   ":65536",     ":+1",   ":80x",
        "::1:9464", "[::1]",     "[a]:1", "[]:1", "http://a:1", "a b:1",
    };
    array_foreach(address, good, LENGTH(good)) {
        scoped(char) yaml = text_format(LISTEN, *address);
        ck_assert_str_eq(load(yaml)->http_listen.text, *address);
    }
    array_foreach(address, bad, LENGTH(bad)) {
        scoped(char) yaml = text_format(LISTEN, *address);
        assert_refused(yaml, "f:7:16: http.listen: this is not HOST:PORT");
    }
}

TEST(the_collector_is_an_http_url_that_no_error_shows)
{
    static const char *const good[] = { "http://localhost:4318", "https://me:" SECRET "@[::1]/otlp/" };
    static const char *const bad[] = { SECRET ":4318", "ftp://" SECRET, "http://", "http://a:" SECRET,
                                       "http://a b/" SECRET };
    array_foreach(url, good, LENGTH(good)) {
        scoped(char) yaml = text_format(ENDPOINT, *url);
        ck_assert_str_eq(load(yaml)->otlp_endpoint.text, *url);
    }
    array_foreach(url, bad, LENGTH(bad)) {
        scoped(char) yaml = text_format(ENDPOINT, *url);
        assert_refused(yaml, "tracing.otlp_endpoint: this is not an http or https URL");
    }
}

/* One small request to a service that gives out credentials. */
#pragma once

#include "base/web.h"
#include "config/config.h"

#define LOGIN_TIMEOUT (4 * SECOND)

struct login_request {
    const char *peer; /* for errors, which quote neither the URL nor the answer */
    const char *url;
    const char *method; /* NULL for GET, or with a form POST */
    const char *form;
    const char *header;
    const char *username;
    const char *password;
    const char *ca_file;
    bool is_local;                   /* so no proxy may see it */
    const atomic_bool *is_cancelled; /* or NULL */
};

/* The body of an answer with status 200, or NULL. */
const char *login_ask(struct arena *arena, struct login_request request, struct error *err);

static inline const char *url_escape(struct arena *arena, const char *text)
{
    return web_escape(arena, slice_of(text));
}

/* The text between <name> and </name>, or NULL. It must have no markup and no entity. */
const char *xml_element(struct arena *arena, const char *xml, const char *name);

/* A token that something else keeps fresh in a file, without the space around it. */
const char *token_from_file(struct arena *arena, const char *path, const char *setting, struct error *err);

/* Whether it can go into a header or a SASL message as it is. */
bool token_is_well_formed(const char *token);

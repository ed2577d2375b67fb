/* The kinds of option, each with the type of field that it fills. */
#pragma once

#include "config/option.h"

/* quantities.c */
option_parser parse_count;    /* unsigned */
option_parser parse_duration; /* usec_t */
option_parser parse_size;     /* size_t */

/* words.c */
option_parser parse_text;    /* const char *, "" when the fallback is */
option_parser parse_setting; /* struct setting */
option_parser parse_choice;  /* an enum */
option_parser parse_names;   /* struct names */

/* sql.c */
option_parser parse_condition;  /* struct setting */
option_parser parse_settlement; /* struct setting */
option_parser parse_value;      /* struct value */
option_parser parse_headers;    /* struct header_values */

/* addresses.c */
option_parser parse_listen_address; /* struct setting */
option_parser parse_http_url;       /* struct setting */

/* postgres.c */
option_parser parse_postgres; /* struct properties, whose items are NULL when absent */

/* kafka.c */
option_parser parse_brokers;          /* struct names */
option_parser parse_kafka_properties; /* struct properties */

/* outboxes.c */
option_parser parse_outboxes; /* the whole struct config */

/* inboxes.c */
option_parser parse_inboxes; /* the same */

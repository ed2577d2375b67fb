#pragma once

#include <librdkafka/rdkafka.h>

#include "base/error.h"

/*
 * FAULT_ROW or FAULT_TOPIC for the codes known to mean that, and FAULT_OUTAGE for every other. librdkafka
 * calls an unknown code permanent, but no row may be dead-lettered on a guess.
 */
enum fault kafka_fault_of(rd_kafka_resp_err_t code);

bool kafka_is_too_large(rd_kafka_resp_err_t code);

/* A broker's answer while a partition is being made or moved. It passes in a moment. */
bool kafka_is_changing_leader(rd_kafka_resp_err_t code);

/* The record was dropped because its transaction or producer had failed over another. */
bool kafka_is_collateral(rd_kafka_resp_err_t code);

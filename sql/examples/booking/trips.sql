-- The orchestrator. Its inbox reads outboxd.saga.replies, with the handler outboxd.saga_on_reply.
CREATE SCHEMA trips;

SELECT outboxd.saga_define('booking', '[
  {"name": "flight",  "topic": "flight.commands",  "compensate": true},
  {"name": "hotel",   "topic": "hotel.commands",   "compensate": true},
  {"name": "payment", "topic": "payment.commands", "pivot": true},
  {"name": "email",   "topic": "email.commands"},
  {"name": "loyalty", "topic": "loyalty.commands"}]');

CREATE TABLE trips.trips (
    id      text PRIMARY KEY,
    guest   bigint NOT NULL,
    note    text,
    version bigint NOT NULL DEFAULT 1
);

-- The trip and its saga commit together. Booking the same trip again changes nothing.
CREATE FUNCTION trips.book(trip text, guest bigint, flight text, hotel text, cents bigint) RETURNS boolean
LANGUAGE sql AS $$
    INSERT INTO trips.trips (id, guest) VALUES (trip, guest) ON CONFLICT DO NOTHING;
    SELECT outboxd.saga_start('booking', trip,
        jsonb_build_object('guest', guest, 'flight', flight, 'hotel', hotel, 'cents', cents));
$$;

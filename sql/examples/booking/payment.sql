-- Charges cards: the pivot. service.py serves it.
CREATE SCHEMA payment;

CREATE TABLE payment.cards (
    guest        bigint PRIMARY KEY,
    credit_cents bigint NOT NULL
);

CREATE TABLE payment.charges (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    trip  text NOT NULL,
    guest bigint NOT NULL,
    cents bigint NOT NULL
);

-- Like a card processor's API: whoever repeats an idempotency key gets the first answer, and no second charge.
CREATE FUNCTION payment.charge(idempotency_key text, trip text, payer bigint, cents bigint) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    claim record := outboxd.inbox_claim('charges', idempotency_key);
    response jsonb := '{"error": "the card was declined"}';
BEGIN
    IF NOT claim.fresh THEN
        RETURN claim.response;
    END IF;
    UPDATE payment.cards SET credit_cents = credit_cents - cents WHERE guest = payer AND credit_cents >= cents;
    IF FOUND THEN
        INSERT INTO payment.charges (trip, guest, cents) VALUES (trip, payer, cents)
        RETURNING jsonb_build_object('charge', id) INTO response;
    END IF;
    PERFORM outboxd.inbox_respond('charges', idempotency_key, response);
    RETURN response;
END $$;

-- The same step with no HTTP service: `handler: payment.on_command`.
CREATE FUNCTION payment.on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := outboxd.body(message);
    response jsonb;
BEGIN
    IF outboxd.saga_accept(command) THEN
        response := payment.charge(command ->> 'command_id', command ->> 'saga_id',
                                   (command #>> '{input,guest}')::bigint, (command #>> '{input,cents}')::bigint);
        PERFORM outboxd.saga_answer(command, response ? 'charge', response);
    END IF;
END $$;

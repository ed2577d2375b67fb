-- Confirms trips. service.py serves it. It comes after the pivot, so a refusal means "try again later".
CREATE SCHEMA email;

-- Mail to these guests fails for as long as they are listed.
CREATE TABLE email.full_mailboxes (guest bigint PRIMARY KEY);

CREATE TABLE email.confirmations (
    trip   text NOT NULL,
    guest  bigint NOT NULL,
    charge bigint NOT NULL
);

CREATE FUNCTION email.confirm(idempotency_key text, trip text, recipient bigint, charge bigint) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    claim record := outboxd.inbox_claim('confirmations', idempotency_key);
    response jsonb := '{}';
BEGIN
    IF NOT claim.fresh THEN
        RETURN claim.response;
    ELSIF EXISTS (SELECT FROM email.full_mailboxes WHERE guest = recipient) THEN
        response := '{"error": "the mailbox is full"}';
    ELSE
        INSERT INTO email.confirmations VALUES (trip, recipient, charge);
    END IF;
    PERFORM outboxd.inbox_respond('confirmations', idempotency_key, response);
    RETURN response;
END $$;

-- The same step with no HTTP service: `handler: email.on_command`.
CREATE FUNCTION email.on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := outboxd.body(message);
    response jsonb;
BEGIN
    IF outboxd.saga_accept(command) THEN
        response := email.confirm(command ->> 'command_id', command ->> 'saga_id', (command #>> '{input,guest}')::bigint,
                                  (command #>> '{results,payment,charge}')::bigint);
        PERFORM outboxd.saga_answer(command, NOT response ? 'error', response);
    END IF;
END $$;

-- Confirms trips. Its inbox reads email.commands. It comes after the pivot, so a refusal means "try again later".
CREATE SCHEMA email;

-- Mail to these guests fails for as long as they are listed.
CREATE TABLE email.full_mailboxes (guest bigint PRIMARY KEY);

CREATE TABLE email.confirmations (
    trip   text NOT NULL,
    guest  bigint NOT NULL,
    charge bigint NOT NULL
);

CREATE FUNCTION email.on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := outboxd.body(message);
    recipient bigint := command #>> '{input,guest}';
BEGIN
    IF NOT outboxd.saga_accept(command) THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM email.full_mailboxes WHERE guest = recipient) THEN
        PERFORM outboxd.saga_answer(command, false, '{"error": "the mailbox is full"}');
    ELSE
        INSERT INTO email.confirmations
        VALUES (command ->> 'saga_id', recipient, (command #>> '{results,payment,charge}')::bigint);
        PERFORM outboxd.saga_answer(command, true);
    END IF;
END $$;

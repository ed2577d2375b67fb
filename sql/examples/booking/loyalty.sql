-- Awards a point for each 100 cents. Its inbox reads loyalty.commands.
CREATE SCHEMA loyalty;

CREATE TABLE loyalty.awards (
    trip   text NOT NULL,
    guest  bigint NOT NULL,
    points bigint NOT NULL
);

CREATE FUNCTION loyalty.on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := outboxd.body(message);
BEGIN
    IF outboxd.saga_accept(command) THEN
        INSERT INTO loyalty.awards
        VALUES (command ->> 'saga_id', (command #>> '{input,guest}')::bigint,
                (command #>> '{input,cents}')::bigint / 100);
        PERFORM outboxd.saga_answer(command, true);
    END IF;
END $$;

-- Sells seats. Its inbox reads flight.commands. Stock it with outboxd.escrow_stock('LH400', 180).
CREATE SCHEMA flight;

CREATE FUNCTION flight.on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := outboxd.body(message);
    hold text := 'seat for ' || (command ->> 'saga_id');
BEGIN
    IF NOT outboxd.saga_accept(command) THEN
        RETURN;
    ELSIF command ->> 'action' = 'undo' THEN
        PERFORM outboxd.escrow_refund(hold);
        PERFORM outboxd.saga_answer(command, true);
    ELSIF outboxd.escrow_reserve(hold, command #>> '{input,flight}', 1) THEN
        -- Committed before the pivot, since a hold could expire while the payment waits.
        PERFORM outboxd.saga_answer(command, outboxd.escrow_commit(hold), jsonb_build_object('hold', hold));
    ELSE
        PERFORM outboxd.saga_answer(command, false, '{"error": "no seat is left"}');
    END IF;
END $$;

-- Sells rooms. Its inbox reads hotel.commands. Stock it with outboxd.escrow_stock('Astoria', 40).
CREATE SCHEMA hotel;

CREATE FUNCTION hotel.on_command(message outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := outboxd.body(message);
    hold text := 'room for ' || (command ->> 'saga_id');
BEGIN
    IF NOT outboxd.saga_accept(command) THEN
        RETURN;
    ELSIF command ->> 'action' = 'undo' THEN
        PERFORM outboxd.escrow_refund(hold);
        PERFORM outboxd.saga_answer(command, true);
    ELSIF outboxd.escrow_reserve(hold, command #>> '{input,hotel}', 1) THEN
        -- Committed before the pivot, since a hold could expire while the payment waits.
        PERFORM outboxd.saga_answer(command, outboxd.escrow_commit(hold), jsonb_build_object('hold', hold));
    ELSE
        PERFORM outboxd.saga_answer(command, false, '{"error": "no room is left"}');
    END IF;
END $$;

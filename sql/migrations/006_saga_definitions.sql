-- What each saga's steps are. A definition never changes: defining a saga anew adds one, for those that start later.

CREATE TYPE outboxd.saga_step AS (
    name        text,
    topic       text,
    stage       text, -- before, pivot or after; all are `before` in a saga without a pivot
    compensate  boolean,
    timeout     interval,
    attempts    int,
    backoff     interval,
    max_backoff interval
);

CREATE TABLE outboxd.saga_definitions (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    saga       text COLLATE "C" NOT NULL,
    steps      outboxd.saga_step[] NOT NULL,
    reply_to   text NOT NULL,
    defined_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX saga_definitions_by_name ON outboxd.saga_definitions (saga, id);

-- In these, `place` names the step for an error.

CREATE FUNCTION outboxd.saga_read_duration(place text, given jsonb, member text, fallback interval) RETURNS interval
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := regexp_match(given ->> member,
        '^([0-9]{1,9}(?:\.[0-9]{1,6})?) ?(ms|s|m|h|d|(?:millisecond|second|minute|hour|day)s?)$');
    seconds float8 := extract(epoch FROM (parts[1] || ' ' || parts[2])::interval);
BEGIN
    IF given ->> member IS NULL THEN
        RETURN fallback;
    ELSIF (seconds BETWEEN 0.001 AND 365 * 86400) IS NOT TRUE THEN
        PERFORM outboxd.reject('%s: "%s" must be a duration from "1ms" to "365d", such as "30s", not %s',
                               place, member, (given -> member)::text);
    END IF;
    RETURN make_interval(secs => seconds);
END $$;

CREATE FUNCTION outboxd.saga_check_members(place text, given jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    types CONSTANT jsonb := '{"name": "string", "topic": "string", "compensate": "boolean", "pivot": "boolean",
        "timeout": "string", "attempts": "number", "backoff": "string", "max_backoff": "string"}';
    member record;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        PERFORM outboxd.reject('%s must be a JSON object', place);
    END IF;
    FOR member IN SELECT * FROM jsonb_each(given) LOOP
        IF NOT types ? member.key THEN
            PERFORM outboxd.reject('%s: unknown key "%s"; the keys are %s', place, member.key,
                                   (SELECT string_agg(k, ', ' ORDER BY k) FROM jsonb_object_keys(types) k));
        ELSIF jsonb_typeof(member.value) NOT IN (types ->> member.key, 'null') THEN
            PERFORM outboxd.reject('%s: "%s" must be a JSON %s, not %s', place, member.key, types ->> member.key,
                                   member.value::text);
        END IF;
    END LOOP;
END $$;

-- `pivot` is the name of the pivot, if that was among the earlier steps.
CREATE FUNCTION outboxd.saga_read_step(place text, given jsonb, pivot text) RETURNS outboxd.saga_step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step outboxd.saga_step;
    is_pivot boolean := given @> '{"pivot": true}';
BEGIN
    PERFORM outboxd.saga_check_members(place, given);
    step.name := given ->> 'name';
    step.topic := given ->> 'topic';
    step.stage := CASE WHEN is_pivot THEN 'pivot' WHEN pivot IS NULL THEN 'before' ELSE 'after' END;
    step.compensate := given @> '{"compensate": true}';

    IF NOT outboxd.is_name(step.name) THEN
        PERFORM outboxd.reject_name(place || ': "name"');
    ELSIF NOT outboxd.is_topic(step.topic) THEN
        PERFORM outboxd.reject_topic(place || ': "topic"', step.topic);
    ELSIF is_pivot AND pivot IS NOT NULL THEN
        PERFORM outboxd.reject('%s is a second pivot, after "%s": a saga has at most one', place, pivot);
    ELSIF step.compensate AND step.stage <> 'before' THEN
        PERFORM outboxd.reject('%s cannot have "compensate": nothing is undone from the pivot on', place);
    ELSIF given ->> 'attempts' !~ '^[1-9][0-9]{0,8}$' THEN
        PERFORM outboxd.reject('%s: "attempts" must be a whole number from 1 to 999999999, not %s',
                               place, given ->> 'attempts');
    ELSIF given ->> 'attempts' IS NOT NULL AND step.stage <> 'before' THEN
        RAISE WARNING '%: "attempts" has no effect: from the pivot on, a step is tried for ever', place;
    END IF;

    step.attempts := coalesce((given ->> 'attempts')::int, 3);
    step.timeout := outboxd.saga_read_duration(place, given, 'timeout', '30 seconds');
    step.backoff := outboxd.saga_read_duration(place, given, 'backoff', least(step.timeout, '1 second'));
    step.max_backoff := outboxd.saga_read_duration(place, given, 'max_backoff', greatest(step.backoff, '1 minute'));
    RETURN step;
END $$;

CREATE FUNCTION outboxd.saga_definition(saga text) RETURNS outboxd.saga_definitions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN (SELECT d FROM outboxd.saga_definitions d WHERE d.saga = saga ORDER BY d.id DESC LIMIT 1);
END $$;

CREATE FUNCTION outboxd.saga_define(saga text, steps jsonb, reply_to text DEFAULT 'outboxd.saga.replies') RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checked outboxd.saga_step[] := '{}';
    step outboxd.saga_step;
    given jsonb;
    place text;
    pivot text;
    latest outboxd.saga_definitions := outboxd.saga_definition(saga);
BEGIN
    IF NOT outboxd.is_name(saga) THEN
        PERFORM outboxd.reject_name('saga');
    ELSIF NOT outboxd.is_topic(reply_to) THEN
        PERFORM outboxd.reject_topic('reply_to', reply_to);
    ELSIF jsonb_typeof(steps) IS DISTINCT FROM 'array' OR steps = '[]' THEN
        PERFORM outboxd.reject('saga "%s": steps must be a JSON array of at least one step', saga);
    END IF;

    FOR given IN SELECT jsonb_array_elements(steps) LOOP
        place := format('saga "%s", step %s', saga, cardinality(checked) + 1)
                 || coalesce(' ("' || (given ->> 'name') || '")', '');
        step := outboxd.saga_read_step(place, given, pivot);
        IF step.name IN (SELECT s.name FROM unnest(checked) s) THEN
            PERFORM outboxd.reject('%s has the name of an earlier step', place);
        END IF;
        IF step.stage = 'pivot' THEN
            pivot := step.name;
        END IF;
        checked := checked || step;
    END LOOP;

    -- An application may define its sagas each time that it starts.
    IF (latest.steps, latest.reply_to) IS DISTINCT FROM (checked, reply_to) THEN
        INSERT INTO outboxd.saga_definitions (saga, steps, reply_to) VALUES (saga, checked, reply_to);
    END IF;
END $$;

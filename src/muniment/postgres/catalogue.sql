-- What is made once in each schema. {schema} is its quoted name, and {mark} says whose these are.

CREATE FUNCTION {schema}.muniment_append_only() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP;
END $$;

CREATE TABLE {schema}.muniment_publishes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_name text NOT NULL,
    published_at timestamptz NOT NULL DEFAULT now(),
    store text NOT NULL,
    run_id text NOT NULL,
    actor text NOT NULL,
    recipient text,
    known_at bigint NOT NULL,
    root text NOT NULL,
    as_of date NOT NULL,
    fields text[] NOT NULL,
    all_fields boolean NOT NULL,
    attributes jsonb NOT NULL,
    rows bigint NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    deleted bigint NOT NULL,
    forced text[]
);

CREATE TABLE {schema}.source_field_map_versions (
    source_key text NOT NULL,
    our_field text NOT NULL,
    source_attr text,
    notes text,
    rule_version text,
    version integer NOT NULL,
    store text NOT NULL,
    recorded_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON {schema}.source_field_map_versions (source_key, store, version);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {schema}.muniment_publishes
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.muniment_append_only();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {schema}.source_field_map_versions
    FOR EACH STATEMENT EXECUTE FUNCTION {schema}.muniment_append_only();
ALTER TABLE {schema}.muniment_publishes ENABLE ALWAYS TRIGGER append_only;
ALTER TABLE {schema}.source_field_map_versions ENABLE ALWAYS TRIGGER append_only;

COMMENT ON TABLE {schema}.muniment_publishes IS '{mark}';
COMMENT ON TABLE {schema}.source_field_map_versions IS '{mark}';

-- The entity is an id, or JURISDICTION/ID. There is a row for each attribute that the field was made from.
CREATE FUNCTION {schema}.muniment_why(published regclass, id text, field text)
RETURNS TABLE (
    jurisdiction text, entity text, value text, token text,
    source_key text, source_url text, fetched_at timestamptz, source_attr text, raw_value text
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    home text;
    name text;
    fields text[];
    attributes jsonb;
    of_slots jsonb;
BEGIN
    SELECT relnamespace::regnamespace::text, relname INTO home, name FROM pg_class WHERE oid = published;
    EXECUTE format(
        $query$
        SELECT fields, attributes -> $2, attributes -> '(of slots)' FROM %s.muniment_publishes
        WHERE table_name = $1 ORDER BY id DESC LIMIT 1
        $query$,
        home
    ) INTO fields, attributes, of_slots USING name, field;
    IF fields IS NULL OR NOT field = ANY (fields) THEN
        RAISE EXCEPTION '% has no published field %', published, field
            USING HINT = coalesce('Its fields are ' || array_to_string(fields, ', '), 'Muniment did not publish it');
    END IF;
    RETURN QUERY EXECUTE format(
        $query$
        SELECT t.jurisdiction, t.entity, t.%I::text, t.%I, own ->> 'source_key', own ->> 'source_url',
            (own ->> 'fetched_at')::timestamptz, attribute, own -> 'raw_source' ->> attribute
        FROM %s t
        CROSS JOIN coalesce(t.other_sources -> $2, jsonb_build_object(
            'source_key', t.source_key, 'source_url', t.source_url, 'fetched_at', t.fetched_at, 'raw_source', t.raw_source
        )) own
        LEFT JOIN jsonb_array_elements_text($3 -> (own ->> 'source_key')) attribute ON true
        WHERE t.%2$I IS NOT NULL
            AND (jsonb_exists(own -> 'raw_source', attribute)
                OR jsonb_exists($4 -> (own ->> 'source_key'), attribute) IS NOT TRUE)
            AND (t.entity = $1 OR t.entity = substr($1, strpos($1, '/') + 1) AND t.jurisdiction = split_part($1, '/', 1))
        $query$,
        field, field || '_token', published
    ) USING id, field, attributes, of_slots;
END $$;

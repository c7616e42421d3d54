-- The field map, for a schema that has none of its own. The placeholders are those of catalogue.sql.

CREATE VIEW {schema}.source_field_map AS
SELECT source_key, our_field, source_attr, notes, rule_version, version
FROM {schema}.source_field_map_versions v
WHERE version = (
    SELECT max(version) FROM {schema}.source_field_map_versions WHERE source_key = v.source_key AND store = v.store
);
COMMENT ON VIEW {schema}.source_field_map IS '{mark}';

-- A row is now encoded with the turns before it, by another default model. Agents encode every row
-- again in the background.
UPDATE store SET model = nullif(model, 'wordllama'), embedder = NULL;

-- An embedding is a message's two built-in vectors, and then that of `EMBEDDING_MODEL`, if set. A
-- question has one vector for both, so its inner product with their sum is the exact score.
CREATE FUNCTION sum_builtin_vectors(embedding halfvec) RETURNS halfvec IMMUTABLE PARALLEL SAFE
    RETURN subvector(embedding, 1, 384) + subvector(embedding, 385, 384);
CREATE FUNCTION quantize_extra_vector(embedding halfvec) RETURNS varbit IMMUTABLE PARALLEL SAFE
    RETURN substring(binary_quantize(embedding) FROM 769 FOR 1024);
CREATE FUNCTION quantize_embedding(embedding halfvec) RETURNS varbit IMMUTABLE PARALLEL SAFE
    RETURN binary_quantize(sum_builtin_vectors(embedding)) || quantize_extra_vector(embedding);
-- The rows with one key are in or out of a search's scope together.
CREATE FUNCTION compute_scope_key(bucket text, journals text[], channel text) RETURNS bigint
    IMMUTABLE PARALLEL SAFE
    RETURN hash_array_extended(journals, hashtextextended(bucket || ' ' || channel, 0));

DROP INDEX memories_by_term;
ALTER TABLE memories DROP embedding;
ALTER TABLE memories
    ADD embedding   halfvec,   -- With `labels` and `token_signs`, an `Encoding`.
    ADD labels      real[],
    ADD token_signs bytea,
    ADD context     bigint[],  -- The seqs of the turns that the encoder read with it.
    ADD signs       varbit GENERATED ALWAYS AS (quantize_embedding(embedding)) STORED;
ALTER TABLE memories ALTER embedding SET STORAGE MAIN, ALTER token_signs SET STORAGE EXTERNAL;
ALTER TABLE memories SET (
    -- Otherwise the embedding pushes `terms` and `text` out to the TOAST table.
    toast_tuple_target = 8160,
    -- An index-only scan has to fetch each row that was written since the last vacuum.
    autovacuum_vacuum_scale_factor = 0.02
);
CREATE INDEX memories_unembedded ON memories (seq) WHERE embedding IS NULL;

CREATE INDEX memories_by_vector ON memories
    USING hnsw ((sum_builtin_vectors(embedding)::halfvec(384)) halfvec_ip_ops);
-- The cast pads the sign bits, so one index fits every model's dimensions.
CREATE INDEX memories_by_extra_vector ON memories
    USING hnsw ((quantize_extra_vector(embedding)::bit(1024)) bit_hamming_ops)
    WHERE vector_dims(embedding) > 768;
-- Covers a search's conditions, so that the rows of a few channels are compared without a fetch.
CREATE INDEX memories_by_channel ON memories (bucket, journals, channel, created_at)
    INCLUDE (workspace, author, seq, signs);
CREATE INDEX memories_by_journals ON memories (bucket, journals, created_at)
    INCLUDE (workspace, channel, seq);
CREATE INDEX memories_in_order ON memories (channel, coalesce(thread, ''), created_at, seq);
-- Every lookup in a GIN index scans its pending list.
CREATE INDEX memories_by_context ON memories USING gin (context) WITH (fastupdate = off)
    WHERE context IS NOT NULL;
CREATE INDEX memories_by_term ON memories
    USING gin (terms, (ARRAY[compute_scope_key(bucket, journals, channel)]))
    WITH (gin_pending_list_limit = 256);

-- No encoding outlives a text that it was computed from.
CREATE FUNCTION erase_derived_encodings() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE silobuzz.memories SET (embedding, labels, token_signs, context) = (NULL, NULL, NULL, NULL)
    WHERE context @> ARRAY[OLD.seq] OR seq = OLD.seq;
    RETURN NULL;
END $$;
CREATE TRIGGER after_deletion AFTER DELETE ON memories
    FOR EACH ROW EXECUTE FUNCTION erase_derived_encodings();
CREATE TRIGGER after_edit AFTER UPDATE OF text ON memories
    FOR EACH ROW WHEN (OLD.text <> NEW.text) EXECUTE FUNCTION erase_derived_encodings();

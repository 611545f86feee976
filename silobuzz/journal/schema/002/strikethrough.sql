-- Format 1 labelled struck-through text as if it were current. The Indexer labels these again.
UPDATE memories SET kind = 'talk'
WHERE kind IN ('decision', 'action_item', 'preference') AND origin = 'message'
    AND text LIKE '%~~%~~%';

-- For an answer that lists memories: the request that began the list, and the cursor of the next
-- page, or '' after the last. While a first page has a cursor, its `argument` is kept.
ALTER TABLE requests ADD COLUMN page_origin TEXT;
ALTER TABLE requests ADD COLUMN page_cursor TEXT NOT NULL DEFAULT '';
CREATE INDEX requests_by_page_origin ON requests (page_origin) WHERE page_origin IS NOT NULL;

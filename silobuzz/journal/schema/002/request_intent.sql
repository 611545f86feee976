-- What a free-text request asks for: a value of `Intent`. 0 is a search.
ALTER TABLE requests ADD COLUMN intent INTEGER NOT NULL DEFAULT 0;

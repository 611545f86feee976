-- Messages and requests that ask for or announce a password. Only messages near one are examined.
CREATE TABLE password_prompts (
    id         TEXT PRIMARY KEY,
    channel    TEXT NOT NULL,
    thread     TEXT NOT NULL,  -- Its thread's root, which may be itself.
    created_at INTEGER NOT NULL,
    is_request INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX password_prompts_by_channel ON password_prompts (channel, created_at);

CREATE TRIGGER erase_password_prompt_on_tombstone AFTER INSERT ON tombstones
BEGIN
    DELETE FROM password_prompts WHERE id = NEW.id;
END;

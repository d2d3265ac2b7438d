"""The mirror's tables, functions and trigger.

Lull 0.3.0 made only what `CREATE` makes, and `lull_append`. Its nodes exit on any other format
number, and must keep working during an upgrade. So `GUARD` adds the rest under the same number,
and a trigger holds those nodes to the halts that they know nothing of.

No function depends on a table, so `DROP TABLE lull_blocks, lull_lease` empties a mirror.
"""

from node.mirror.database import SETTINGS

FORMAT_VERSION = 1
# Of a chain whose validator's key has been replaced. `chain_id` then ends with that key. So a node
# of 0.3.0 that read the format while the mirror was empty still sees that this is not its chain.
REKEYED_VERSION = 2

CREATE = f"""
CREATE TABLE lull_lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    format integer NOT NULL DEFAULT {FORMAT_VERSION},
    chain_id bytea,
    epoch bigint NOT NULL DEFAULT 0,
    holder text,
    writes bigint NOT NULL DEFAULT 0,
    height bigint NOT NULL DEFAULT 0,
    hash bytea,
    upload_height bigint NOT NULL DEFAULT 0,
    upload_hash bytea
);
CREATE TABLE lull_blocks (height bigint PRIMARY KEY, hash bytea NOT NULL, block bytea NOT NULL);
-- Signatures and keys hardly compress, so trying would only slow each commit.
ALTER TABLE lull_blocks ALTER block SET STORAGE EXTERNAL;
INSERT INTO lull_lease DEFAULT VALUES;
"""

GUARD = f"""
-- The active node's writes queue behind this lock, so it must not wait long, as for a pg_dump.
SELECT set_config('lock_timeout', '100ms', true);
ALTER TABLE lull_lease
    ADD IF NOT EXISTS home text,
    ADD IF NOT EXISTS leased_on timestamptz,
    ADD IF NOT EXISTS missing text[] NOT NULL DEFAULT '{{}}',
    ADD IF NOT EXISTS given_up text[] NOT NULL DEFAULT '{{}}',
    ADD IF NOT EXISTS retired_by text;

-- Where a table is: in which cluster and database, and under which oid. A dump keeps none of them.
CREATE OR REPLACE FUNCTION lull_place(lease oid) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    cluster_id bigint;
    database_oid oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    IF has_function_privilege('pg_control_system()', 'execute') THEN  -- A service may hide it.
        SELECT system_identifier INTO cluster_id FROM pg_control_system();
    END IF;
    RETURN concat(cluster_id, '/', database_oid, '/', lease);
END $$;

-- Null unless the mirror is halted. The id changes with whatever clearing the halt would mean.
CREATE OR REPLACE FUNCTION lull_halt_id(
    retired_by text, home text, place text, missing text[], height bigint
) RETURNS text LANGUAGE sql AS $$
    SELECT left(encode(sha256(convert_to(
        coalesce(retired_by, CASE WHEN home <> place THEN place END, missing[1] || ' ' || height),
        'utf8'
    )), 'hex'), 8)
$$;

CREATE OR REPLACE FUNCTION lull_guard() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    place text := lull_place(TG_RELID);
    halt_id text := lull_halt_id(NEW.retired_by, NEW.home, place, NEW.missing, OLD.height);
BEGIN
    IF halt_id IS NOT NULL THEN
        RAISE 'the mirror is halted (halt %), because %', halt_id, CASE
            WHEN NEW.retired_by IS NOT NULL THEN 'it is retired. Stop this node'
            WHEN NEW.home <> place THEN 'it is a copy. A node newer than 0.3.0 logs what to do'
            ELSE 'it has lost blocks. A node newer than 0.3.0 logs what to do'
        END;
    END IF;
    -- Behind a pooler, a node may see nothing else of a failover. It must read the mirror again.
    IF NEW.holder = OLD.holder AND OLD.leased_on <> pg_postmaster_start_time() THEN
        RAISE 'PostgreSQL has restarted or failed over since this node took the lease';
    END IF;
    NEW.home := place;
    NEW.leased_on := pg_postmaster_start_time();
    RETURN NEW;
END $$;

DROP TRIGGER IF EXISTS lull_guard ON lull_lease;
CREATE TRIGGER lull_guard BEFORE UPDATE ON lull_lease FOR EACH ROW
    -- A write under the lease, or a take of it.
    WHEN (NEW.writes > OLD.writes OR NEW.holder <> coalesce(OLD.holder, ''))
    EXECUTE FUNCTION lull_guard();

-- This is a function so that its plans are cached, which saves a third of each commit's time.
CREATE OR REPLACE FUNCTION lull_append(
    own_epoch bigint, own_name text, parent bytea, hashes bytea[], blocks bytea[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    added integer := cardinality(blocks);
    below bigint;
BEGIN
    PERFORM {SETTINGS};
    UPDATE lull_lease
    SET writes = writes + 1, height = height + added, hash = coalesce(hashes[added], parent)
    -- A database that is restored gives out old epochs again, so the holder must match too.
    WHERE epoch = own_epoch AND holder = own_name AND hash = parent
    RETURNING height - added INTO below;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR i IN 1..added LOOP
        INSERT INTO lull_blocks VALUES (below + i, hashes[i], blocks[i]);
    END LOOP;
    RETURN true;
END $$;

UPDATE lull_lease SET home = lull_place(tableoid), leased_on = pg_postmaster_start_time()
WHERE home IS NULL AND chain_id IS NOT NULL;
"""

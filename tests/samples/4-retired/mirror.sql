COMMENT ON SCHEMA public IS '';

CREATE FUNCTION public.lull_append(own_epoch bigint, own_name text, parent bytea, hashes bytea[], blocks bytea[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    added integer := cardinality(blocks);
    below bigint;
BEGIN
    PERFORM set_config('synchronous_commit', 'on', true), set_config('client_min_messages', 'warning', true), set_config('lock_timeout', '2s', true);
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

CREATE FUNCTION public.lull_guard() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION public.lull_halt_id(retired_by text, home text, place text, missing text[], height bigint) RETURNS text
    LANGUAGE sql
    AS $$
    SELECT left(encode(sha256(convert_to(
        coalesce(retired_by, CASE WHEN home <> place THEN place END, missing[1] || ' ' || height),
        'utf8'
    )), 'hex'), 8)
$$;

CREATE FUNCTION public.lull_place(lease oid) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    cluster_id bigint;
    database_oid oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    IF has_function_privilege('pg_control_system()', 'execute') THEN  -- A service may hide it.
        SELECT system_identifier INTO cluster_id FROM pg_control_system();
    END IF;
    RETURN concat(cluster_id, '/', database_oid, '/', lease);
END $$;

CREATE TABLE public.lull_blocks (
    height bigint NOT NULL,
    hash bytea NOT NULL,
    block bytea NOT NULL
);
ALTER TABLE ONLY public.lull_blocks ALTER COLUMN block SET STORAGE EXTERNAL;

CREATE TABLE public.lull_lease (
    only_row boolean DEFAULT true NOT NULL,
    format integer DEFAULT 1 NOT NULL,
    chain_id bytea,
    epoch bigint DEFAULT 0 NOT NULL,
    holder text,
    writes bigint DEFAULT 0 NOT NULL,
    height bigint DEFAULT 0 NOT NULL,
    hash bytea,
    upload_height bigint DEFAULT 0 NOT NULL,
    upload_hash bytea,
    home text,
    leased_on timestamp with time zone,
    missing text[] DEFAULT '{}'::text[] NOT NULL,
    given_up text[] DEFAULT '{}'::text[] NOT NULL,
    retired_by text,
    CONSTRAINT lull_lease_only_row_check CHECK (only_row)
);

INSERT INTO public.lull_blocks VALUES (1, '\xd7ea787d6f0adfeb3779bb5550f9bbb44aeaf0b07d348daf31411037c07e448b', '\x8358a38a01582064ebdc1eabecfcd592343c48345b678a42188e1001654a981308a3d32ae6d79d01582064ebdc1eabecfcd592343c48345b678a42188e1001654a981308a3d32ae6d79d1b000001a2d668b5be6c7472616e73616374696f6e730158201812fb86421776b01ca99e9f3e3e63dfef904be0d095389342efb79ac60e90c902582027a0a406293b7053803b5567c5483b8351e157885a9b311f067161a8754553e15840646e4315bc47b935cdbc383f23140f908507b4a7b4642aa95088505bbc4155e816473c1bf11a58de32817578deee6aeb2a11127f5eb8a8b4163c81054bfebf08818258c98258848702582064ebdc1eabecfcd592343c48345b678a42188e1001654a981308a3d32ae6d79d582050ea13bb65d15fd2586b60e85865a1403d3569d3e97f0ec6c9dea9ce71f31311001b000001a2d6718d3100855820ec2fc37cf571659504970efb18785727a5925ef52bf7d4e47de2e8ba7cdd504f1a11e1a30060686d6972726f726564f65840ef58b8f2d217d702900a29edb02c2f7c1949115bd6db010e60763a3fb076df5ee385d1216140ee7f0b048107fd1a60c4429ca7a3ae3fd816ed167c373a1b2806626f6b');
INSERT INTO public.lull_blocks VALUES (2, '\x1dd307bc5c22e57b36e31ed51097bdeb3101b205c35f2b6f45c858d264544802', '\x83589f8a01582064ebdc1eabecfcd592343c48345b678a42188e1001654a981308a3d32ae6d79d025820d7ea787d6f0adfeb3779bb5550f9bbb44aeaf0b07d348daf31411037c07e448b1b000001a2d668b5bf6866696e616c697479005820e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b85502582027a0a406293b7053803b5567c5483b8351e157885a9b311f067161a8754553e15840d8cffb89d8a7c2ad2ed6be3588f7e77eded01be2e1fd9c46b970aba15d8a139cbb90ec6248a808e6c13a69b1ab4abcac8df8467a16354705d6dbe429fa12cf0880');
INSERT INTO public.lull_blocks VALUES (3, '\x770bb6cddf5a29696ff8526719aec15d883f6c05f9f27ea502dc4b2d308af7b1', '\x83589f8a01582064ebdc1eabecfcd592343c48345b678a42188e1001654a981308a3d32ae6d79d0358201dd307bc5c22e57b36e31ed51097bdeb3101b205c35f2b6f45c858d2645448021b000001a2d668b5bf6866696e616c697479005820e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b85502582027a0a406293b7053803b5567c5483b8351e157885a9b311f067161a8754553e15840276b5723ca6dab627056a21ab3bee52462cab454f4b8e9335a2eb6c22ba1291e5b5a695d213a7dca015d1742cf4ff09ad751d70d5c4ace5299897c75e142890280');

INSERT INTO public.lull_lease VALUES (true, 1, '\x64ebdc1eabecfcd592343c48345b678a42188e1001654a981308a3d32ae6d79d', 4, NULL, 5, 3, '\x770bb6cddf5a29696ff8526719aec15d883f6c05f9f27ea502dc4b2d308af7b1', 3, '\x770bb6cddf5a29696ff8526719aec15d883f6c05f9f27ea502dc4b2d308af7b1', '7726188656406293122/5/16465', '2027-01-02 12:37:58.693732+00', '{}', '{}', '3bed6274d1d870ac7ee86930a7a6d14f');

ALTER TABLE ONLY public.lull_blocks
    ADD CONSTRAINT lull_blocks_pkey PRIMARY KEY (height);

ALTER TABLE ONLY public.lull_lease
    ADD CONSTRAINT lull_lease_pkey PRIMARY KEY (only_row);

CREATE TRIGGER lull_guard BEFORE UPDATE ON public.lull_lease FOR EACH ROW WHEN (((new.writes > old.writes) OR (new.holder <> COALESCE(old.holder, ''::text)))) EXECUTE FUNCTION public.lull_guard();

REVOKE USAGE ON SCHEMA public FROM PUBLIC;

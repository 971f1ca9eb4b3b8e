-- A store as commit 5483654 wrote it, with two exchanges held and one waiting.
CREATE TABLE public.sidings_accepted (
    key text NOT NULL COLLATE pg_catalog."C",
    "time" double precision NOT NULL
);
CREATE TABLE public.sidings_archives (
    digest text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.sidings_blob_parts (
    blob text NOT NULL,
    number integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.sidings_blob_references (
    holder text NOT NULL,
    blob text NOT NULL
);
CREATE TABLE public.sidings_blobs (
    id text NOT NULL,
    touched_at double precision NOT NULL
);
CREATE TABLE public.sidings_exchanges (
    "position" bigint NOT NULL,
    channel text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL,
    flow text NOT NULL COLLATE pg_catalog."C",
    order_key text COLLATE pg_catalog."C",
    stored_at double precision NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    held_at double precision,
    reason text,
    place text,
    blocks boolean DEFAULT false NOT NULL,
    needs_confirmation boolean DEFAULT false NOT NULL,
    claimant text COLLATE pg_catalog."C",
    blob_holder text,
    body bytea NOT NULL,
    CONSTRAINT held_with_reason CHECK (((held_at IS NULL) OR (reason IS NOT NULL))),
    CONSTRAINT only_held_blocks CHECK (((held_at IS NOT NULL) OR (NOT blocks)))
);
CREATE SEQUENCE public.sidings_exchanges_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sidings_exchanges_position_seq OWNED BY public.sidings_exchanges."position";
CREATE TABLE public.sidings_facts (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.sidings_journal (
    "position" bigint NOT NULL,
    "time" double precision NOT NULL,
    flow text NOT NULL COLLATE pg_catalog."C",
    exchange text NOT NULL,
    cause text DEFAULT ''::text NOT NULL,
    place text NOT NULL,
    outcome text NOT NULL,
    summary text DEFAULT ''::text NOT NULL,
    seconds double precision DEFAULT '0'::double precision NOT NULL,
    subject text,
    origin text
);
CREATE SEQUENCE public.sidings_journal_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sidings_journal_position_seq OWNED BY public.sidings_journal."position";
CREATE TABLE public.sidings_leases (
    name text NOT NULL,
    holder text NOT NULL
);
CREATE TABLE public.sidings_nodes (
    instance text NOT NULL,
    home text NOT NULL,
    name text NOT NULL,
    seen double precision NOT NULL,
    is_sole boolean NOT NULL,
    has_company boolean NOT NULL
);
CREATE TABLE public.sidings_state (
    owner text NOT NULL COLLATE pg_catalog."C",
    key bytea NOT NULL,
    due double precision,
    value bytea NOT NULL
);
CREATE TABLE public.sidings_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.sidings_exchanges ALTER COLUMN "position" SET DEFAULT nextval('public.sidings_exchanges_position_seq'::regclass);
ALTER TABLE ONLY public.sidings_journal ALTER COLUMN "position" SET DEFAULT nextval('public.sidings_journal_position_seq'::regclass);
INSERT INTO public.sidings_exchanges VALUES (1, '||{urn:example}Load|', 'ce62ef6f07ce074384281a1c', '01a2cb195d5a57d1392be6755afa24af', NULL, 1767614400, 0, 0, 1767614400, 'Nîmes-02.csv, line 2: "4.9.9" is not a number.', 'folder', false, false, NULL, NULL, '\xde0005a26964b8636536326566366630376365303734333834323831613163a674617267657494b17b75726e3a6578616d706c657d4c6f6164a0a0a0a76d65737361676583a7636f6e74656e74c4073c6c6f61642f3eab656e7669726f6e6d656e7481a946696c652f4e616d65ad4ec3ae6d65732d30322e637376ab6174746163686d656e74739184a46e616d65ad4ec3ae6d65732d30322e637376a473697a6508a6736861323536d94065313735633536313632343234623064623439333361643739623534386432653565346465663533326238396133393936303965313731653066313730343661a6696e6c696e65c408610a342e392e390aa4666c6f77d9203031613263623139356435613537643133393262653637353561666132346166a66f726967696ea467617264');
INSERT INTO public.sidings_exchanges VALUES (2, '||{urn:example}Load|', '651e37e49209a94134bbfda9', '01a2cb195d5ae80fd2047013b44c319d', NULL, 1767614400, 0, 0, 1767614400, 'It is wrong.', 'folder', false, false, NULL, NULL, '\xde0005a26964b8363531653337653439323039613934313334626266646139a674617267657494b17b75726e3a6578616d706c657d4c6f6164a0a0a0a76d65737361676581a7636f6e74656e74c4043c612f3ea4666c6f77d9203031613263623139356435616538306664323034373031336234346333313964a66f726967696ea474657374');
INSERT INTO public.sidings_exchanges VALUES (3, '||{urn:example}Load|', '65ce46916482db81b7f174b7', '01a2cb195d5ad44f47c644bc36de905e', NULL, 1767614400, 0, 0, NULL, NULL, NULL, false, false, NULL, NULL, '\xde0005a26964b8363563653436393136343832646238316237663137346237a674617267657494b17b75726e3a6578616d706c657d4c6f6164a0a0a0a76d65737361676581a7636f6e74656e74c4043c622f3ea4666c6f77d9203031613263623139356435616434346634376336343462633336646539303565a66f726967696ea474657374');
INSERT INTO public.sidings_facts VALUES ('id', '"f03f3557a39a33fa7be9aa02"');
INSERT INTO public.sidings_journal VALUES (1, 1767614400, '01a2cb195d5a57d1392be6755afa24af', 'ce62ef6f07ce074384281a1c', '', 'folder', 'accepted', 'Nîmes-02.csv', 0, 'Nîmes-02.csv', 'gard');
INSERT INTO public.sidings_journal VALUES (2, 1767614400, '01a2cb195d5a57d1392be6755afa24af', 'ce62ef6f07ce074384281a1c', '', 'folder', 'held', 'Nîmes-02.csv, line 2: "4.9.9" is not a number.', 0, NULL, NULL);
INSERT INTO public.sidings_journal VALUES (3, 1767614400, '01a2cb195d5ae80fd2047013b44c319d', '651e37e49209a94134bbfda9', '', 'folder', 'accepted', '', 0, NULL, NULL);
INSERT INTO public.sidings_journal VALUES (4, 1767614400, '01a2cb195d5ae80fd2047013b44c319d', '651e37e49209a94134bbfda9', '', 'folder', 'held', 'It is wrong.', 0, NULL, NULL);
INSERT INTO public.sidings_journal VALUES (5, 1767614400, '01a2cb195d5ad44f47c644bc36de905e', '65ce46916482db81b7f174b7', '', 'folder', 'accepted', '', 0, NULL, NULL);
INSERT INTO public.sidings_version VALUES ('0001');
SELECT pg_catalog.setval('public.sidings_exchanges_position_seq', 3, true);
SELECT pg_catalog.setval('public.sidings_journal_position_seq', 5, true);
ALTER TABLE ONLY public.sidings_accepted
    ADD CONSTRAINT sidings_accepted_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.sidings_archives
    ADD CONSTRAINT sidings_archives_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.sidings_blob_parts
    ADD CONSTRAINT sidings_blob_parts_pkey PRIMARY KEY (blob, number);
ALTER TABLE ONLY public.sidings_blob_references
    ADD CONSTRAINT sidings_blob_references_pkey PRIMARY KEY (holder, blob);
ALTER TABLE ONLY public.sidings_blobs
    ADD CONSTRAINT sidings_blobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sidings_exchanges
    ADD CONSTRAINT sidings_exchanges_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.sidings_facts
    ADD CONSTRAINT sidings_facts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sidings_journal
    ADD CONSTRAINT sidings_journal_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.sidings_leases
    ADD CONSTRAINT sidings_leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sidings_nodes
    ADD CONSTRAINT sidings_nodes_home_key UNIQUE (home);
ALTER TABLE ONLY public.sidings_nodes
    ADD CONSTRAINT sidings_nodes_pkey PRIMARY KEY (instance);
ALTER TABLE ONLY public.sidings_state
    ADD CONSTRAINT sidings_state_pkey PRIMARY KEY (owner, key);
ALTER TABLE ONLY public.sidings_version
    ADD CONSTRAINT sidings_version_pkc PRIMARY KEY (version_num);
CREATE INDEX ix_sidings_accepted_time ON public.sidings_accepted USING btree ("time");
CREATE INDEX ix_sidings_blob_references_blob ON public.sidings_blob_references USING btree (blob);
CREATE INDEX ix_sidings_journal_flow ON public.sidings_journal USING btree (flow);
CREATE INDEX sidings_blocking ON public.sidings_exchanges USING btree (order_key) WHERE blocks;
CREATE INDEX sidings_claimed ON public.sidings_exchanges USING btree (claimant) WHERE (claimant IS NOT NULL);
CREATE INDEX sidings_due ON public.sidings_state USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX sidings_held ON public.sidings_exchanges USING btree (id) WHERE (held_at IS NOT NULL);
CREATE INDEX sidings_subjects ON public.sidings_journal USING btree (subject) WHERE (subject IS NOT NULL);
CREATE INDEX sidings_waiting ON public.sidings_exchanges USING btree (channel, "position") WHERE (held_at IS NULL);
ALTER TABLE ONLY public.sidings_blob_parts
    ADD CONSTRAINT sidings_blob_parts_blob_fkey FOREIGN KEY (blob) REFERENCES public.sidings_blobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sidings_blob_references
    ADD CONSTRAINT sidings_blob_references_blob_fkey FOREIGN KEY (blob) REFERENCES public.sidings_blobs(id);
ALTER TABLE ONLY public.sidings_leases
    ADD CONSTRAINT sidings_leases_holder_fkey FOREIGN KEY (holder) REFERENCES public.sidings_nodes(instance) ON DELETE CASCADE;

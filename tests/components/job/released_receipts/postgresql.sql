-- What Sidings 0.1.0 wrote when it loaded S007.csv from lyon into the table t.
CREATE TABLE public.sidings_receipts (
    id character varying(64) NOT NULL,
    target text NOT NULL,
    origin text NOT NULL,
    name text NOT NULL,
    sha256 character varying(64) NOT NULL,
    received_utc timestamp without time zone NOT NULL,
    rows_written bigint NOT NULL,
    rows_rejected bigint NOT NULL,
    content_key character varying(64),
    name_key character varying(64)
);
INSERT INTO public.sidings_receipts VALUES ('84802cb24fc7751d7793268c', 't', 'lyon', 'S007.csv', 'd4fa155a0784a2543c083ff5c36ec7a7d4810f08946220e5acf4c1f11006216e', '2026-12-31 07:20:08.416037', 2, 0, 'a61ff78c68ac2500642d2878056ef97ba6a0a167ee31d0f5f00d4e8fdd103595', '651c7d758090bcacd0c91e819d42160f14a4c939c206e0631b5a95030bab630d');
ALTER TABLE ONLY public.sidings_receipts
    ADD CONSTRAINT sidings_receipts_content_key_key UNIQUE (content_key);
ALTER TABLE ONLY public.sidings_receipts
    ADD CONSTRAINT sidings_receipts_pkey PRIMARY KEY (id);
CREATE INDEX ix_sidings_receipts_name_key ON public.sidings_receipts USING btree (name_key);

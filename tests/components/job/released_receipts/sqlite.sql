-- What Sidings 0.1.0 wrote when it loaded S007.csv from lyon into the table t.
CREATE TABLE sidings_receipts (
	id VARCHAR(64) NOT NULL, 
	target TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	name TEXT NOT NULL, 
	sha256 VARCHAR(64) NOT NULL, 
	received_utc DATETIME NOT NULL, 
	rows_written BIGINT NOT NULL, 
	rows_rejected BIGINT NOT NULL, 
	content_key VARCHAR(64), 
	name_key VARCHAR(64), 
	PRIMARY KEY (id), 
	UNIQUE (content_key)
);
INSERT INTO sidings_receipts VALUES('15a6aa41282b69d1a3f0dfe7','t','lyon','S007.csv','d4fa155a0784a2543c083ff5c36ec7a7d4810f08946220e5acf4c1f11006216e','2026-12-31 07:20:07.819318',2,0,'a61ff78c68ac2500642d2878056ef97ba6a0a167ee31d0f5f00d4e8fdd103595','651c7d758090bcacd0c91e819d42160f14a4c939c206e0631b5a95030bab630d');
CREATE INDEX ix_sidings_receipts_name_key ON sidings_receipts (name_key);

-- A store as commit 5483654 wrote it, with two exchanges held and one waiting.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE sidings_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sidings_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO sidings_version VALUES('0001');
CREATE TABLE sidings_accepted (
	"key" TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
)
 WITHOUT ROWID

;
CREATE TABLE sidings_archives (
	digest TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE sidings_blobs (
	id TEXT NOT NULL, 
	touched_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE sidings_exchanges (
	position INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	channel TEXT NOT NULL, 
	id TEXT NOT NULL, 
	flow TEXT NOT NULL, 
	order_key TEXT, 
	stored_at DOUBLE NOT NULL, 
	attempts INTEGER DEFAULT '0' NOT NULL, 
	crashes INTEGER DEFAULT '0' NOT NULL, 
	held_at DOUBLE, 
	reason TEXT, 
	place TEXT, 
	blocks BOOLEAN DEFAULT 0 NOT NULL, 
	needs_confirmation BOOLEAN DEFAULT 0 NOT NULL, 
	claimant TEXT, 
	blob_holder TEXT, 
	body BLOB NOT NULL, 
	CONSTRAINT only_held_blocks CHECK (held_at IS NOT NULL OR NOT blocks), 
	CONSTRAINT held_with_reason CHECK (held_at IS NULL OR reason IS NOT NULL)
);
INSERT INTO sidings_exchanges VALUES(1,'||{urn:example}Load|','b86331faff977bdb8a1f672a','01a2cae5192f7c3f107aebf94944d621',NULL,1767614400.0,0,0,1767614400.0,'Nîmes-02.csv, line 2: "4.9.9" is not a number.','folder',0,0,NULL,NULL,X'de0005a26964b8623836333331666166663937376264623861316636373261a674617267657494b17b75726e3a6578616d706c657d4c6f6164a0a0a0a76d65737361676583a7636f6e74656e74c4073c6c6f61642f3eab656e7669726f6e6d656e7481a946696c652f4e616d65ad4ec3ae6d65732d30322e637376ab6174746163686d656e74739184a46e616d65ad4ec3ae6d65732d30322e637376a473697a6508a6736861323536d94065313735633536313632343234623064623439333361643739623534386432653565346465663533326238396133393936303965313731653066313730343661a6696e6c696e65c408610a342e392e390aa4666c6f77d9203031613263616535313932663763336631303761656266393439343464363231a66f726967696ea467617264');
INSERT INTO sidings_exchanges VALUES(2,'||{urn:example}Load|','c5e88bbbc64e137a6d2fb9c9','01a2cae5192f95ac7bb03feac09bbc4c',NULL,1767614400.0,0,0,1767614400.0,'It is wrong.','folder',0,0,NULL,NULL,X'de0005a26964b8633565383862626263363465313337613664326662396339a674617267657494b17b75726e3a6578616d706c657d4c6f6164a0a0a0a76d65737361676581a7636f6e74656e74c4043c612f3ea4666c6f77d9203031613263616535313932663935616337626230336665616330396262633463a66f726967696ea474657374');
INSERT INTO sidings_exchanges VALUES(3,'||{urn:example}Load|','5100cbdc8e4097e1b97b8ba8','01a2cae5192fe0e182eb162448aa7695',NULL,1767614400.0,0,0,NULL,NULL,NULL,0,0,NULL,NULL,X'de0005a26964b8353130306362646338653430393765316239376238626138a674617267657494b17b75726e3a6578616d706c657d4c6f6164a0a0a0a76d65737361676581a7636f6e74656e74c4083c77616974732f3ea4666c6f77d9203031613263616535313932666530653138326562313632343438616137363935a66f726967696ea474657374');
CREATE TABLE sidings_facts (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO sidings_facts VALUES('id','"ab35e7225961fe197d342053"');
CREATE TABLE sidings_journal (
	position INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	flow TEXT NOT NULL, 
	exchange TEXT NOT NULL, 
	cause TEXT DEFAULT '' NOT NULL, 
	place TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	summary TEXT DEFAULT '' NOT NULL, 
	seconds DOUBLE DEFAULT '0' NOT NULL, 
	subject TEXT, 
	origin TEXT, 
	PRIMARY KEY (position)
);
INSERT INTO sidings_journal VALUES(1,1767614400.0,'01a2cae5192f7c3f107aebf94944d621','b86331faff977bdb8a1f672a','','folder','accepted','Nîmes-02.csv',0.0,'Nîmes-02.csv','gard');
INSERT INTO sidings_journal VALUES(2,1767614400.0,'01a2cae5192f7c3f107aebf94944d621','b86331faff977bdb8a1f672a','','folder','held','Nîmes-02.csv, line 2: "4.9.9" is not a number.',0.0,NULL,NULL);
INSERT INTO sidings_journal VALUES(3,1767614400.0,'01a2cae5192f95ac7bb03feac09bbc4c','c5e88bbbc64e137a6d2fb9c9','','folder','accepted','',0.0,NULL,NULL);
INSERT INTO sidings_journal VALUES(4,1767614400.0,'01a2cae5192f95ac7bb03feac09bbc4c','c5e88bbbc64e137a6d2fb9c9','','folder','held','It is wrong.',0.0,NULL,NULL);
INSERT INTO sidings_journal VALUES(5,1767614400.0,'01a2cae5192fe0e182eb162448aa7695','5100cbdc8e4097e1b97b8ba8','','folder','accepted','',0.0,NULL,NULL);
CREATE TABLE sidings_nodes (
	instance TEXT NOT NULL, 
	home TEXT NOT NULL, 
	name TEXT NOT NULL, 
	seen DOUBLE NOT NULL, 
	is_sole BOOLEAN NOT NULL, 
	has_company BOOLEAN NOT NULL, 
	PRIMARY KEY (instance), 
	UNIQUE (home)
);
CREATE TABLE sidings_state (
	owner TEXT NOT NULL, 
	"key" BLOB NOT NULL, 
	due DOUBLE, 
	value BLOB NOT NULL, 
	PRIMARY KEY (owner, "key")
);
CREATE TABLE sidings_blob_parts (
	blob TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (blob, number), 
	FOREIGN KEY(blob) REFERENCES sidings_blobs (id) ON DELETE CASCADE
);
CREATE TABLE sidings_blob_references (
	holder TEXT NOT NULL, 
	blob TEXT NOT NULL, 
	PRIMARY KEY (holder, blob), 
	FOREIGN KEY(blob) REFERENCES sidings_blobs (id)
);
CREATE TABLE sidings_leases (
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	PRIMARY KEY (name), 
	FOREIGN KEY(holder) REFERENCES sidings_nodes (instance) ON DELETE CASCADE
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('sidings_exchanges',3);
CREATE INDEX ix_sidings_accepted_time ON sidings_accepted (time);
CREATE INDEX sidings_blocking ON sidings_exchanges (order_key) WHERE blocks;
CREATE INDEX sidings_claimed ON sidings_exchanges (claimant) WHERE claimant IS NOT NULL;
CREATE INDEX sidings_held ON sidings_exchanges (id) WHERE held_at IS NOT NULL;
CREATE INDEX sidings_waiting ON sidings_exchanges (channel, position) WHERE held_at IS NULL;
CREATE INDEX ix_sidings_journal_flow ON sidings_journal (flow);
CREATE INDEX sidings_subjects ON sidings_journal (subject) WHERE subject IS NOT NULL;
CREATE INDEX sidings_due ON sidings_state (due) WHERE due IS NOT NULL;
CREATE INDEX ix_sidings_blob_references_blob ON sidings_blob_references (blob);
COMMIT;

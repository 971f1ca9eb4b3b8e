-- What Sidings 0.1.0 wrote when it loaded S007.csv from lyon into the table t.
CREATE TABLE `sidings_receipts` (
  `id` varchar(64) NOT NULL,
  `target` text NOT NULL,
  `origin` text NOT NULL,
  `name` text NOT NULL,
  `sha256` varchar(64) NOT NULL,
  `received_utc` datetime NOT NULL,
  `rows_written` bigint(20) NOT NULL,
  `rows_rejected` bigint(20) NOT NULL,
  `content_key` varchar(64) DEFAULT NULL,
  `name_key` varchar(64) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `content_key` (`content_key`),
  KEY `ix_sidings_receipts_name_key` (`name_key`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `sidings_receipts` VALUES
('9cc004e3a8d3281ba2e17340','t','lyon','S007.csv','d4fa155a0784a2543c083ff5c36ec7a7d4810f08946220e5acf4c1f11006216e','2026-12-31 07:20:08',2,0,'a61ff78c68ac2500642d2878056ef97ba6a0a167ee31d0f5f00d4e8fdd103595','651c7d758090bcacd0c91e819d42160f14a4c939c206e0631b5a95030bab630d');

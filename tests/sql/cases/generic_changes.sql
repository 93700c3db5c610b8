-- Model-labelled. The form is that of bigquery_changes.sql, and "-- dialect:" picks a scope from casebook.py.

-- # MySQL names follow USE, and keep their case
-- dialect: mysql
DROP TABLE IF EXISTS `Or``ders`, other.b;
USE `shop`; DROP VIEW v;
DROP SCHEMA old; DROP DATABASE IF EXISTS older
--> 1 breaking drop db.Or`ders
--> 1 breaking drop other.b
--> 2 breaking drop shop.v
--> 3 breaking drop old
--> 3 breaking drop older

-- # MySQL comments and strings hide text, but an executable comment runs
-- dialect: mysql
# DROP TABLE a; it's only a note
SELECT 'it\'s; DROP TABLE b', "x\"; DROP TABLE c", t.*/* DROP TABLE d; */ FROM t; -- DROP TABLE e
SELECT 1--1; DROP TABLE f;
/*!50001 DROP VIEW IF EXISTS g*/; /*M! DROP TABLE h */
--> 3 breaking drop db.f
--> 4 breaking drop db.g
--> 4 breaking drop db.h

-- # RENAME TABLE takes names away unless it swaps them
-- dialect: mysql
RENAME TABLE a TO archive.a;
RENAME TABLE b TO tmp, c TO b, tmp TO c;
ALTER TABLE other.d RENAME e; ALTER TABLE f RENAME AS g; RENAME USER x TO y
--> 1 breaking rename db.a
--> 2 routine replace db.b
--> query SELECT * FROM c
--> 2 routine replace db.c
--> query SELECT * FROM b
--> 2 routine rename db.tmp
--> 3 breaking rename other.d
--> 3 breaking rename db.f

-- # MySQL has its own ways to drop and rename a column
-- dialect: mysql
ALTER ONLINE TABLE t DROP a, CHANGE COLUMN b c INT NOT NULL AFTER d, ALGORITHM = INPLACE, LOCK = NONE;
ALTER TABLE t CHANGE e E BIGINT, MODIFY f ENUM('x', 'y'), DROP INDEX i, DROP FOREIGN KEY k, ADD KEY j (g, h);
ALTER TABLE t RENAME INDEX i TO j, ENGINE = InnoDB, CONVERT TO CHARACTER SET utf8mb4;
ALTER TABLE t CONVERT TABLE u TO PARTITION p VALUES LESS THAN (5)
--> 1 breaking drop db.t a
--> 1 breaking rename db.t b
--> 2 routine retype db.t e
--> 2 routine retype db.t f
--> 2 routine drop index db.t
--> 2 routine drop foreign key db.t
--> 4 unreadable

-- # MySQL replacements, temporary tables and row changes are not breaking
-- dialect: mysql
DROP TEMPORARY TABLE a; CREATE TEMPORARY TABLE b (x INT); DROP TABLE b; DROP TRIGGER g; DROP INDEX i ON t;
DROP TABLE c; CREATE TABLE c SELECT x AS y FROM s;
CREATE OR REPLACE ALGORITHM=MERGE DEFINER=`root`@`%` SQL SECURITY INVOKER VIEW v AS SELECT 1 AS a;
ALTER VIEW w AS SELECT 2 AS a;
REPLACE INTO t VALUES (1); DELETE IGNORE FROM t; INSERT INTO u VALUES (1) ON DUPLICATE KEY UPDATE a = 1
--> 2 routine replace db.c
--> query SELECT x AS y FROM s
--> 3 routine replace db.v
--> query SELECT 1 AS a
--> 4 routine replace db.w
--> query SELECT 2 AS a
--> 5 routine update db.t
--> 5 routine delete db.t
--> 5 routine update db.u

-- # MySQL's prepared statements and procedures are followed
-- dialect: mysql
SET @q = 'DROP TABLE a'; PREPARE s FROM @q; EXECUTE s; DEALLOCATE PREPARE s;
CREATE PROCEDURE p() BEGIN DROP TABLE b; END;
CALL p();
CALL other();
EXECUTE earlier;
DROP TABLE "quoted"
--> 1 breaking drop db.a
--> 3 breaking drop db.b
--> 4 unreadable
--> 5 unreadable
--> 6 unreadable

-- # SQLite ignores case, and has three ways to quote
-- dialect: sqlite
DROP TABLE "A"; DROP TABLE [b c]; DROP VIEW aux.`V`; DROP TABLE temp.x;
ALTER TABLE T DROP Fax; ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME TO u;
SELECT 'C:\'; DROP TABLE d
--> 1 breaking drop main.a
--> 1 breaking drop main.b c
--> 1 breaking drop aux.v
--> 2 breaking drop main.t fax
--> 2 breaking rename main.t a
--> 2 breaking rename main.t
--> 3 breaking drop main.d

-- # SQLite's way to rebuild a table is a replacement, and a trigger's body does not run
-- dialect: sqlite
PRAGMA foreign_keys = OFF; BEGIN; CREATE TABLE new_t (id INTEGER PRIMARY KEY); INSERT INTO new_t SELECT id FROM t;
DROP TABLE t; ALTER TABLE new_t RENAME TO t; COMMIT;
CREATE TRIGGER g AFTER INSERT ON t BEGIN DELETE FROM u; END
--> 2 routine replace main.t
--> query SELECT CAST(NULL AS INTEGER) AS id
--> 2 routine rename main.new_t

-- # SQL Server has brackets, batches, temporary tables and lists of columns
-- dialect: mssql
DROP TABLE [sales].[Order Lines]
GO
SELECT a INTO #work FROM t; DROP TABLE #work;
ALTER TABLE t DROP COLUMN a, b;
USE other; DROP TABLE dbo.c;
DROP TABLE d
--> 1 breaking drop db.sales.Order Lines
--> 4 breaking drop db.dbo.t a
--> 4 breaking drop db.dbo.t b
--> 5 breaking drop other.dbo.c
--> 6 unreadable

-- # what SQL Server runs without a semicolon or through EXEC is unreadable
-- dialect: mssql
IF OBJECT_ID('t') IS NOT NULL DROP TABLE t;
SELECT 1 EXEC tidy;
sp_rename 't', 'u'
--> 1 unreadable
--> 2 unreadable
--> 3 unreadable

-- # Oracle folds to capitals, and drops inside a block
-- dialect: oracle
BEGIN EXECUTE IMMEDIATE 'DROP TABLE t CASCADE CONSTRAINTS PURGE'; END;
ALTER TABLE u DROP (a, b);
ALTER TABLE u SET UNUSED (c)
--> 1 breaking drop DB.APP.T
--> 2 breaking drop DB.APP.U A
--> 2 breaking drop DB.APP.U B
--> 3 unreadable

-- # Snowflake
-- dialect: snowflake
USE ROLE loader; USE SCHEMA raw; // it's the landing area
DROP DYNAMIC TABLE "t"; // it's old
SELECT $$ DROP TABLE a; $$, v['k'], [1, 2] FROM t;
ALTER TABLE a SWAP WITH b
--> 2 breaking drop DB.RAW.t
--> 4 unreadable

-- # in Trino, USE selects a schema
-- dialect: trino
USE logs; DROP TABLE A; USE lake.raw; DROP TABLE b
--> 1 breaking drop hive.logs.a
--> 1 breaking drop lake.raw.b

-- # in an unknown database, what the dialects disagree on is unreadable
-- dialect: unknown
ALTER LIVE VIEW v DROP COLUMN a;
ALTER TABLE t ADD b INT, CLEAR COLUMN c;
SELECT 'a\'; DROP TABLE t; --'
--> 1 unreadable
--> 2 unreadable
--> 3 unreadable

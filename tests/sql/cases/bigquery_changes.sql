-- Model-labelled. The job runs in project p. A case is "-- # behaviour", a script, and then "--> " lines:
-- "LINE breaking|routine EFFECT TARGET [column]", "LINE unreadable", "LINE unnamed" or "query SQL".
-- "-- default: d" gives the job a default dataset.

-- # every kind of object can be dropped
DROP TABLE d.a; DROP SNAPSHOT TABLE d.b; DROP EXTERNAL TABLE IF EXISTS d.c; DROP VIEW d.e;
DROP MATERIALIZED VIEW d.f; DROP MODEL d.g; DROP PROPERTY GRAPH d.h;
DROP FUNCTION d.i; DROP TABLE FUNCTION IF EXISTS d.j; DROP PROCEDURE q.d.k;
DROP SCHEMA s; DROP EXTERNAL SCHEMA IF EXISTS q.s RESTRICT
--> 1 breaking drop p.d.a
--> 1 breaking drop p.d.b
--> 1 breaking drop p.d.c
--> 1 breaking drop p.d.e
--> 2 breaking drop p.d.f
--> 2 breaking drop p.d.g
--> 2 breaking drop p.d.h
--> 3 breaking drop routine:p.d.i
--> 3 breaking drop routine:p.d.j
--> 3 breaking drop routine:q.d.k
--> 4 breaking drop p.s
--> 4 breaking drop q.s

-- # names keep their case, and may be quoted in any way
drop/**/table`q-1`.`D`.T; DROP TABLE `q.d`.t; DROP TABLE my-proj-123 . d . select; DROP TABLE `q..d...u`;
DROP TABLE `example.com:q.d.t`; DROP TABLE d.`étude-1`; DROP TABLE d.`a\x62`; DROP TABLE function.t; DROP TABLE d.2027_x
--> 1 breaking drop q-1.D.T
--> 1 breaking drop q.d.t
--> 1 breaking drop my-proj-123.d.select
--> 1 breaking drop q.d.u
--> 2 breaking drop `example.com:q`.d.t
--> 2 breaking drop p.d.étude-1
--> 2 breaking drop p.d.ab
--> 2 breaking drop p.function.t
--> 2 breaking drop p.d.2027_x

-- # the default dataset's project completes bare names only
-- default: q.e
DROP TABLE t; DROP TABLE d.t
--> 1 breaking drop q.e.t
--> 1 breaking drop p.d.t

-- # both defaults can change as the script runs
SET @@dataset_project_id = 'q'; SET @@dataset_id = "e"; DROP TABLE t; DROP TABLE d.u;
SET @@dataset_project_id = NULL; DROP TABLE v
--> 1 breaking drop q.e.t
--> 1 breaking drop q.d.u
--> 2 breaking drop p.e.v

-- # a bare name with no default dataset is unreadable only where it would be breaking
DROP TABLE t;
TRUNCATE TABLE t;
ALTER TABLE t ADD COLUMN a INT64; CREATE TABLE u (a INT64)
--> 1 unreadable
--> 2 unnamed

-- # a computed default is unknown
-- default: d
SET @@dataset_id = CONCAT('e', x);
DROP TABLE t; DROP TABLE d.u;
SET (@@dataset_project_id, x) = ('q', 1); DROP TABLE d.v
--> 2 breaking drop p.d.u
--> 2 unreadable
--> 3 unreadable

-- # a default set in a branch holds inside it, and is unknown after it
-- default: d
IF x THEN SET @@dataset_id = 'e'; DROP TABLE a; ELSE DROP TABLE b; END IF;
DROP TABLE c
--> 1 breaking drop p.e.a
--> 1 breaking drop p.d.b
--> 2 unreadable

-- # a loop that changes the default drops another table in its next round
-- default: d
LOOP DROP TABLE t; SET @@dataset_id = 'e'; END LOOP
--> 1 breaking drop p.d.t
--> 1 unreadable

-- # columns are dropped and renamed among other actions
ALTER TABLE IF EXISTS d.t ADD COLUMN s STRUCT<a INT64, b STRING>, DROP COLUMN `drop`, RENAME COLUMN IF EXISTS a TO b
--> 1 breaking drop p.d.t drop
--> 1 breaking rename p.d.t a

-- # a column that surely comes back is routine
ALTER TABLE d.t ADD COLUMN a2 STRING; ALTER TABLE d.t DROP COLUMN a; ALTER TABLE d.t RENAME COLUMN a2 TO A;
ALTER TABLE d.t DROP COLUMN b; ALTER TABLE d.t ADD COLUMN IF NOT EXISTS b INT64;
ALTER TABLE d.t RENAME COLUMN x TO y, RENAME COLUMN y TO x;
ALTER TABLE d.t DROP COLUMN c; IF x THEN ALTER TABLE d.t ADD COLUMN c INT64; END IF
--> 1 routine drop p.d.t a
--> 1 routine rename p.d.t a2
--> 2 routine drop p.d.t b
--> 3 routine rename p.d.t x
--> 3 routine rename p.d.t y
--> 4 breaking drop p.d.t c

-- # an expiry is breaking, unless it is removed or is of partitions
ALTER VIEW d.v SET OPTIONS (description = 'a, b', EXPIRATION_TIMESTAMP = TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 1 DAY));
ALTER TABLE d.t SET OPTIONS (expiration_timestamp = NULL, description = 'expiration_timestamp = 1');
ALTER TABLE d.t SET OPTIONS (partition_expiration_days = 7);
ALTER SCHEMA d SET OPTIONS (default_table_expiration_days = 1)
--> 1 breaking expire p.d.v
--> 3 routine expire partitions p.d.t

-- # changes to rows are routine
TRUNCATE TABLE d.a; DELETE d.b WHERE true; DELETE FROM `d.c` c WHERE true; UPDATE d.e SET x = 1 WHERE true;
MERGE d.f USING d.s ON false WHEN NOT MATCHED BY SOURCE THEN DELETE;
MERGE INTO d.g USING d.s ON false WHEN NOT MATCHED THEN INSERT ROW; INSERT d.h VALUES (1);
LOAD DATA OVERWRITE d.i FROM FILES (format = 'CSV'); LOAD DATA INTO d.j FROM FILES (format = 'CSV');
LOAD DATA INTO d.k (a INT64) OVERWRITE PARTITIONS (_PARTITIONTIME = x) FROM FILES (format = 'CSV');
DROP TABLE `d.l$20270101`
--> 1 routine truncate p.d.a
--> 1 routine delete p.d.b
--> 1 routine delete p.d.c
--> 1 routine update p.d.e
--> 2 routine merge p.d.f
--> 4 routine overwrite p.d.i
--> 5 routine overwrite p.d.k
--> 6 routine delete p.d.l

-- # lesser drops are routine
DROP ROW ACCESS POLICY IF EXISTS x ON d.t; DROP ALL ROW ACCESS POLICIES ON d.t; DROP SEARCH INDEX i ON d.t;
DROP VECTOR INDEX i ON d.t; DROP CONNECTION `p.us.c`; DROP RESERVATION `p.region-us.r`;
ALTER TABLE d.t DROP PRIMARY KEY, DROP CONSTRAINT IF EXISTS k; ALTER SCHEMA d DROP REPLICA `us-east4`;
ALTER TABLE d.t ALTER COLUMN a DROP DEFAULT, ALTER COLUMN IF EXISTS b SET DATA TYPE NUMERIC(10, 2)
--> 1 routine drop row access policy p.d.t
--> 1 routine drop all row access policies p.d.t
--> 1 routine drop search index p.d.t
--> 2 routine drop vector index p.d.t
--> 2 routine drop connection connection:p.us.c
--> 2 routine drop reservation custom:bigquery/reservation/p.region-us.r
--> 3 routine drop primary key p.d.t
--> 3 routine drop constraint p.d.t
--> 3 routine drop replica p.d
--> 4 routine drop default p.d.t a
--> 4 routine retype p.d.t b

-- # a replace carries a query with the new columns
CREATE OR REPLACE TABLE d.a PARTITION BY DATE(t) OPTIONS (description = 'as') AS SELECT 1 AS x;
CREATE OR REPLACE TABLE d.b (x STRING(10) NOT NULL, s ARRAY<STRUCT<a INT64 NOT NULL, b NUMERIC(5, 2) OPTIONS (description = 'b')>> OPTIONS (), PRIMARY KEY (x) NOT ENFORCED);
CREATE OR REPLACE TABLE d.c CLONE `q.d.s` FOR SYSTEM_TIME AS OF t; CREATE OR REPLACE TABLE d.e LIKE d.a;
CREATE OR REPLACE VIEW d.f (a, b OPTIONS (description = 'b')) AS SELECT 1, 2;
CREATE OR REPLACE EXTERNAL TABLE d.g OPTIONS (uris = ['gs://b/*']); CREATE OR REPLACE FUNCTION d.h(x INT64) AS (x)
--> 1 routine replace p.d.a
--> query SELECT 1 AS x
--> 2 routine replace p.d.b
--> query SELECT CAST(NULL AS STRING) AS x, CAST(NULL AS ARRAY<STRUCT<a INT64, b NUMERIC>>) AS s
--> 3 routine replace p.d.c
--> query SELECT * FROM `q.d.s`
--> 3 routine replace p.d.e
--> query SELECT 1 AS x
--> 4 routine replace p.d.f
--> query SELECT NULL AS a, NULL AS b UNION ALL ( SELECT 1, 2 )
--> 5 routine replace p.d.g
--> 5 routine replace routine:p.d.h

-- # a query that needs a temporary table cannot be run by itself
CREATE TEMP TABLE w AS SELECT 1 AS x; CREATE OR REPLACE TABLE d.t AS SELECT * FROM w
--> 1 routine replace p.d.t

-- # a drop is brought back by any CREATE of the name, and a later drop counts again
DROP TABLE d.a; CREATE VIEW IF NOT EXISTS d.a AS SELECT 1 AS x;
DROP TABLE d.b; CREATE TABLE d.b (x INT64); DROP TABLE d.b;
DROP TABLE d.c; CREATE TABLE d.C (x INT64); CREATE FUNCTION d.c() AS (1)
--> 1 routine replace p.d.a
--> query SELECT 1 AS x
--> 2 routine replace p.d.b
--> query SELECT CAST(NULL AS INT64) AS x
--> 2 breaking drop p.d.b
--> 3 breaking drop p.d.c

-- # a CREATE on only some paths brings nothing back
DROP TABLE d.a; IF x THEN CREATE TABLE d.a LIKE d.s; END IF;
DROP TABLE d.b; WHILE x DO CREATE TABLE d.b LIKE d.s; END WHILE;
DROP TABLE d.c; BEGIN SELECT 1; EXCEPTION WHEN ERROR THEN CREATE TABLE d.c LIKE d.s; END;
IF x THEN DROP TABLE d.e; ELSE CREATE TABLE d.e LIKE d.s; END IF;
LOOP DROP TABLE d.f; IF x THEN LEAVE; END IF; CREATE TABLE d.f LIKE d.s; END LOOP;
DROP TABLE d.g; b: BEGIN IF x THEN LEAVE b; END IF; CREATE TABLE d.g LIKE d.s; END b;
DROP TABLE d.h; IF x THEN RETURN; END IF; CREATE TABLE d.h LIKE d.s
--> 1 breaking drop p.d.a
--> 2 breaking drop p.d.b
--> 3 breaking drop p.d.c
--> 4 breaking drop p.d.e
--> 5 breaking drop p.d.f
--> 6 breaking drop p.d.g
--> 7 breaking drop p.d.h

-- # a CREATE on every path brings it back
IF x THEN RAISE USING MESSAGE = 'early'; END IF;
IF x THEN DROP TABLE d.a; END IF; BEGIN CREATE TABLE IF NOT EXISTS d.a LIKE d.s; END;
DROP TABLE d.b; CASE x WHEN 1 THEN CREATE TABLE d.b LIKE d.s; ELSE CREATE TABLE d.b LIKE d.u; END CASE;
DROP TABLE d.c; LOOP BREAK; END LOOP; EXECUTE IMMEDIATE 'CREATE TABLE d.c LIKE d.s'
--> 2 routine replace p.d.a
--> query SELECT * FROM d.s
--> 3 routine replace p.d.b
--> 4 routine replace p.d.c
--> query SELECT * FROM d.s

-- # a dataset that comes back has lost what it held
DROP SCHEMA d CASCADE; CREATE SCHEMA d; DROP SCHEMA e; CREATE SCHEMA e
--> 1 breaking drop p.d
--> 1 routine drop p.e

-- # a swap through renames takes away no name that existed before
CREATE TABLE d.t_new AS SELECT 1 AS x;
ALTER TABLE d.t RENAME TO t_old;
ALTER TABLE d.t_new RENAME TO t;
DROP TABLE d.t_old
--> 2 routine replace p.d.t
--> query SELECT 1 AS x
--> 3 routine rename p.d.t_new
--> 4 routine drop p.d.t_old

-- # the script's own working table may take the place of another
CREATE OR REPLACE TABLE d.t_new AS SELECT 1 AS x; DROP TABLE d.t; ALTER TABLE d.t_new RENAME TO t
--> 1 routine replace p.d.t_new
--> query SELECT 1 AS x
--> 1 routine replace p.d.t
--> query SELECT 1 AS x
--> 1 routine rename p.d.t_new

-- # an older table that takes the place of another loses its own name
DROP TABLE q.d.t; ALTER TABLE q.d.t_new RENAME TO t
--> 1 routine replace q.d.t
--> query SELECT * FROM q.d.t_new
--> 1 breaking rename q.d.t_new

-- # a rename that may do nothing brings nothing back
DROP TABLE d.t; ALTER TABLE IF EXISTS d.t_new RENAME TO t
--> 1 breaking drop p.d.t
--> 1 breaking rename p.d.t_new

-- # a column cannot be dropped unseen under another name
ALTER TABLE d.t RENAME TO w; ALTER TABLE d.w DROP COLUMN a; ALTER TABLE d.w RENAME TO t
--> 1 routine replace p.d.t
--> 1 routine drop p.d.w a
--> 1 breaking drop p.d.t a
--> 1 routine rename p.d.w

-- # only a plain CREATE proves that the name is new
CREATE TABLE d.a (x INT64); ALTER TABLE d.a SET OPTIONS (expiration_timestamp = x); DROP TABLE d.a;
CREATE OR REPLACE TABLE d.b LIKE d.s; DROP TABLE d.b;
CREATE TABLE IF NOT EXISTS d.c (x INT64); DROP TABLE d.c;
BEGIN CREATE TABLE d.e (x INT64); EXCEPTION WHEN ERROR THEN DROP TABLE d.e; END;
IF x THEN CREATE TABLE d.f (x INT64); END IF; DROP TABLE d.f
--> 1 routine expire p.d.a
--> 1 routine drop p.d.a
--> 2 routine replace p.d.b
--> query SELECT * FROM d.s
--> 2 breaking drop p.d.b
--> 3 breaking drop p.d.c
--> 4 breaking drop p.d.e
--> 5 breaking drop p.d.f

-- # a temporary object hides a table only while it surely exists
-- default: d
CREATE OR REPLACE TEMP TABLE a (x INT64); DELETE a WHERE true; DROP TABLE a; DROP TABLE _SESSION.z;
DROP TABLE a;
CREATE TEMP TABLE b (x INT64); DROP TABLE d.b;
IF x THEN CREATE TEMP TABLE c (x INT64); END IF; DROP TABLE IF EXISTS c;
CREATE TEMP FUNCTION e() AS (1); DROP TABLE e; DROP FUNCTION e
--> 2 breaking drop p.d.a
--> 3 breaking drop p.d.b
--> 4 breaking drop p.d.c
--> 5 breaking drop p.d.e

-- # every kind of block is entered
outer_loop: WHILE (CASE WHEN a THEN b END) DO DROP TABLE d.a;
  REPEAT DROP TABLE d.b; UNTIL CASE WHEN a THEN b END END REPEAT;
  FOR r IN (SELECT CASE WHEN a THEN 1 END) DO DROP TABLE d.c; END FOR;
END WHILE outer_loop;
IF CASE WHEN t.end THEN true END THEN SELECT 1; ELSEIF IF(a, b, c) THEN DROP TABLE d.e; END IF;
BEGIN BEGIN TRANSACTION; COMMIT; EXCEPTION WHEN ERROR THEN BEGIN
  DROP TABLE d.f; END; END
--> 1 breaking drop p.d.a
--> 2 breaking drop p.d.b
--> 3 breaking drop p.d.c
--> 5 breaking drop p.d.e
--> 7 breaking drop p.d.f

-- # literal dynamic SQL is read
EXECUTE IMMEDIATE 'DROP ' || "TABLE " || ('d.' 'a');
EXECUTE IMMEDIATE CONCAT('''DROP
TABLE ''', r'd.b'); EXECUTE IMMEDIATE '\x44ROP\tTABLE d.c' USING 1 AS x;
EXECUTE IMMEDIATE "EXECUTE IMMEDIATE 'BEGIN DROP TABLE d.e; END'"
--> 1 breaking drop p.d.a
--> 2 breaking drop p.d.b
--> 3 breaking drop p.d.c
--> 4 breaking drop p.d.e

-- # computed SQL is harmless only where its start shows one statement that cannot break
EXECUTE IMMEDIATE FORMAT('SELECT %s FROM d.t;', x) INTO y; EXECUTE IMMEDIATE 'INSERT INTO ' || t || ' VALUES (1)';
EXECUTE IMMEDIATE FORMAT('CREATE OR REPLACE TABLE d.pivot AS SELECT %s', x);
EXECUTE IMMEDIATE FORMAT('TRUNCATE TABLE d.t_%s', x);
EXECUTE IMMEDIATE x;
EXECUTE IMMEDIATE 'DROP TABLE d.t' || x;
EXECUTE IMMEDIATE 'SELECT 1; ' || x;
EXECUTE IMMEDIATE 'BEGIN ' || x;
EXECUTE IMMEDIATE '/* ' || x || ' */ SELECT 1';
EXECUTE IMMEDIATE REPLACE('SELECT 1', 'SELECT 1', x);
EXECUTE IMMEDIATE (SELECT q FROM d.queries)
--> 2 routine replace p.d.pivot
--> 4 unreadable
--> 5 unreadable
--> 6 unreadable
--> 7 unreadable
--> 8 unreadable
--> 9 unreadable
--> 10 unreadable
--> 3 unnamed

-- # a loop's next round may return before the name is brought back
WHILE x DO IF y THEN RETURN; END IF; DROP TABLE d.a; END WHILE; CREATE TABLE d.a LIKE d.s
--> 1 breaking drop p.d.a

-- # leaving only the loop skips nothing after it
WHILE x DO IF y THEN LEAVE; END IF; DROP TABLE d.a; END WHILE; CREATE TABLE d.a LIKE d.s
--> 1 routine replace p.d.a
--> query SELECT * FROM d.s

-- # a procedure's body counts where it is called, and not where it is defined
CREATE PROCEDURE d.p(x INT64) OPTIONS (strict_mode = false) BEGIN
  IF x > 0 THEN DROP TABLE d.a; END IF; SELECT CASE WHEN x THEN 1 END; RETURN;
END;
DROP TABLE d.b;
CALL d.p(1); CREATE TABLE d.b LIKE d.s
--> 4 routine replace p.d.b
--> query SELECT * FROM d.s
--> 5 breaking drop p.d.a

-- # a procedure that calls itself, or is not surely the one defined here, is unreadable
CREATE PROCEDURE d.p() BEGIN CALL d.p(); END; CALL d.p();
CREATE PROCEDURE IF NOT EXISTS d.q() BEGIN SELECT 1; END; CALL d.q();
CALL BQ.REFRESH_MATERIALIZED_VIEW('d.mv')
--> 1 unreadable
--> 2 unreadable

-- # a procedure that is never closed hides nothing
CREATE PROCEDURE d.p() BEGIN IF x THEN SELECT 1; END; DROP TABLE d.t
--> 1 unreadable

-- # a destructive statement that cannot be parsed is unreadable
DROP TABLE;
DROP TABEL d.t;
DROP TABLE d.t d.u;
DROP TABLE a.b.c.d;
ALTER TABLE d.t DROP a;
ALTER TABLE d.t ADD COLUMN a INT64 DROP COLUMN b;
SELECT 1 DROP TABLE d.t;
DROP TABLE d.t_${suffix};
DROP TABLE @name
--> 1 unreadable
--> 2 unreadable
--> 3 unreadable
--> 4 unreadable
--> 5 unreadable
--> 6 unreadable
--> 7 unreadable
--> 8 unreadable
--> 9 unreadable

-- # a template is unreadable in a query or a destructive statement, but not as a value
{{ config(materialized = 'table') }} SELECT {{ params.x }} FROM {{ ref("a") }} WHERE d = '{{ ds }}'; {# DROP TABLE d.t #}
DROP TABLE d.t_{{ ds_nodash }};
DROP TABLE `{{ params.project }}.d.t`;
TRUNCATE TABLE {{ params.table }};
{{ params.statement }};
DELETE FROM d.t WHERE day = '{{ ds }}'
--> 6 routine delete p.d.t
--> 1 unreadable
--> 2 unreadable
--> 3 unreadable
--> 4 unreadable
--> 5 unreadable

-- # a CREATE that a template may leave out brings nothing back
DROP TABLE d.t; {% if params.again %} CREATE TABLE d.t (x INT64); {% endif %}
--> 1 breaking drop p.d.t

-- # a string that is never closed hides nothing
SELECT 'a; DROP TABLE d.t; SELECT 'b'
--> 1 unreadable

-- # a comment that is never closed hides nothing
/* tidy up
CALL d.p()
--> 1 unreadable

-- # an open comment hides no statement that is spread over lines
/* tidy up
CALL
d.p()
--> 1 unreadable

-- # comments, strings and unknown queries raise no alarm
# DROP TABLE d.a; it's gone
/* DROP TABLE d.b; /* */ SELECT """; DROP TABLE d.c""", 'it\'s; DROP TABLE d.e', r"\"; DROP TABLE d.f", `drop table`;
SELECT drop_off, t.drop, call, CASE WHEN a THEN call END FROM d.t;
FROM d.t |> DROP a |> RENAME b AS c |> CALL d.f(); GRAPH d.g MATCH (n)-[e]->{1,3}(m) RETURN n

-- # an ordinary query with a string that is never closed may have been cut off
SELECT drop_off, 'call' FROM d.t WHERE a = 'open -- drop duplicates
--> 1 unreadable

-- # a default in a string that is never closed is not known
SET @@dataset_id = 'e ; DROP TABLE a
--> 1 unreadable

-- # a variable whose values are all harmless is harmless
DECLARE r STRING DEFAULT 'SELECT 1';
SET q = FORMAT('SELECT %s FROM d.t', columns); EXECUTE IMMEDIATE q;
IF x THEN SET r = CONCAT('INSERT d.t SELECT ', y); END IF;
LOOP SET r = r || FORMAT(' UNION ALL SELECT %d', i); END LOOP;
EXECUTE IMMEDIATE r

-- # each value of a variable is read, wherever it is set
DECLARE q, name STRING DEFAULT 'SELECT 1';
LOOP EXECUTE IMMEDIATE q; SET q = 'DROP TABLE d.a'; END LOOP
--> 2 breaking drop p.d.a

-- # a variable can hold part of a statement
DECLARE name STRING DEFAULT 'd.a'; EXECUTE IMMEDIATE 'DROP TABLE ' || name
--> 1 breaking drop p.d.a

-- # a variable that may hold anything else is unreadable
DECLARE a, b, c, d, e, f STRING DEFAULT 'SELECT 1';
SET a = (SELECT q FROM d.queries); EXECUTE IMMEDIATE a;
SET (b, x) = ('DROP TABLE d.t', 1); EXECUTE IMMEDIATE b;
EXECUTE IMMEDIATE 'SELECT 1, q FROM d.queries' INTO x, c; EXECUTE IMMEDIATE c;
CREATE PROCEDURE d.fill(OUT q STRING) BEGIN SELECT 1; END; CALL d.fill(d); EXECUTE IMMEDIATE d;
SET e = e || '; DROP TABLE d.t'; EXECUTE IMMEDIATE e;
SET f = x || f; EXECUTE IMMEDIATE f;
IF x THEN SET parameter = 'SELECT 1'; END IF; EXECUTE IMMEDIATE parameter;
EXECUTE IMMEDIATE later; SET later = 'SELECT 1'
--> 2 unreadable
--> 3 unreadable
--> 4 unreadable
--> 5 unreadable
--> 6 unreadable
--> 7 unreadable
--> 8 unreadable
--> 9 unreadable

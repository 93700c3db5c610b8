-- Model-labelled. The database is db, and the schema public. The form is that of bigquery_changes.sql.

-- # names fold to lower case unless they are quoted
DROP TABLE IF EXISTS Orders, "Sales"."Or""ders", db.s.t CASCADE; DROP FOREIGN TABLE f
--> 1 breaking drop db.public.orders
--> 1 breaking drop db.Sales.Or"ders
--> 1 breaking drop db.s.t
--> 1 breaking drop db.public.f

-- # schemas, databases, routines and sequences are dropped
DROP SCHEMA a, b CASCADE; DROP DATABASE other WITH (FORCE); DROP FUNCTION f(int, text), s.g; DROP SEQUENCE q
--> 1 breaking drop db.a
--> 1 breaking drop db.b
--> 1 breaking drop other
--> 1 breaking drop db.public.f
--> 1 breaking drop db.s.g
--> 1 breaking drop db.public.q

-- # a bare name may be in any schema of the search path
SET search_path TO sales; DROP TABLE a;
SET search_path = "$user", 'X', public; DROP TABLE b;
CREATE TABLE c (x int); DROP TABLE c;
RESET search_path; DROP TABLE e;
SELECT set_config('search_path', x, false); DROP TABLE f
--> 1 breaking drop db.sales.a
--> 2 breaking drop db.X.b
--> 2 breaking drop db.public.b
--> 3 routine drop db.X.c
--> 4 breaking drop db.public.e
--> 5 unreadable

-- # a local search path ends with its transaction
BEGIN; SET LOCAL search_path TO s; DROP TABLE a; COMMIT;
DROP TABLE b
--> 1 breaking drop db.s.a
--> 2 unreadable

-- # the word COLUMN may be left out
ALTER TABLE ONLY t DROP a, DROP IF EXISTS "B" CASCADE, DROP CONSTRAINT k, ALTER c TYPE numeric(5, 2) USING c::numeric;
ALTER TABLE t RENAME e TO f; ALTER TABLE t RENAME CONSTRAINT k TO l; ALTER TABLE t OWNER TO x
--> 1 breaking drop db.public.t a
--> 1 breaking drop db.public.t B
--> 1 routine drop constraint db.public.t
--> 1 routine retype db.public.t c
--> 2 breaking rename db.public.t e

-- # a table that moves loses its name
ALTER TABLE t SET SCHEMA archive; ALTER VIEW s.v RENAME TO w; ALTER SCHEMA a RENAME TO b; ALTER INDEX i RENAME TO j;
ALTER TABLE p DETACH PARTITION p_2020 CONCURRENTLY
--> 1 breaking rename db.public.t
--> 1 breaking rename db.s.v
--> 1 breaking rename db.a
--> 2 routine detach partition db.public.p

-- # what CASCADE takes does not come back with the name
DROP TABLE a CASCADE; CREATE TABLE a (x int);
CREATE TABLE b_new (LIKE b INCLUDING ALL); ALTER TABLE b RENAME TO b_old; ALTER TABLE b_new RENAME TO b;
DROP TABLE b_old CASCADE
--> 1 breaking drop db.public.a
--> 2 routine replace db.public.b
--> query SELECT * FROM b
--> 2 routine rename db.public.b_new
--> 3 routine drop db.public.b_old
--> 3 breaking drop db.public.b

-- # the query of a re-create is one that PostgreSQL can run
DROP TABLE a; CREATE TABLE a (id bigserial PRIMARY KEY, tags varchar(9)[] DEFAULT '{}', n int CHECK (n > 0));
DROP TABLE b; CREATE TABLE b AS SELECT 1 AS x WITH NO DATA
--> 1 routine replace db.public.a
--> query SELECT CAST(NULL AS bigint) AS id, CAST(NULL AS varchar[]) AS tags, CAST(NULL AS int) AS n
--> 2 routine replace db.public.b
--> query SELECT 1 AS x

-- # a rollback undoes a re-create
DROP TABLE a; BEGIN; CREATE TABLE a (x int); ROLLBACK;
BEGIN; DROP TABLE b; SAVEPOINT s; CREATE TABLE b (x int); ROLLBACK TO s; COMMIT;
BEGIN; DROP TABLE c; CREATE UNLOGGED TABLE c (x int); END; ROLLBACK
--> 1 breaking drop db.public.a
--> 2 breaking drop db.public.b
--> 3 routine replace db.public.c
--> query SELECT CAST(NULL AS int) AS x

-- # a DO block is entered
DO $body$ <<top>> DECLARE r record; n int := 0;
BEGIN
  IF n = 0 THEN DROP TABLE a; ELSIF n = 1 THEN EXECUTE 'DROP VIEW b'; END IF;
  DROP TABLE c; RAISE NOTICE 'gone'; CREATE TABLE c (x int);
  FOR r IN SELECT 1 LOOP EXECUTE format('DROP TABLE %I', r); END LOOP;
END $body$;
DO LANGUAGE plpython3u $$ plpy.execute("x") $$
--> 3 breaking drop db.public.a
--> 3 breaking drop db.public.b
--> 4 routine replace db.public.c
--> query SELECT CAST(NULL AS int) AS x
--> 5 unreadable
--> 7 unreadable

-- # a routine's body counts where it is called
CREATE FUNCTION f() RETURNS void AS $$ BEGIN DROP TABLE a; END $$ LANGUAGE plpgsql;
CREATE PROCEDURE p() LANGUAGE sql AS 'DROP TABLE b';
CREATE FUNCTION g() RETURNS int BEGIN ATOMIC DELETE FROM c; SELECT 1; END;
SELECT f();
CALL p();
CALL other()
--> 4 breaking drop db.public.a
--> 5 breaking drop db.public.b
--> 6 unreadable

-- # a drop whose reach the text does not show is unreadable
DROP OWNED BY r;
DROP TYPE mood CASCADE;
DROP EXTENSION postgis CASCADE;
DROP INDEX CONCURRENTLY i; DROP ROLE r; ALTER PUBLICATION p DROP TABLE t; EXECUTE prepared(1)
--> 1 unreadable
--> 2 unreadable
--> 3 unreadable

-- # changes to rows are routine
TRUNCATE ONLY a, b RESTART IDENTITY; WITH gone AS (DELETE FROM c RETURNING *) UPDATE e SET x = 1;
INSERT INTO f VALUES (1) ON CONFLICT (x) DO UPDATE SET x = 2; DROP TRIGGER IF EXISTS g ON h
--> 1 routine truncate db.public.a
--> 1 routine truncate db.public.b
--> 1 routine delete db.public.c
--> 1 routine update db.public.e
--> 2 routine update db.public.f
--> 2 routine drop trigger db.public.h

-- # a temporary table hides a table until it goes
CREATE TEMP TABLE a (commit_id int); COMMIT; DROP TABLE a; DROP TABLE pg_temp.z;
CREATE TEMP TABLE b (x int) ON COMMIT DROP; COMMIT; DROP TABLE IF EXISTS b
--> 2 breaking drop db.public.b

-- # strings and comments follow PostgreSQL's rules
SELECT 'a\'; DROP TABLE a; SELECT 1 # 2; DROP TABLE b;
/* /* */ DROP TABLE c; */ SELECT E'\'; DROP TABLE e', $x$ $$; DROP TABLE f $x$, a$b$, $1
--> 1 breaking drop db.public.a
--> 1 breaking drop db.public.b

-- # a variable is followed in PL/pgSQL too
DO $$ DECLARE n int; q text := 'SELECT 1'; r text; BEGIN r := format('ANALYZE %I', t); EXECUTE q; EXECUTE r; END $$;
DO $$ DECLARE q text; BEGIN q = 'DROP TABLE a'; EXECUTE q; END $$;
DO $$ DECLARE q text := 'SELECT 1'; BEGIN SELECT s INTO q FROM jobs; EXECUTE q; END $$;
DO $$ DECLARE q text := 'SELECT 1'; BEGIN FOR q IN SELECT s FROM jobs LOOP EXECUTE q; END LOOP; END $$
--> 2 breaking drop db.public.a
--> 3 unreadable
--> 4 unreadable

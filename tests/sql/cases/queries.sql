-- Model-labelled. The project is p. After each text, "--> tables ...", "--> routines ...", "--> written ..." and
-- "--> unexplained ..." list names, "--> unparsed" says so, and "--> TABLE column=use ..." gives what use_of answers.

-- # every clause names its columns
SELECT a, SUM(b) OVER (PARTITION BY c ORDER BY e) FROM `p.d.t` WHERE F > 0 GROUP BY g HAVING MAX(h) > 0
QUALIFY RANK() OVER w = 1 WINDOW w AS (ORDER BY i) ORDER BY j
--> tables p.d.t
--> p.d.t a=named b=named c=named e=named f=named G=named h=named i=named j=named z=unused
--> p.d.other a=unsure

-- # comments, strings, aliases, functions and COUNT(*) use no column
SELECT COUNT(*) AS a, 'b', DATE(x) /* c */ FROM d.t AS e -- f
--> tables p.d.t
--> p.d.t a=unused b=unused c=unused date=unused f=unused x=named

-- # a qualified name belongs to one table, and a bare one to either
SELECT t.a, u.b, c FROM d.t JOIN q.d.u USING (k) JOIN d.customer ON t.customer = customer.id
--> tables p.d.t q.d.u p.d.customer
--> p.d.t a=named b=unused c=unsure k=named
--> q.d.u a=unused b=named c=unsure k=named
--> p.d.customer id=named k=unused z=unused

-- # EXCEPT and REPLACE name their columns
SELECT t.* EXCEPT (a) REPLACE (u.x AS b) FROM d.t, d.u
--> tables p.d.t p.d.u
--> p.d.t a=named b=named z=star
--> p.d.u x=named a=unused

-- # a star that feeds a narrower query uses only what that names
WITH source AS (SELECT * FROM d.t), renamed AS (SELECT a AS x, b FROM source) SELECT * FROM renamed WHERE x > 0
--> tables p.d.t
--> p.d.t a=named b=named x=unused z=unused

-- # DISTINCT, unions, ordinals and pivots depend on every column
SELECT (SELECT COUNT(*) FROM (SELECT DISTINCT * FROM d.a)), (SELECT MAX(x) FROM (SELECT * FROM d.b UNION ALL SELECT 1)),
  (SELECT x FROM (SELECT * FROM d.c ORDER BY 2 LIMIT 1)), (SELECT x FROM d.e PIVOT (SUM(y) FOR k IN ('x')))
--> tables p.d.a p.d.b p.d.c p.d.e
--> p.d.a z=star
--> p.d.b z=star
--> p.d.c z=star
--> p.d.e y=named k=named z=star

-- # a whole row uses every column, and EXISTS none
SELECT TO_JSON_STRING(a), ARRAY(SELECT AS STRUCT * FROM d.b) FROM d.a WHERE EXISTS (SELECT * FROM d.c WHERE c.k = a.k)
--> tables p.d.a p.d.b p.d.c
--> p.d.a z=star k=named
--> p.d.b z=star
--> p.d.c z=unused k=named

-- # a natural join uses every column
SELECT 1 FROM d.t NATURAL JOIN d.u
--> tables p.d.t p.d.u
--> p.d.u z=star

-- # a struct and its fields use each other, and a sibling does not
SELECT t.address.city, geo, s.*, arr[0].x, i.sku FROM d.t, UNNEST(items) AS i, t.tags
--> tables p.d.t
--> p.d.t address=named address.city=named address.zip=unused geo.lat=named s.x=named arr.y=named
--> p.d.t items.sku=named tags=named city=unused sku=unused

-- # a subquery may reach the outer table, unless it stands in FROM
SELECT (SELECT MAX(a) FROM d.u) FROM d.t JOIN (SELECT b FROM d.v) AS v ON true
--> tables p.d.t p.d.u p.d.v
--> p.d.t a=unsure b=unused
--> p.d.u a=named

-- # wildcards are kept and decorators are not
SELECT e.a FROM `p.d.events_*` AS e, `d.t$20270101`, `region-us`.INFORMATION_SCHEMA.JOBS
--> tables p.d.events_* p.d.t
--> p.d.events_20270101 a=named z=unused
--> p.d.event a=unsure

-- # an alias may be a dataset's name too
SELECT 1 FROM d.sales JOIN `sales.items` AS i ON i.a = 1
--> tables p.d.sales p.sales.items
--> p.sales.items a=named

-- # models, TABLE arguments and routines are read
SELECT d.f(x), `q.d.g`(1), 1-d.h(2), SAFE.d.i(3), NET.HOST(x), SAFE.LOG(x)
FROM ML.PREDICT(MODEL d.m, TABLE d.t) JOIN my-q.d.tvf(1) ON true
--> tables p.d.m p.d.t
--> routines p.d.f q.d.g p.d.h p.d.i my-q.d.tvf
--> p.d.t z=star

-- # the DDL of a materialized view is read
CREATE MATERIALIZED VIEW `p.d.mv` PARTITION BY day OPTIONS (enable_refresh = true) AS (SELECT day FROM `p.d.t`);
--> tables p.d.t
--> p.d.t day=named z=unused

-- # the DDL of routines is read
CREATE FUNCTION d.f(x INT64) RETURNS INT64 AS ((SELECT MAX(a) FROM d.t) + x) OPTIONS (description = 'f');
CREATE TABLE FUNCTION d.g(x INT64) AS SELECT b FROM d.t;
CREATE FUNCTION d.h() RETURNS INT64 LANGUAGE js AS 'return 1';
CREATE PROCEDURE d.p() BEGIN SELECT c FROM d.t; CALL d.q(); END
--> tables p.d.t
--> routines p.d.q
--> p.d.t a=named b=named c=named z=unused

-- # a function's body is an expression
CASE WHEN x THEN (SELECT MAX(a) FROM d.t) ELSE d.f(x) END
--> tables p.d.t
--> routines p.d.f
--> p.d.t a=named z=unused

-- # a script is read throughout
DECLARE n INT64 DEFAULT (SELECT MAX(a) FROM d.t); CREATE TEMP TABLE w AS SELECT b FROM d.t;
IF EXISTS (SELECT 1 FROM d.t WHERE c) THEN SELECT * FROM w; END IF; SET @@dataset_id = 'd';
FOR r IN (SELECT e FROM t) DO EXECUTE IMMEDIATE 'SELECT f FROM t'; END FOR;
EXPORT DATA OPTIONS (uri = 'gs://b/*') AS SELECT g FROM t; CREATE TABLE d.copy CLONE d.u
--> tables p.d.t p.d.u
--> p.d.t a=named b=named c=named e=named f=named g=named z=unused
--> p.d.u z=star

-- # DML names columns of its target and its source
INSERT INTO d.a (x) SELECT y FROM d.s; INSERT d.b VALUES (1); UPDATE d.c SET x = s.w FROM d.s WHERE c.k = 1;
DELETE d.e WHERE x; MERGE d.f USING d.s ON f.k = s.k WHEN MATCHED THEN UPDATE SET x = 1
WHEN NOT MATCHED THEN INSERT (y) VALUES (s.v); MERGE d.g USING d.u ON false WHEN NOT MATCHED THEN INSERT ROW
--> tables p.d.s p.d.c p.d.e p.d.f p.d.g p.d.u
--> written p.d.a p.d.b p.d.c p.d.e p.d.f p.d.g
--> p.d.a x=named y=unused
--> p.d.b z=star
--> p.d.c x=named k=named z=unused
--> p.d.e x=named z=unused
--> p.d.f k=named x=named y=named v=unused
--> p.d.s y=named w=named k=named v=named x=unused
--> p.d.u z=star

-- # a column that the parser takes for a keyword is never unused
SELECT DATE_TRUNC(a, week), INTERVAL 1 day, list[0] FROM d.t
--> tables p.d.t
--> p.d.t week=unsure day=unsure list=unsure z=unused

-- # pipes prove nothing unused
FROM d.t AS x |> EXTEND 1 AS y |> SELECT x.a
--> tables p.d.t
--> p.d.t a=unsure

-- # computed SQL leaves every other column in doubt
SELECT a FROM d.t; EXECUTE IMMEDIATE FORMAT('SELECT %s FROM d.t', x)
--> unparsed
--> tables p.d.t
--> p.d.t a=named z=unsure

-- # a bare name with no default dataset could be any table
SELECT a FROM d.t WHERE k IN (SELECT z FROM t)
--> unparsed
--> tables p.d.t
--> p.d.t y=unsure

-- # legacy SQL is not parsed
SELECT a FROM [p:d.t]
--> unparsed
--> p.d.t z=unsure

-- # a subquery in FROM cannot see the alias beside it, so the path is a table
WITH sales AS (SELECT 1 AS id) SELECT c.email FROM sales LEFT JOIN (SELECT id, email FROM sales.customers) c USING (id)
--> tables p.sales.customers
--> p.sales.customers email=named z=unused

-- # nor can a join in brackets, a CTE, a table function's argument or a MERGE's source
SELECT (WITH w AS (SELECT 1 FROM sales.b) SELECT 1 FROM w)
FROM d.t AS sales JOIN (d.u JOIN sales.a ON true) ON true, ML.PREDICT(MODEL sales.m, (SELECT 1 FROM sales.c));
MERGE d.t AS sales USING sales.e ON false WHEN MATCHED THEN DELETE
--> tables p.d.t p.d.u p.sales.a p.sales.b p.sales.c p.sales.e p.sales.m
--> written p.d.t

-- # a path that starts with a visible alias is an array
SELECT (SELECT COUNT(*) FROM sales.refunds) FROM d.t AS sales, sales.customers, sales.items AS i WITH OFFSET AS o
--> tables p.d.t
--> p.d.t refunds=named customers=named items=named z=unused

-- # the end of a backticked path is no alias, so it does not hide a dataset
SELECT (SELECT COUNT(*) FROM sales.refunds) FROM `p.d.sales` CROSS JOIN sales.items
--> tables p.d.sales p.sales.items p.sales.refunds

-- # a path in FROM may start with a struct column
SELECT 1 FROM d.t, address.lines
--> tables p.d.t p.address.lines
--> p.d.t address=unsure z=unused

-- # a backticked path is the table's alias
SELECT `p.d.t`.`email` AS `email`, `p.d.t`.address.city, TO_JSON_STRING(`d.u`), `p.d.v`.* EXCEPT (a)
FROM `p.d.t` JOIN `d.u` ON true JOIN d.w AS `p.d.v` ON true, `p.d.t`.items
--> tables p.d.t p.d.u p.d.w
--> p.d.t email=named address.city=named address.zip=unused items=named z=unused
--> p.d.u z=star
--> p.d.w a=named z=star

-- # a name that is only handed on, or pointed at, is unexplained
SELECT a FROM d.t; CALL d.archive('d.t', "`q.d.u`"); CREATE TABLE d.new (k INT64 REFERENCES d.v (k) NOT ENFORCED);
GRANT `roles/viewer` ON TABLE d.w TO 'user:a@example.com'; DROP TABLE d.old; SET n = (SELECT MAX(a) FROM d.x) + 1.5
--> tables p.d.t p.d.x
--> routines p.d.archive
--> unexplained p.d.t q.d.u p.d.v p.d.w
--> p.d.t a=named z=unsure
--> p.d.x z=unused

-- # a name that the parser loses leaves the query unparsed
FROM d.t AS sales |> SELECT a |> JOIN sales.customers ON true |> ORDER BY (SELECT 1 FROM d.u) |> ORDER BY a
--> unparsed
--> tables p.d.t p.sales.customers
--> unexplained p.d.u

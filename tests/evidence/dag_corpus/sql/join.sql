JOIN d.from_include USING (id)

SELECT id FROM p.d.mapped_file

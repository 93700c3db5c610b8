SELECT id FROM p.d.broken_file

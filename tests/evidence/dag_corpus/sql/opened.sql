SELECT id FROM p.d.opened_file

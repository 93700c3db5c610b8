SELECT id FROM p.d.shell_file

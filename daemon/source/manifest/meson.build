source_files += files('dialect.c', 'index.c', 'manifest.c', 'table.c', 'text.c')

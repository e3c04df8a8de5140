top = files('canvas.c', 'frame.c', 'table.c', 'terminal.c', 'top.c', 'units.c', 'view.c')

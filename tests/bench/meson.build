executable('take', 'take.c', dependencies: client)

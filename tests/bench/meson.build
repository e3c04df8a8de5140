executable('take', 'take.c', dependencies: client)
executable('consume', 'consume.c', dependencies: client)

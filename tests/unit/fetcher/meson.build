program = executable('test_addresses', 'test_addresses.c', dependencies: [unit, fetcher])
test('fetcher_addresses', program, suite: 'unit')

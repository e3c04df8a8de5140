foreach name : ['order', 'plan', 'steps']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: [unit, client, order])
  test('client_' + name, program, suite: 'unit', timeout: 300)
endforeach

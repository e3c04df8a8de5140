foreach name : ['order', 'plan', 'steps']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: [unit, client, order])
  test('client_' + name, program, suite: ['unit', 'arm'], timeout: 300)
endforeach

program = executable('test_tune_choice', 'test_tune_choice.c', tune_choice, dependencies: unit)
test('client_tune_choice', program, suite: 'unit')

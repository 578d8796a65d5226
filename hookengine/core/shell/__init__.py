"""Work out what a shell command would do, without running it.

`lexer` and `parser` read a strict subset of bash and give up on the rest. `analysis` walks
the result and looks each program up in `programs`. Every table here lists what is known to be
harmless: a program, option or exported variable that is missing is never read-only.
"""

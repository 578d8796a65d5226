"""What a bash command would do, worked out without running it.

`lexer` and `parser` read a strict subset of bash and give up on the rest. `analysis` walks
the result and looks each program up in `programs`. What is not understood is never read-only.
"""

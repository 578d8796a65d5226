"""Validate arguments against a JSON Schema.

`standard` puts the dialects that providers and servers emit into one form. `quick` compiles its
everyday keywords into a pydantic validator, which also fills in defaults. Only a schema with
other keywords goes to `thorough` as well, which imports `jsonschema`.
"""

"""How much input is accepted. Past these, a file is refused at once rather than read slowly."""

MAX_DOCUMENT_CHARACTERS = 512 * 2**20
"""Of a YAML or JSON file once unpacked, since it is read whole. Tables stream and have no such limit."""

MAX_LINE_CHARACTERS = 2**20
"""Of one line in a table."""

MAX_NESTING = 100
"""Levels of mappings and lists."""

MAX_ALIASED_VALUES = 1_000_000
"""Values that the aliases of one YAML file may stand for, once expanded."""

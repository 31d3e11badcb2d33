"""What every command needs.

A provider with nothing to read loads only errors, log, node and entry, so those four
import nothing that is not built into the interpreter, or loaded with it.
"""

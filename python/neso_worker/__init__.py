"""The process that runs one instance of a Python model. It speaks the protocol of src/workers/protocol.ts."""

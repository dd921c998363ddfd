"""The Tool Interaction Graph and the load it gives."""

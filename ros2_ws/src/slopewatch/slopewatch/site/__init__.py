"""The site file: schema, units, and errors with line numbers."""

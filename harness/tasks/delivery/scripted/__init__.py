"""The classical delivery controller: a filter and a guidance law."""

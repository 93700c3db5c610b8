"""Readers that turn a REST request, a shell command or an operator into operations. None makes a call."""

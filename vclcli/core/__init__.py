"""Networks and losses. Imports nothing else of vcl."""

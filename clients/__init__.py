"""The programs that time things, each with its thin driver."""

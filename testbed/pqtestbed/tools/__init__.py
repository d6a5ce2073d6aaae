"""Commands that use a testbed for something other than a sweep."""

"""From files, text and arrays to layouts."""

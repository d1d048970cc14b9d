"""From a user's own conversion to its causes. The conversion is what is judged; a recording only locates."""

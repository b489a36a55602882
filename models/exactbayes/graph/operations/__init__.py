"""Each operation's record, beside the function that makes its nodes."""

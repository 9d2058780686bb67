"""What an op is: its inputs, the forms of its result, and its trace for one set of shapes."""

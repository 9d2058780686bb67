"""Every op, by family. Arguments arrive checked and normalised by the public functions."""

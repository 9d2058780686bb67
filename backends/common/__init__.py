"""What the two shader languages and their drivers share."""

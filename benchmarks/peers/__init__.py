"""What an experienced user of another library would write for the same work."""

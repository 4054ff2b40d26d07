"""Reading, sorting and ranking a table's columns."""

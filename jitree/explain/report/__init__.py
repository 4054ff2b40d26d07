"""`report`: `page` lays it out, `rows` finds what it can judge the model on, and the rest each write a section."""

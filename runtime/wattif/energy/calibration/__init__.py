"""Power curves from measurements and from published tables, and the label that follows from them."""

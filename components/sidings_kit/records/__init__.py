"""Files as rows of checked values."""

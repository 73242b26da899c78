"""Matrix products, with libraries and the arithmetic peak beside them."""

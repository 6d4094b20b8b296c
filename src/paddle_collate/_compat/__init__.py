"""One module for each library whose private names are used. Neither imports its library early."""

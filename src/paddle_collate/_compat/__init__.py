"""One module for each library whose private names are used. None imports its library early."""

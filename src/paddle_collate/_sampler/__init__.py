"""Orders, batches by length, and their split over ranks. Saved states rely on every order here."""

"""The DataLoader and its engine. Importing its modules imports Paddle."""

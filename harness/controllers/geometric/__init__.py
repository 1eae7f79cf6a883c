"""The geometric control law for an aircraft that flies free, and its tune."""

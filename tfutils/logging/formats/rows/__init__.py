"""What the formats with one event a row share: column names, and fast text in both directions."""
